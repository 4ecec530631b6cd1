"""Read-only mounts, and the places in a container that they may not cover."""

import posixpath
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field

from stockade.loading.lookalikes import refuse_disguise
from stockade.spec.fields import Exact, Filled, Listed, repeats
from stockade.spec.mistakes import Mistake, refuse
from stockade.spec.model import Model

RESERVED_TARGETS = ("/data", "/tmp", "/home/agent", "/proc", "/sys", "/dev", "/etc/passwd", "/etc/group")


def overlap(target: str, reserved: str) -> str | None:
    """Why a mount may not go to `target`, if that is above, at or beneath the reserved place."""
    if PurePosixPath(target).is_relative_to(reserved) or PurePosixPath(reserved).is_relative_to(target):
        return f"{target} overlaps {reserved}, which Stockade provides. Choose a place like /opt/NAME."
    return None


def _target(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("Expected an absolute path in the container, like /opt/skills.")
    # normpath keeps two leading slashes, which would let //data pass for another place.
    target = posixpath.normpath("/" + path.lstrip("/"))
    for reserved in RESERVED_TARGETS:
        if reason := overlap(target, reserved):
            raise ValueError(reason)
    return target


class Mount(Model):
    """A host file or folder that the container can read. Also written SOURCE:TARGET."""

    source: Filled = Field(description="The path on the host. ${VAR} and ~ are expanded.")
    target: Annotated[Exact, AfterValidator(_target)] = Field(description="The path in the container.")
    optional: bool = Field(default=False, description="Go on without the mount if its source is absent.")

    if TYPE_CHECKING:

        def __init__(self, *, source: Any, target: Any, optional: bool = False) -> None: ...

    @classmethod
    def _from_text(cls, text: str) -> object:
        if text.endswith(":rw"):
            raise ValueError("Mounts are always read-only. Remove :rw, and write to /data or the workspace.")
        source, colon, target = text.removesuffix(":ro").rpartition(":")
        if not colon:
            raise ValueError("Expected SOURCE:TARGET, like ./skills:/opt/skills.")
        refuse_disguise(text, target)
        return {"source": source, "target": target}


def clear_of_workspace(mounts: tuple[Mount, ...]) -> tuple[Mount, ...]:
    reasons = (overlap(mount.target, "/workspace") for mount in mounts)
    refuse(Mistake((index, "target"), reason) for index, reason in enumerate(reasons) if reason)
    return mounts


def _apart(mounts: tuple[Mount, ...]) -> tuple[Mount, ...]:
    refuse(repeats([mount.target for mount in mounts], "Another mount already goes to {}.", "target"))
    return mounts


Mounts = Annotated[Listed[Mount], AfterValidator(_apart)]
