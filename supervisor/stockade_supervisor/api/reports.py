"""Routes that report on the supervisor itself, and on what sandboxes use."""

import asyncio
import contextlib
import os

from aiohttp import web

from stockade.host import installation
from stockade.host.home import Home
from stockade.outcomes import State
from stockade_supervisor.api.requests import SERVING
from stockade_supervisor.backends.base import Backend, Meter
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.commands.approvals import Approvals
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.history import latest
from stockade_supervisor.policy import Gateway
from stockade_supervisor.records.store import Records
from stockade_supervisor.sandboxes.rows import row

_SAMPLE_SECONDS = 1.0
_RECENT_BLOCKS = 100


class ReportRoutes:
    """All of them answer from memory, or nearly so, also while the backend does not."""

    def __init__(
        self,
        backend: Backend,
        meter: Meter,
        records: Records,
        journal: Journal,
        decisions: DecisionLog,
        gateway: Gateway,
        approvals: Approvals,
        home: Home,
    ) -> None:
        self._backend, self._meter, self._records = backend, meter, records
        self._journal, self._decisions, self._gateway = journal, decisions, gateway
        self._approvals, self._home, self._home_id = approvals, home, home.id

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/status", self.status),
            web.post("/v1/stop", self.stop),
            web.get("/v1/top", self.top),
        ]

    async def status(self, request: web.Request) -> web.Response:
        serving = request.app[SERVING]
        self._gateway.refresh()
        aside = [each.set_aside_account for each in self._records.all() if each.state is State.SET_ASIDE]
        problems: tuple[str | None, ...] = (serving.metrics_problem, self._journal.problem, self._gateway.problem)
        problems += (serving.read_only,) if serving.read_only else (*aside,)
        return web.json_response(
            {
                "pid": os.getpid(),
                "version": installation.this().version,
                "home": str(self._home.path),
                "home_id": self._home_id,
                "engine": self._backend.address,
                "engine_up": self._backend.problem is None,
                "metrics_url": serving.metrics_url,
                "sandboxes": len(self._records.all()),
                "read_only": bool(serving.read_only),
                "problems": list(filter(None, problems)),
            }
        )

    async def stop(self, request: web.Request) -> web.Response:
        request.app[SERVING].stopping.set()
        return web.json_response({"pid": os.getpid()})

    async def top(self, request: web.Request) -> web.Response:
        self._decisions.catch_up()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._meter.sample(), _SAMPLE_SECONDS)
        sandboxes = [
            {key: value for key, value in row(record, self._backend).items() if key in ("name", "state", "expires_at")}
            | vars(self._meter.of(record))
            | {"limits": record.spec.limits.model_dump(mode="json") if record.admitted else {}}
            for record in self._records.all()
        ]
        blocks = await asyncio.to_thread(
            latest, self._journal.path, ("policy.blocked", "egress.denied"), _RECENT_BLOCKS
        )
        return web.json_response(
            {
                "engine_up": self._backend.problem is None,
                "approvals_pending": len(self._approvals.pending()),
                "sandboxes": sandboxes,
                # A gate's events are journalled a moment after they happen.
                "blocks": sorted(blocks, key=lambda event: event["time"]),
            }
        )
