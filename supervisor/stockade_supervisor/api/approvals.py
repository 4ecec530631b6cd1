"""Routes for verdicts and for approvals."""

from aiohttp import web

from stockade.config import Config
from stockade.plan import profile
from stockade.spec.run import CheckSpec
from stockade_supervisor.api.requests import actor_of, body_of
from stockade_supervisor.capacity import check_permitted
from stockade_supervisor.commands.approvals import Approvals
from stockade_supervisor.commands.clearance import Clearance
from stockade_supervisor.policy import Gateway


class ApprovalRoutes:
    """What the policy says of a command, and what people decide."""

    def __init__(self, clearance: Clearance, gateway: Gateway, approvals: Approvals, config: Config) -> None:
        self._clearance, self._gateway, self._approvals = clearance, gateway, approvals
        self._config = config

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/check", self.check),
            web.get("/v1/approvals", self.approvals),
            web.post("/v1/approvals/{id}/approve", self.approve),
            web.post("/v1/approvals/{id}/deny", self.deny),
        ]

    async def check(self, request: web.Request) -> web.Response:
        spec = CheckSpec.parse(await body_of(request))
        check_permitted(self._config, policy=spec.policy)
        ruling = await self._clearance.judge(spec, profile.WORKSPACE, spec.policy)
        verdict = {"verdict": ruling.verdict, "rule": ruling.rule, "reason": ruling.reason}
        return web.json_response(verdict | {"warning": self._gateway.problem})

    async def approvals(self, request: web.Request) -> web.Response:
        return web.json_response([each.shown() for each in self._approvals.pending()])

    async def approve(self, request: web.Request) -> web.Response:
        token = self._approvals.grant(request.match_info["id"], actor_of(request))
        return web.json_response({"id": request.match_info["id"], "token": token})

    async def deny(self, request: web.Request) -> web.Response:
        self._approvals.deny(request.match_info["id"], actor_of(request))
        return web.json_response({"id": request.match_info["id"]})
