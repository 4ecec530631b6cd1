"""Routes for verdicts and for approvals."""

from aiohttp import web

from stockade.client import answers
from stockade.config import Config
from stockade.plan import profile
from stockade.spec.run import CheckSpec
from stockade_supervisor.api.requests import actor_of
from stockade_supervisor.api.routing import APPROVERS, EVERYONE, route
from stockade_supervisor.capacity import check_permitted
from stockade_supervisor.commands.approvals import Approvals
from stockade_supervisor.commands.clearance import Clearance
from stockade_supervisor.policy import Gateway


class ApprovalRoutes:
    """What the policy says of a command, and what people decide."""

    def __init__(self, clearance: Clearance, gateway: Gateway, approvals: Approvals, config: Config) -> None:
        self._clearance, self._gateway, self._approvals = clearance, gateway, approvals
        self._config = config

    @route("POST /v1/check", EVERYONE, answers.Ruling)
    async def check(self, request: web.Request, body: CheckSpec) -> object:
        """Judge a command, and run nothing."""
        check_permitted(self._config, policy=body.policy)
        ruling = await self._clearance.judge(body, profile.WORKSPACE, body.policy)
        verdict = {"verdict": ruling.verdict, "rule": ruling.rule, "reason": ruling.reason}
        return verdict | {"warning": self._gateway.problem}

    @route("GET /v1/approvals", EVERYONE, list[answers.Approval])
    async def approvals(self, request: web.Request) -> object:
        """List the commands that wait for approval."""
        return [each.shown() for each in self._approvals.pending(actor_of(request).confined_to)]

    @route("POST /v1/approvals/{id}/approve", APPROVERS, answers.Granted)
    async def approve(self, request: web.Request) -> object:
        """Let a waiting command run once."""
        token = self._approvals.grant(request.match_info["id"], actor_of(request))
        return {"id": request.match_info["id"], "token": token}

    @route("POST /v1/approvals/{id}/deny", APPROVERS, answers.Decided)
    async def deny(self, request: web.Request) -> object:
        """Refuse a waiting command."""
        self._approvals.deny(request.match_info["id"], actor_of(request))
        return {"id": request.match_info["id"]}
