"""The runners for when no engine answers: bubblewrap, and the bare host if that was asked for by name."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from typing import Any

from stockade.errors import EngineUnavailable
from stockade.outcomes import Isolation
from stockade.plan import profile
from stockade.plan.run import Workplace
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run
from stockade_supervisor.backends.ending import Ending, failure
from stockade_supervisor.backends.native import bubblewrap
from stockade_supervisor.backends.native.process import LocalProcess, kill_marked
from stockade_supervisor.backends.process import Channel, Process
from stockade_supervisor.backends.progress import mark
from stockade_supervisor.backends.shim.script import marked
from stockade_supervisor.files import SYSTEM_PATH
from stockade_supervisor.vault import MEMORY_FOLDER
from stockade_supervisor.workspaces.survey import Workspaces


class _LocalRunner:
    """Its commands are the supervisor's own children."""

    _name: str
    _cannot_give: tuple[str, ...]

    def lacks(self, spec: RunSpec) -> str | None:
        asked = [key for key in self._cannot_give if key in spec.model_fields_set and getattr(spec, key)]
        asked += ["the root profile"] if spec.profile == "root" else []
        if not asked:
            return None
        return (
            f"The fallback to {self._name} cannot give what was asked for: {', '.join(asked)}. "
            "Bring Docker or the cluster back, or leave that out."
        )

    async def reap(self, command_id: str) -> None:
        await asyncio.to_thread(kill_marked, command_id)


class HostRunner(_LocalRunner):
    """A `Runner` with no isolation at all."""

    isolation = Isolation.NONE
    warning = (
        "This ran UNSANDBOXED on the bare host, with the host's files and network, no protection of .git or .env, "
        "and no limit but the timeout."
    )
    _name, _cannot_give = "host", ("image", "runtime", "mounts", "read_only")

    async def check_ready(self, run: Run) -> None:
        """It needs nothing."""

    @contextlib.asynccontextmanager
    async def start(self, run: Run) -> AsyncIterator[Process]:
        spec, place, command_id = run.spec, run.place, run.progress.id
        with tempfile.TemporaryDirectory(prefix="stockade-", ignore_cleanup_errors=True) as scratch:
            if owner := _as_owner(spec, place):
                os.chown(scratch, place.uid, place.gid)
            env = {"PATH": os.environ.get("PATH", SYSTEM_PATH), "LANG": "C.UTF-8", "HOME": scratch, **spec.env}
            cwd = next((mount.source for mount in place.mounts if mount.target == profile.WORKSPACE), scratch)
            argv = marked(mark(command_id), spec.argv)
            with contextlib.closing(LocalProcess(command_id, argv, env, stdin=spec.stdin, cwd=cwd, **owner)) as process:
                yield process


class BubblewrapRunner(_LocalRunner):
    """A `Runner` with namespaces, but without an image, limits or a seccomp filter."""

    isolation = Isolation.BUBBLEWRAP
    warning = (
        "This ran under bubblewrap, with the host's programs instead of the image, and without the memory, CPU and "
        "PID limits or the seccomp filter."
    )
    _name, _cannot_give = "bubblewrap", ("image", "runtime", "allow", "private", "memory", "cpus", "pids", "tmp")

    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces

    async def check_ready(self, run: Run) -> None:
        if not shutil.which("bwrap"):
            raise EngineUnavailable("There is no fallback either. Start Docker, or install the package bubblewrap.")

    @contextlib.asynccontextmanager
    async def start(self, run: Run) -> AsyncIterator[Process]:
        spec, place, command_id = run.spec, run.place, run.progress.id
        descriptors: list[int] = []
        with contextlib.ExitStack() as cleanup:

            def data(text: str) -> int:
                # Without a name and in memory, as the text may hold the caller's keys.
                descriptors.append(cleanup.enter_context(tempfile.TemporaryFile(dir=MEMORY_FOLDER)).fileno())
                os.pwrite(descriptors[-1], os.fsencode(text), 0)
                return descriptors[-1]

            empty = str(self._workspaces.identity_folder(place.uid, place.gid) / "empty")
            # Through a descriptor: the environment must neither show in `ps` nor act on bubblewrap itself.
            words = bubblewrap.arguments(place, spec.env, spec.memory // 2, empty, data)
            options, status = data("".join(f"{word}\0" for word in words)), data("")
            argv = [shutil.which("bwrap") or "bwrap", "--args", str(options), "--json-status-fd", str(status)]
            argv += marked(mark(command_id), spec.argv)
            owner = _as_owner(spec, place)
            process = _Bubblewrap(command_id, argv, {}, stdin=spec.stdin, pass_fds=descriptors, **owner)
            cleanup.callback(process.close)
            process.status = status
            yield process


class _Bubblewrap(LocalProcess):
    status: int
    """The descriptor to which bubblewrap reports."""

    async def pump(self, channel: Channel) -> Ending:
        ending = await super().pump(channel)
        if b"exit-code" not in os.pread(self.status, 1 << 16, 0):
            return failure("bubblewrap could not set up the sandbox; stderr says why. It needs user namespaces.")
        return ending


def _as_owner(spec: RunSpec, place: Workplace) -> dict[str, Any]:
    """A supervisor that is root runs the command as the workspace's owner, as a container would."""
    if os.geteuid() == 0 and spec.workspace and place.uid:
        return {"user": place.uid, "group": place.gid, "extra_groups": []}
    return {}
