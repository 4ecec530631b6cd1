"""The limits that the kernel holds for a container, from its cgroup files, v1 or v2. Docker only repeats its orders."""

import math
import mmap
from collections.abc import Mapping
from typing import NamedTuple, Self

from stockade.plan import Container

# cgroup v1 shows "no limit" as a number near 2**63.
_UNLIMITED = 1 << 62
_MICROSECONDS = 1_000_000
_SYSTEMD_STEP = 10_000


class Limits(NamedTuple):
    """One that is not set is infinite. One whose file could not be read is None."""

    memory: float | None
    swap: float | None
    cpus: float | None
    pids: float | None

    @classmethod
    def parse(cls, files: Mapping[str, str]) -> Self:
        """`files` holds texts by their paths under a container's own /sys/fs/cgroup."""
        amounts = {name: [_amount(word) for word in text.split()] for name, text in files.items()}

        def first(*names: str) -> float | None:
            return next((amounts[name][0] for name in names if amounts.get(name)), None)

        memory, swap = first("memory.max", "memory/memory.limit_in_bytes"), first("memory.swap.max")
        if memory is not None and (both := first("memory/memory.memsw.limit_in_bytes")) is not None:
            swap = both if both == math.inf else both - memory
        share = amounts.get("cpu.max") or [
            *amounts.get("cpu/cpu.cfs_quota_us", ()),
            *amounts.get("cpu/cpu.cfs_period_us", ()),
        ]
        return cls(memory, swap, share[0] / share[1] if len(share) == 2 else None, first("pids.max", "pids/pids.max"))

    def keeps(self, planned: Container) -> dict[str, bool]:
        """For each limit that is known, whether it is the planned one, as nearly as the host can hold that."""
        # The kernel counts memory in pages and CPU time in microseconds. systemd rounds up to hundredths of a CPU.
        pages = planned.memory - planned.memory % mmap.PAGESIZE
        share = round(planned.cpus * _MICROSECONDS)
        rounded_up = math.ceil(share / _SYSTEMD_STEP) * _SYSTEMD_STEP
        bounds = {
            "memory": (pages, planned.memory),
            # The plan's one byte of swap is a page where it happens to cross the end of one.
            "swap": (0, mmap.PAGESIZE if (planned.memory + 1) % mmap.PAGESIZE == 0 else 0),
            "cpus": (planned.cpus - 0.0001, rounded_up / _MICROSECONDS + 0.0001),
            "pids": (planned.pids, planned.pids),
        }
        found = self._asdict()
        return {name: low <= found[name] <= high for name, (low, high) in bounds.items() if found[name] is not None}


def _amount(word: str) -> float:
    return int(word) if word.isdigit() and int(word) < _UNLIMITED else math.inf
