"""What `stockade monitoring` asks of Docker beside Pulumi: images, facts, and removal without any state."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stockade.errors import NotFound
from stockade.host.engine_address import engine_url
from stockade.host.home import Home
from stockade_infra.monitoring.plan import PIDS, ROLES, object_name
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.images.prometheus import debian_prometheus
from stockade_supervisor.backends.docker.images.store import ImageStore

PROMETHEUS_IMAGE = "prom/prometheus:v3.5.0"
GRAFANA_IMAGE = "grafana/grafana:12.2.1"
_STOP_SECONDS = 10
T = TypeVar("T")


def images(prometheus: str | None, grafana: str | None, notify: Notify) -> tuple[str, str | None]:
    """An image that was named must be had. Only the defaults have a way round."""

    async def find(engine: Engine, named: str | None, default: str) -> str | None:
        try:
            await ImageStore(engine).agent(named or default, notify)
        except NotFound:
            if named:
                raise
            return None
        return named or default

    async def both(engine: Engine) -> tuple[str, str | None]:
        first, second = await find(engine, prometheus, PROMETHEUS_IMAGE), await find(engine, grafana, GRAFANA_IMAGE)
        return first or await debian_prometheus(engine, notify), second

    return _with_engine(both)


def running(home: Home) -> set[str]:
    """The roles whose containers run."""

    async def look(engine: Engine) -> set[str]:
        seen = {role: await engine.containers.inspect(object_name(home.id, role)) for role in ROLES}
        return {role for role, container in seen.items() if container and container.status == "running"}

    return _with_engine(look)


def limit_pids(home: Home, role: str) -> None:
    """Pulumi's provider has no such setting."""
    _with_engine(lambda engine: engine.containers.limit_pids(object_name(home.id, role), PIDS))


def last_words(home: Home, role: str) -> str:
    async def read(engine: Engine) -> bytes:
        return b"".join(
            [data async for _, data in engine.containers.logs(object_name(home.id, role), follow=False, tail=3)]
        )

    return _with_engine(read).decode(errors="replace").strip()


def remove_containers(home: Home) -> bool:
    async def remove(engine: Engine, name: str) -> bool:
        await engine.containers.stop(name, _STOP_SECONDS)
        return await engine.containers.remove(name)

    return _for_each_role(home, remove)


def remove_volumes(home: Home) -> bool:
    return _for_each_role(home, lambda engine, name: engine.volumes.remove(name))


def _for_each_role(home: Home, job: Callable[[Engine, str], Awaitable[bool]]) -> bool:
    return any(
        _with_engine(lambda engine: asyncio.gather(*(job(engine, object_name(home.id, role)) for role in ROLES)))
    )


def _with_engine(job: Callable[[Engine], Awaitable[T]]) -> T:
    async def run() -> T:
        engine = Engine(engine_url())
        try:
            return await job(engine)
        finally:
            await engine.close()

    return asyncio.run(run())
