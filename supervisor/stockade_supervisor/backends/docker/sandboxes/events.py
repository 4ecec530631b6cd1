"""The loops that say where to look: Docker's events, the gates' spools, and a sweep for what those miss."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import structlog

from stockade.errors import EngineUnavailable, StockadeError
from stockade.plan import HOME_LABEL, SANDBOX_LABEL
from stockade_supervisor.backends.docker.engine import Change
from stockade_supervisor.records.store import ROLES
from stockade_supervisor.sandboxes.reconciler import Reconciler
from stockade_supervisor.services import Services

log = structlog.get_logger()
_ACTIONS = ("create", "start", "die", "destroy", "update", "pause", "rename", "connect", "disconnect")
_SPAN_SECONDS = 15.0
_RECONNECT_SECONDS = 1.0
_SPOOL_SECONDS = 0.5
_SPOOL_RETRY_SECONDS = 5.0
_SWEEP_WIDTH = 4
_PATIENCE_SECONDS = 1.0
SWEEP_SIZE = 20
"""Sandboxes in one sweep. A look costs up to five calls, and an idle supervisor should cost next to nothing."""


class Watcher:
    def __init__(self, services: Services, reconciler: Reconciler, tampered: Callable[[str], None]) -> None:
        """`tampered` hears the id of each container that is changed from outside."""
        self._services = services
        self._reconciler = reconciler
        self._tampered = tampered
        self._strays_wanted = asyncio.Event()
        self._events_missed = asyncio.Event()
        self.last_sweep = 0.0
        """When the last sweep ended."""
        self.sweep_seconds = 0.0

    async def follow_engine(self) -> None:
        """Each call covers a span of time and the next takes up where it ended, so a stall loses nothing."""
        since, was_down = time.time(), False
        while True:
            until = time.time() + _SPAN_SECONDS
            try:
                await self._services.engine.probe()
                if was_down:
                    self._events_missed.set()
                was_down = False
                async for change in self._services.engine.changes(since, until, _ACTIONS):
                    self._heard(change)
            except (StockadeError, ValueError, LookupError) as error:
                if not was_down:
                    log.warning("lost Docker's events", error=str(error))
                was_down = True
            if was_down or time.time() < until:
                was_down = True
                await asyncio.sleep(_RECONNECT_SECONDS)
            else:
                since = until

    async def follow_spools(self) -> None:
        while True:
            await asyncio.sleep(_SPOOL_SECONDS)
            try:
                self._services.spools.poll()
            except (StockadeError, OSError) as error:
                log.warning("cannot take the gates' events", error=str(error))
                await asyncio.sleep(_SPOOL_RETRY_SECONDS)

    async def clear_strays(self) -> None:
        while True:
            await self._strays_wanted.wait()
            self._strays_wanted.clear()
            try:
                await self._reconciler.strays.clear()
            except EngineUnavailable:
                pass
            except StockadeError as error:
                log.warning("cannot clear strays", error=str(error))

    async def sweep(self) -> None:
        """Look at the next sandboxes in turn, or at all of them when events may have been missed."""
        turns: list[str] = []
        while True:
            names = [record.name for record in self._services.records.all()]
            if self._events_missed.is_set() or len(names) <= SWEEP_SIZE:
                self._strays_wanted.set()
            else:
                if len(turns) < SWEEP_SIZE:
                    # Finding strays lists every object, so it is done once a round.
                    self._strays_wanted.set()
                    turns += names
                names, turns = turns[:SWEEP_SIZE], turns[SWEEP_SIZE:]
            self._events_missed.clear()
            began = time.time()
            async with asyncio.TaskGroup() as group:
                for _ in range(_SWEEP_WIDTH):
                    group.create_task(self._sweep_some(names), name="sweep")
            self.last_sweep = time.time()
            self.sweep_seconds = self.last_sweep - began
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._services.config.sweep_interval):
                    await self._events_missed.wait()

    async def _sweep_some(self, names: list[str]) -> None:
        while names:
            name = names.pop()
            busy = self._services.records.lock(name).locked()
            # A look that hangs goes on by itself, and holds up no other.
            await asyncio.wait([self._reconciler.wake(name)], timeout=0 if busy else _PATIENCE_SECONDS)

    def _heard(self, change: Change) -> None:
        services, facts = self._services, change.attributes
        if change.action in ("update", "pause", "connect"):
            self._tampered(facts.get("container", change.id))
        if change.kind != "container":
            self._heard_of_network_or_volume(change)
        elif facts.get(HOME_LABEL) == services.home_id and facts.get("name") not in services.transients:
            found = services.records.get(facts.get(SANDBOX_LABEL, ""))
            planned = found and facts.get("name", "") in map(found.container_name, ROLES)
            if found and change.id in found.container_ids:
                self._reconciler.wake(found.name)
            elif change.action == "start" or (change.action == "create" and not planned):
                self._strays_wanted.set()

    def _heard_of_network_or_volume(self, change: Change) -> None:
        """These events carry no labels."""
        records, facts = self._services.records, change.attributes
        name = facts.get("name", change.id)
        if found := records.get(name.removeprefix(f"stockade-{self._services.home_id}-").rpartition("-")[0]):
            self._reconciler.wake(found.name)
        elif (change.kind, change.action) == ("network", "create"):
            self._strays_wanted.set()
        if member := facts.get("container"):
            for record in records.all():
                if member in record.container_ids:
                    self._reconciler.wake(record.name)
