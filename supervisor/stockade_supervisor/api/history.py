"""Routes that read the journal."""

import asyncio
import time
from typing import Annotated

from aiohttp import web
from pydantic import Field

from stockade.errors import NotFound
from stockade_supervisor.api.event_answer import send_events
from stockade_supervisor.api.requests import SERVING, is_gone, name_of
from stockade_supervisor.api.validation import LARGEST, Asked, String, Whole, read_query
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.history import history
from stockade_supervisor.journal.queries import Filter, find_ids
from stockade_supervisor.records.store import Records
from stockade_supervisor.sandboxes.rows import row, shown_spec

_LONGEST_WAIT = 30


class _Events(Asked):
    """The fields of `Filter`, and `wait`: for how many seconds to wait while there is nothing to report."""

    sandbox: String | None = None
    type: String | None = None
    since: float | None = None
    after: Annotated[int, Field(ge=-1, lt=LARGEST)] | None = None
    limit: Whole = 0
    wait: float = 0


class HistoryRoutes:
    """They read in a thread, so a long answer holds up no command."""

    def __init__(self, journal: Journal, decisions: DecisionLog, records: Records, backend: Backend) -> None:
        self._journal, self._decisions, self._records = journal, decisions, records
        self._backend = backend

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/events", self.events),
            web.get("/v1/history/{name}", self.inspect),
        ]

    async def events(self, request: web.Request) -> web.StreamResponse:
        asked = read_query(request, _Events)
        wanted = Filter(asked.sandbox, asked.type, asked.since, asked.after, asked.limit or Filter.limit)
        give_up = time.monotonic() + min(asked.wait, _LONGEST_WAIT)
        self._decisions.catch_up()
        while not (found := await asyncio.to_thread(find_ids, self._journal.path, wanted)):
            if time.monotonic() >= give_up or is_gone(request) or request.app[SERVING].stopping.is_set():
                break
            await asyncio.sleep(0.2)
        return await send_events(request, self._journal.path, found)

    async def inspect(self, request: web.Request) -> web.Response:
        """The keys of an `ls` row, while there is one, with the spec and what the journal holds."""
        name = name_of(request)
        self._decisions.catch_up()
        story = await asyncio.to_thread(history, self._journal.path, name)
        record = self._records.get(name)
        if record:
            facts = row(record, self._backend) | ({"spec": shown_spec(record.spec)} if record.admitted else {})
        elif story["lifecycle"]:
            facts = {"state": "removed"}
        else:
            raise NotFound(f"There is no sandbox named {name}, and none in the journal. `stockade ls` lists them.")
        return web.json_response({"name": name} | story | facts)
