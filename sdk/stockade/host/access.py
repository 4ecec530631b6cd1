"""Who may do what with a home: only Linux has one, and a member of its socket's group has the socket alone."""

import os
import sys
from pathlib import Path

from stockade.errors import Refused


def require_linux() -> None:
    """Raises Refused on any other system."""
    if sys.platform != "linux":
        raise Refused(
            f"Stockade needs Linux to run anything, and this is {sys.platform}. "
            "Install it on a Linux host that has Docker Engine, and reach that with STOCKADE_URL."
        )


def require_local() -> None:
    """For what works on the home's own files. Raises Refused if a remote supervisor is named, or without Linux."""
    if os.environ.get("STOCKADE_URL", "").strip():
        raise Refused("This works only on the supervisor's own host. Run it there, without STOCKADE_URL.")
    require_linux()


def is_anothers(home: Path) -> bool:
    """Whether the folder is there, and is closed to this user by its owner."""
    try:
        return home.stat().st_uid != os.geteuid() and not os.access(home, os.R_OK)
    except OSError:
        return False


def owner(home: Path) -> str:
    """The name of the user who owns the folder, or "UID n" if they have none."""
    import pwd

    uid = home.stat().st_uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"UID {uid}"


def require_owner(home: Path) -> None:
    """Call before a home's files are read or written. Raises Refused, saying who may."""
    require_linux()
    if is_anothers(home):
        raise Refused(
            f"Only {owner(home)}, who owns {home}, may do this: it needs the files there. Run it as that user, or set "
            "STOCKADE_HOME to a folder of yours. Members of `socket_group` can run commands, and make sandboxes "
            "with the SDK."
        )
