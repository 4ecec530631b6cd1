"""The route that proves a sandbox's isolation."""

import contextlib

from aiohttp import web

from stockade.client import answers
from stockade_supervisor.api.requests import actor_of, name_of
from stockade_supervisor.api.routing import WORKERS, route
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.records.store import Records


class VerifyRoutes:
    """Each answer is journalled."""

    def __init__(self, backend: Backend, records: Records, journal: Journal) -> None:
        self._backend, self._records, self._journal = backend, records, journal

    @route("POST /v1/sandboxes/{name}/verify", WORKERS, answers.Verification)
    async def check(self, request: web.Request) -> object:
        """Prove a running sandbox's isolation."""
        name, actor = name_of(request), actor_of(request).name
        record = self._records.require(name)
        report = await self._backend.verify(record)
        failed = [each.name for each in report.checks if not each.ok]
        # On a full disk the answer matters more than its record.
        with contextlib.suppress(JournalUnavailable):
            self._journal.record("sandbox.verified", sandbox=name, actor=actor, ok=report.ok, failed=failed)
        return report.to_json() | {"profile": record.spec.profile}
