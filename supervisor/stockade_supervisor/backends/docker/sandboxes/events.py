"""Follows Docker's events, and says which sandbox each of them is about."""

import asyncio
import time
from collections.abc import Callable, Iterator

import structlog

from stockade.errors import StockadeError
from stockade.plan import HOME_LABEL, SANDBOX_LABEL
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import Change
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import ROLES, Placed
from stockade_supervisor.backends.docker.sandboxes.strays import Strays
from stockade_supervisor.backends.shim import script
from stockade_supervisor.records.store import Records

log = structlog.get_logger()
_ACTIONS = ("create", "start", "die", "destroy", "update", "pause", "unpause", "rename", "connect", "disconnect")
_ENTRIES = ("exec_create", "extract-to-dir")
_OWN_ENTRY = f"exec_create: {' '.join(script.ARGV)}"
_SPAN_SECONDS = 15.0
_RECONNECT_SECONDS = 1.0


class EngineEvents:
    """`tampered` hears the id of each container that is changed from outside.

    `entered` hears of each in which something but a shim is started, or to which files are copied: the name of its
    claim, or else its id.
    """

    def __init__(
        self,
        engine: Engine,
        records: Records,
        helpers: Helpers,
        strays: Strays,
        home_id: str,
        tampered: Callable[[str], None],
        entered: Callable[[str], None],
    ) -> None:
        self._engine, self._records, self._helpers, self._strays = engine, records, helpers, strays
        self._home_id, self._tampered, self._entered = home_id, tampered, entered

    async def follow(self, changed: Callable[[str], object], missed: Callable[[], object]) -> None:
        """Each call covers a span of time and the next takes up where it ended, so a stall loses nothing."""
        since, was_down = time.time(), False
        while True:
            until = time.time() + _SPAN_SECONDS
            try:
                await self._engine.probe()
                if was_down:
                    missed()
                was_down = False
                async for change in self._engine.changes(since, until, (*_ACTIONS, *_ENTRIES)):
                    for name in self._concerned(change):
                        changed(name)
            except (StockadeError, ValueError, LookupError) as error:
                if not was_down:
                    log.warning("lost Docker's events", error=str(error))
                was_down = True
            if was_down or time.time() < until:
                was_down = True
                await asyncio.sleep(_RECONNECT_SECONDS)
            else:
                since = until

    def _concerned(self, change: Change) -> Iterator[str]:
        facts = change.attributes
        if change.action.startswith(_ENTRIES):
            if facts.get(HOME_LABEL) == self._home_id and change.action != _OWN_ENTRY:
                self._entered(facts.get(SANDBOX_LABEL, change.id))
            return
        if change.action in ("update", "pause", "connect"):
            self._tampered(facts.get("container", change.id))
        if change.kind != "container":
            yield from self._of_network_or_volume(change)
        elif facts.get(HOME_LABEL) == self._home_id and facts.get("name") not in self._helpers.in_use:
            box = Placed.of(found) if (found := self._records.get(facts.get(SANDBOX_LABEL, ""))) else None
            planned = box and facts.get("name", "") in map(box.container_name, ROLES)
            if box and change.id in box.container_ids:
                yield box.name
            elif change.action == "start" or (change.action == "create" and not planned):
                self._strays.look()

    def _of_network_or_volume(self, change: Change) -> Iterator[str]:
        """These events carry no labels."""
        name = change.attributes.get("name", change.id)
        if found := self._records.get(name.removeprefix(f"stockade-{self._home_id}-").rpartition("-")[0]):
            yield found.name
        elif (change.kind, change.action) == ("network", "create"):
            self._strays.look()
        if member := change.attributes.get("container"):
            yield from (box.name for box in map(Placed.of, self._records.all()) if member in box.container_ids)
