"""What sandboxes use, from the cgroup files of each agent's container. It asks over the links, and not the API."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Awaitable, Callable, Mapping

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_supervisor.backends.kubernetes.links.answers import Files, Room
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.links.link import Link
from stockade_supervisor.backends.status import Space, Usage
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

CGROUP = "/sys/fs/cgroup"
SAMPLE_SECONDS = 15.0
_ANSWER_SECONDS = 5.0
_V2 = ("cpu.stat", "memory.current", "memory.stat", "pids.current")
_V1 = ("cpuacct/cpuacct.usage", "memory/memory.usage_in_bytes", "memory/memory.stat", "pids/pids.current")


async def cgroup_files(link: Link, names: tuple[str, ...]) -> dict[str, str]:
    """Those that exist, by their paths under the container's own cgroup."""
    told, _ = await link.ask(Files, "show", seconds=_ANSWER_SECONDS, paths=[f"{CGROUP}/{name}" for name in names])
    return {path.removeprefix(f"{CGROUP}/"): text for path, text in told.files.items() if text}


def usage_from(files: Mapping[str, str]) -> Usage:
    """Memory is less the cache that can be dropped. Raises ValueError or LookupError if a file is missing."""
    unified = _V2[1] in files
    cpu, used, stat, pids = (files[name].split() for name in (_V2 if unified else _V1))
    seconds = int(cpu[cpu.index("usage_usec") + 1]) / 1e6 if unified else int(cpu[0]) / 1e9
    cache = int(stat[stat.index("inactive_file" if unified else "total_inactive_file") + 1])
    return Usage(cpu_seconds=seconds, memory_bytes=max(int(used[0]) - cache, 0), pids=int(pids[0]))


class PodMeter:
    """The `Meter` of a cluster."""

    def __init__(self, contacts: Contacts, records: Records, home: Home) -> None:
        self._contacts, self._records, self._home = contacts, records, home
        self._latest: dict[str, tuple[Usage, float]] = {}
        self.disks: dict[str, Space] = {}

    def of(self, record: Record) -> Usage:
        return self._latest[record.name][0] if record.running and record.name in self._latest else Usage()

    async def sample(self) -> None:
        with contextlib.suppress(OSError):
            self.disks = {"home": Space((found := shutil.disk_usage(self._home.path)).total, found.free)}
        running = {record.name: record for record in self._records.all() if record.running}
        self._latest = {name: known for name, known in self._latest.items() if name in running}
        await asyncio.gather(*map(self._sample_one, running.values()))

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        return {"sampling": self._sample_for_ever}

    async def _sample_for_ever(self) -> None:
        while True:
            await self.sample()
            await asyncio.sleep(SAMPLE_SECONDS)

    async def _sample_one(self, record: Record) -> None:
        before, when = self._latest.get(record.name, (Usage(), 0.0))
        try:
            if not ((contact := self._contacts.of(record)) and (link := contact.link)):
                raise LookupError
            usage, now = usage_from(await cgroup_files(link, (*_V2, *_V1))), time.monotonic()
            if record.spec.limits.disk:
                room, _ = await link.ask(Room, "space", seconds=_ANSWER_SECONDS)
                usage.disk_bytes, usage.disk_limit_bytes = room.size - room.free, room.size
        except (StockadeError, ValueError, LookupError):
            self._latest.pop(record.name, None)
            return
        if before.cpu_seconds is not None and usage.cpu_seconds is not None:
            usage.cores = max(usage.cpu_seconds - before.cpu_seconds, 0) / (now - when)
        self._latest[record.name] = usage, now
