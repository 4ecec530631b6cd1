"""Tells a Pulumi lock whose holder has ended from one that may be live."""

import re
import shlex
import socket
import time
from pathlib import Path

import psutil

from stockade.errors import Conflict

_HOLDER = re.compile(r"created by .*@(\S+) \(pid (\d+)\)")


def require_stale(message: str, stack: str, folder: Path, patience: float = 20) -> None:
    """Return only if every lock that Pulumi's message lists was taken on this host by a process now gone."""
    holders = [(host, int(pid)) for host, pid in _HOLDER.findall(message)]
    if not holders or any(host != socket.gethostname() for host, _ in holders):
        raise Conflict(
            f"The stack {stack} is locked by an update that may be running elsewhere. If it is not, run: "
            f'eval "$(stockade env)"; pulumi cancel --cwd {shlex.quote(str(folder))} --stack {stack}'
        )
    # The Pulumi of an `up` that was just killed takes a moment to notice.
    give_up = time.monotonic() + patience
    for _, pid in holders:
        while _is_pulumi(pid) and time.monotonic() < give_up:
            time.sleep(0.1)
        if _is_pulumi(pid):
            raise Conflict(f"Pulumi (process {pid}) is still working on {stack}. Wait for it, then try again.")


def _is_pulumi(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.name().startswith("pulumi") and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
