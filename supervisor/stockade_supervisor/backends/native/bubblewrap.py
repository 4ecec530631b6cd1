"""The arguments that give a run under bubblewrap the same view as one in a container."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from stockade.plan import etc, profile
from stockade.plan.environment import BASE_ENV
from stockade.plan.run import Workplace
from stockade_supervisor.files import SYSTEM_PATH

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Not all of /etc, which holds keys that the workspace's owner may be able to read.
_SETTINGS = ("alternatives", "ld.so.*", "localtime", "os-release", "python3*", "ssl/certs", "ssl/openssl.cnf")
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
)


def arguments(
    place: Workplace, env: Mapping[str, str], scratch: int, empty: str, data: Callable[[str], int]
) -> Iterator[str]:
    """`data` turns a text into a descriptor that bubblewrap can read. Stand-ins lie beside `empty`."""
    yield from _ISOLATION
    yield from ("--uid", str(place.uid), "--gid", str(place.gid))
    for folder in _SYSTEM:
        if os.path.islink(folder):
            yield from ("--symlink", os.readlink(folder), folder)
        else:
            yield from ("--ro-bind-try", folder, folder)
    for pattern in _SETTINGS:
        for path in map(str, Path("/etc").glob(pattern)):
            yield from ("--ro-bind-try", path, path)
    for name, text in etc.identity_files(place.uid, place.gid).items():
        yield from ("--ro-bind-data", str(data(text)), f"/etc/{name}")
    for folder in sorted(
        {"/tmp", "/var/tmp", profile.AGENT_HOME, profile.WORKSPACE} - {m.target for m in place.mounts}
    ):
        yield from ("--size", str(scratch), "--tmpfs", folder)
    for mount in place.mounts:
        if Path(mount.source).is_relative_to(Path(empty).parent):
            yield from _copy(Path(mount.source), mount.target, data)
        else:
            yield from ("--ro-bind" if mount.read_only else "--bind", mount.source, mount.target)
    yield from ("--remount-ro", "/", "--chdir", profile.WORKSPACE)
    for name, value in {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", **BASE_ENV, **dict(place.env), **env}.items():
        yield from ("--setenv", name, value)


def _copy(stand_in: Path, target: str, data: Callable[[str], int]) -> tuple[str, ...]:
    """bubblewrap may run as the workspace's owner, who cannot reach Stockade's home."""
    if stand_in.is_dir():
        return ("--tmpfs", target, "--remount-ro", target)
    mode = f"{stand_in.stat().st_mode & 0o777:04o}"
    return ("--perms", mode, "--ro-bind-data", str(data(os.fsdecode(stand_in.read_bytes()))), target)
