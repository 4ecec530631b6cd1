"""Why a sandbox does not start, in words that say what to do about it."""

import re

from stockade.errors import Conflict, InvalidInput, StockadeError, Unavailable
from stockade.plan import Container, profile
from stockade_supervisor.backends.docker.engine import EngineRefused

_PROGRAM = re.compile(r"exec: .*(executable file not found|no such file or directory|permission denied|is a directory)")
_USER = re.compile(r"unable to find (user|group) ([^:]+)")
_PORT = re.compile(rf"{re.escape(profile.PUBLISH_ADDRESS)}:(\d+).*(already allocated|already in use)")
_LEFTOVER = re.compile(r"[0-9a-f]{64}.*(already exists|file exists)|container with (given )?id (already )?exists", re.I)


class Wedged(Unavailable):
    """An engine that ended while it started a container has left state under its id. It will never start again."""

    def __init__(self, error: EngineRefused, container_id: str) -> None:
        super().__init__(str(error))
        self.container_id = container_id


def explained(error: EngineRefused, planned: Container, container_id: str) -> StockadeError | None:
    """Docker's refusal to start the container, if its reason is a known one."""
    if found := _PROGRAM.search(error.detail):
        program = (*planned.entrypoint, *planned.command, "")[0]
        what = "cannot be executed" if found[1] in ("permission denied", "is a directory") else "is not in the image"
        other = "`profile: root`" if found[1] == "permission denied" and planned.read_only else "another image"
        return InvalidInput(
            f"The agent's program {program!r} {what}. Correct `command` or `entrypoint`, or use {other}."
        )
    if found := _USER.search(error.detail):
        return InvalidInput(f"The image's USER names the {found[1]} {found[2]!r}, which it lacks. Correct the image.")
    if found := _PORT.search(error.detail):
        return Conflict(f"Port {found[1]} on the host is taken by another program. Free it, or publish another port.")
    return Wedged(error, container_id) if _LEFTOVER.search(error.detail) else None
