"""Resolves paths by their text alone: judging never looks at a file."""

import posixpath

from .placeholders import DOWNLOAD, NAME, UNKNOWN, WORDS, is_arbitrary

SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin")


def resolve(path: str, cwd: str) -> str:
    """An absolute, normal path. One that starts in an unknown place is put below /UNKNOWN."""
    if not path.startswith("/"):
        anywhere = path.startswith((UNKNOWN, WORDS, DOWNLOAD, NAME + "/")) or path == NAME
        path = f"/{UNKNOWN}/{path}" if anywhere else f"{cwd}/{path}"
    if "/." not in path and "//" not in path and not path.endswith("/"):
        return path
    # Going up from an unknown folder leads to another unknown one, not to the root.
    if path.startswith(f"/{UNKNOWN}") and "/.." in path:
        return f"/{UNKNOWN}/{path.rpartition('/..')[2].strip('/')}"
    return posixpath.normpath("/" + path.lstrip("/"))


def program_name(path: str) -> str:
    return path.rpartition("/")[2]


def names_a_file(path: str) -> bool:
    """Whether the path ends in a name or a glob. Its folder may be unknown, as in $JAVA_HOME/bin/java."""
    return "/" in path and DOWNLOAD not in path and not is_arbitrary(program_name(path))
