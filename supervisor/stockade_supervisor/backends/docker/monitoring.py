"""What `stockade monitoring` asks of Docker beside Pulumi: images, facts, and removal without any state."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from stockade.errors import NotFound
from stockade.host.engine_address import engine_url
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.images.prometheus import debian_prometheus
from stockade_supervisor.backends.docker.images.store import ImageStore

_STOP_SECONDS = 10
T = TypeVar("T")


class MonitoringContainers:
    """For a caller without an event loop. `names` are those of the containers and their volumes, by role."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    def image(self, named: str | None, default: str, notify: Notify) -> str | None:
        """An image that was named must be had. The default gives None if it cannot."""
        try:
            _with_engine(lambda engine: ImageStore(engine).agent(named or default, notify))
        except NotFound:
            if named:
                raise
            return None
        return named or default

    def prometheus_from_mirrors(self, notify: Notify) -> str:
        return _with_engine(lambda engine: debian_prometheus(engine, notify))

    def running(self) -> set[str]:
        """The roles whose containers run."""
        seen = self._for_each(lambda engine, name: engine.containers.inspect(name))
        return {role for role, each in zip(self._names, seen, strict=True) if each and each.status == "running"}

    def limit_pids(self, role: str, most: int) -> None:
        """Pulumi's provider has no such setting."""
        _with_engine(lambda engine: engine.containers.limit_pids(self._names[role], most))

    def last_words(self, role: str) -> str:
        async def read(engine: Engine) -> list[bytes]:
            return [data async for _, data in engine.containers.logs(self._names[role], follow=False, tail=3)]

        return b"".join(_with_engine(read)).decode(errors="replace").strip()

    def remove(self) -> bool:
        """Returns whether there was any."""
        self._for_each(lambda engine, name: engine.containers.stop(name, _STOP_SECONDS))
        return any(self._for_each(lambda engine, name: engine.containers.remove(name)))

    def remove_volumes(self) -> bool:
        return any(self._for_each(lambda engine, name: engine.volumes.remove(name)))

    def _for_each(self, job: Callable[[Engine, str], Awaitable[T]]) -> list[T]:
        return _with_engine(lambda engine: asyncio.gather(*(job(engine, name) for name in self._names.values())))


def _with_engine(job: Callable[[Engine], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Engine(engine_url()) as engine:
            return await job(engine)

    return asyncio.run(run())
