"""Keeps a home's objects of one kind in memory, with one list and then a watch. Looking at them costs no call."""

import asyncio
import contextlib
import json
from collections.abc import Callable

import structlog

from stockade.errors import EngineUnavailable, StockadeError, Unavailable
from stockade_supervisor.backends.kubernetes.api.client import CALL_SECONDS, Api, Json
from stockade_supervisor.backends.kubernetes.api.refusals import Rejected

log = structlog.get_logger()
WATCH_SECONDS = 300
_GONE = 410
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 3.0


class Signal:
    """Wakes whoever waits for something to hold."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def fire(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, holds: Callable[[], object], seconds: float | None = None) -> bool:
        """False if the time is over first."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    await self._event.wait()
        return bool(holds())


class Cache:
    """Each of `on_change` hears of an object that has changed or gone."""

    def __init__(self, api: Api, resource: str, selector: str) -> None:
        self._api, self._resource, self._selector = api, resource, {"labelSelector": selector}
        self.objects: dict[str, Json] = {}
        self.on_change: list[Callable[[Json], object]] = []
        self.on_listed: list[Callable[[], object]] = []
        self.problem: StockadeError | None = EngineUnavailable("The cluster has not answered yet. Try again.")
        """Why the objects may be out of date."""
        self.changed = Signal()
        self._attempts, self._asked = 0, asyncio.Event()

    @property
    def has_tried(self) -> bool:
        return bool(self._attempts or not self.problem)

    async def require_current(self) -> None:
        """Raises the `problem`, unless a further attempt ends it."""
        if self.problem:
            before = self._attempts
            self._asked.set()
            await self.changed.until(lambda: not self.problem or self._attempts > before, CALL_SECONDS)
        if problem := self.problem:
            raise problem.with_traceback(None)

    async def fresh(self, name: str) -> Json | None:
        """Absence is confirmed by a call, since an object that was just made may not have been heard of."""
        await self.require_current()
        return self.objects.get(name) or await self._api.get(f"{self._resource}/{name}")

    async def follow(self) -> None:
        """For ever."""
        pause = _FIRST_PAUSE
        while True:
            try:
                version = await self._list()
                while version := await self._watch(version):
                    pause = _FIRST_PAUSE
            except StockadeError as error:
                if not (isinstance(error, Rejected) and error.status == _GONE):
                    self._failed(error)
            except (LookupError, TypeError, ValueError):
                self._failed(Unavailable(f"{self._api.server} does not answer as an API server. Check the kubeconfig."))
            self._asked.clear()
            await asyncio.sleep(_FIRST_PAUSE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), pause - _FIRST_PAUSE)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _failed(self, error: StockadeError) -> None:
        if str(error) != str(self.problem):
            log.warning("cannot watch the cluster", resource=self._resource, error=str(error))
        self.problem, self._attempts = error, self._attempts + 1
        self.changed.fire()

    async def _list(self) -> str:
        items, version = await self._api.listing(self._resource, self._selector)
        old, self.objects = self.objects, {each["metadata"]["name"]: _trimmed(each) for each in items}
        for name, each in (old | self.objects).items():
            if old.get(name) != self.objects.get(name):
                self._tell(each)
        return version

    async def _watch(self, version: str) -> str:
        """Returns the version from which to go on, or nothing if that is too old for the server."""
        query = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}
        query |= self._selector | {"timeoutSeconds": str(WATCH_SECONDS)}
        # The server ends it in time, unless the connection has died unnoticed.
        async with self._api.open("GET", self._resource, query, lasting=True) as reply:
            self._watching()
            async with asyncio.timeout(WATCH_SECONDS + CALL_SECONDS):
                rest = b""
                async for piece in reply.content.iter_any():
                    *lines, rest = (rest + piece).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] == "ERROR":
                            return ""
                        version = self._take(event["type"], event["object"])
        # A server that ends each watch at once must not be asked without a pause.
        await asyncio.sleep(_FIRST_PAUSE)
        return version

    def _watching(self) -> None:
        if self.problem:
            self.problem = None
            for listener in self.on_listed:
                listener()
            self.changed.fire()

    def _take(self, kind: str, found: Json) -> str:
        if kind != "BOOKMARK":
            if kind == "DELETED":
                self.objects.pop(found["metadata"]["name"], None)
            else:
                self.objects[found["metadata"]["name"]] = _trimmed(found)
            self._tell(found)
        return str(found["metadata"]["resourceVersion"])

    def _tell(self, found: Json) -> None:
        for listener in self.on_change:
            listener(found)
        self.changed.fire()


def _trimmed(found: Json) -> Json:
    found["metadata"].pop("managedFields", None)
    return found
