"""Keeps the latest figures of each sandbox, so that a reader waits for neither Docker nor a disk."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.usage import disks
from stockade_supervisor.backends.docker.usage.cgroups import Cgroup
from stockade_supervisor.backends.status import Space, Usage
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

SAMPLE_SECONDS = 5.0
WALK_SECONDS = 60.0
"""The least time between two walks of one volume."""
_WALK_SHARE = 0.005
"""Of one core, for all walks together."""
_SEEK_SECONDS = 60.0
_SHORTEST_SPAN = 0.5


@dataclass
class _Tracked:
    agent_id: str | None
    usage: Usage
    cgroup: Cgroup | None = None
    volume: str | None = None
    others: tuple[str, ...] = ()
    """The paths of the volumes that hold folders of the image."""
    seek_at: float = 0.0
    read_at: float = 0.0
    walk_at: float = 0.0


class Sampler:
    """The `Meter` of a Docker engine on this host: it reads cgroups and volumes directly."""

    def __init__(self, engine: Engine, home: Home, records: Records) -> None:
        self._engine, self._home, self._records = engine, home, records
        self._tracked: dict[str, _Tracked] = {}
        self.disks: dict[str, Space] = {}

    def of(self, record: Record) -> Usage:
        usage = self._track(record).usage
        return usage if record.running else Usage(disk_bytes=usage.disk_bytes, disk_limit_bytes=usage.disk_limit_bytes)

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        return {"sampling": self._sample_for_ever, "measuring volumes": self._walk_for_ever}

    async def _sample_for_ever(self) -> None:
        while True:
            await self.sample()
            await asyncio.sleep(SAMPLE_SECONDS)

    async def sample(self) -> None:
        """Docker is asked once for each agent: where its process and its volume are."""
        records = [record for record in self._records.all() if record.leased]
        self._tracked = {record.name: self._track(record) for record in records}
        volumes = None
        for record, tracked in zip(records, list(self._tracked.values()), strict=True):
            if not record.running:
                tracked.cgroup, tracked.seek_at = None, 0.0
            lacking = tracked.volume is None or (record.running and tracked.cgroup is None)
            if lacking and self._engine.known and time.monotonic() >= tracked.seek_at:
                with contextlib.suppress(StockadeError):
                    await self._seek(record, tracked)
            _read_cgroup(tracked)
            if record.spec.limits.disk:
                _read_quota(tracked)
            else:
                volumes = tracked.volume or volumes
        places = {"home": str(self._home.path), "volumes": volumes}
        self.disks = {name: found for name, path in places.items() if path and (found := disks.space(path))}

    async def _walk_for_ever(self) -> None:
        """Volumes without a quota have no total to read. The longer a walk takes, the longer the rest after it."""
        while True:
            due = [
                tracked
                for record in self._records.all()
                if (tracked := self._tracked.get(record.name)) and tracked.volume and record.leased
                if not record.spec.limits.disk and tracked.walk_at <= time.monotonic()
            ]
            for tracked in sorted(due, key=lambda each: each.walk_at):
                tracked.usage.disk_bytes, cost = await asyncio.to_thread(
                    _timed_walk, str(tracked.volume), *tracked.others
                )
                tracked.walk_at = time.monotonic() + WALK_SECONDS
                await asyncio.sleep(cost / _WALK_SHARE)
            await asyncio.sleep(SAMPLE_SECONDS)

    def _track(self, record: Record) -> _Tracked:
        tracked, agent_id = self._tracked.get(record.name), Placed.of(record).agent_id
        return tracked if tracked and tracked.agent_id == agent_id else _Tracked(agent_id, Usage())

    async def _seek(self, record: Record, tracked: _Tracked) -> None:
        engine, box = self._engine, Placed.of(record)
        if tracked.volume is None and (volume := await engine.volumes.inspect(box.claim.docker_name("data"))):
            found = [await engine.volumes.inspect(each.name) for each in box.plan().folders.values()]
            tracked.volume, tracked.others = volume.path, tuple(each.path for each in found if each)
        agent = await engine.containers.inspect(box.agent_id) if record.running and box.agent_id else None
        if agent and agent.pid:
            tracked.cgroup = Cgroup.of(agent.pid, agent.id)
            if not (tracked.cgroup and tracked.cgroup.read()):
                tracked.cgroup, tracked.seek_at = None, time.monotonic() + _SEEK_SECONDS


def _read_cgroup(tracked: _Tracked) -> None:
    usage, now = tracked.usage, time.monotonic()
    if tracked.cgroup and now - tracked.read_at < _SHORTEST_SPAN:
        return
    reading = tracked.cgroup.read() if tracked.cgroup else None
    if reading is None:
        tracked.cgroup = usage.cpu_seconds = usage.cores = usage.memory_bytes = usage.pids = None
        return
    if usage.cpu_seconds is not None:
        usage.cores = max(reading.cpu_seconds - usage.cpu_seconds, 0) / (now - tracked.read_at)
    usage.cpu_seconds, usage.memory_bytes, usage.pids = reading
    tracked.read_at = now


def _read_quota(tracked: _Tracked) -> None:
    # While no container uses the volume, its path lies on the host's own disk.
    found = disks.space(tracked.volume) if tracked.volume and os.path.ismount(tracked.volume) else None
    tracked.usage.disk_bytes = found.size - found.free if found else None
    tracked.usage.disk_limit_bytes = found.size if found else None


def _timed_walk(*paths: str) -> tuple[int | None, float]:
    began = time.thread_time()
    sizes = list(map(disks.folder_bytes, paths))
    return None if None in sizes else sum(filter(None, sizes)), time.thread_time() - began
