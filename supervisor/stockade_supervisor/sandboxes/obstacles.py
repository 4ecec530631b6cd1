"""Why a sandbox does not start, in words that say what to do about it."""

import re

from stockade.errors import Conflict, InvalidInput, StockadeError
from stockade.plan import Container, profile
from stockade_supervisor.engine import EngineRefused

_PROGRAM = re.compile(r"exec: .*(executable file not found|no such file or directory|permission denied|is a directory)")
_PORT = re.compile(rf"{re.escape(profile.PUBLISH_ADDRESS)}:(\d+).*(already allocated|already in use)")


class Lost(Conflict):
    """Data or keys are gone. That needs a person, so no repair is tried again."""


def explained(error: EngineRefused, planned: Container) -> StockadeError | None:
    """Docker's refusal to start the container, if its reason is a known one."""
    if found := _PROGRAM.search(error.detail):
        program = (*planned.entrypoint, *planned.command, "")[0]
        what = "cannot be executed" if found[1] in ("permission denied", "is a directory") else "is not in the image"
        return InvalidInput(f"The agent's program {program!r} {what}. Correct the command, or use another image.")
    if found := _PORT.search(error.detail):
        return Conflict(f"Port {found[1]} on the host is taken by another program. Free it, or publish another port.")
    return None
