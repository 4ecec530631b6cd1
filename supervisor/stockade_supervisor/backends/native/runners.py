"""Runs a command when Docker does not answer: under bubblewrap, or on the bare host if that was asked by name."""

import contextlib
import os
import shutil
import tempfile
from typing import Any

from stockade.errors import Refused
from stockade.outcomes import Isolation, Outcome
from stockade.plan import profile
from stockade.plan.run import Workplace
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.ending import Ending, failure
from stockade_supervisor.backends.native import bubblewrap
from stockade_supervisor.backends.native.process import LocalProcess
from stockade_supervisor.backends.process import Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, mark
from stockade_supervisor.backends.shim.script import marked
from stockade_supervisor.services import Services
from stockade_supervisor.vault import MEMORY_FOLDER
from stockade_supervisor.workspaces import survey

_CANNOT_GIVE = {
    "bubblewrap": ("image", "runtime", "allow", "private", "memory", "cpus", "pids", "tmp"),
    "host": ("image", "runtime", "mounts", "read_only"),
}
_WARNINGS = {
    "bubblewrap": "This ran under bubblewrap, with the host's programs instead of the image, and without the "
    "memory, CPU and PID limits or the seccomp filter.",
    "host": "This ran UNSANDBOXED on the bare host, with the host's files and network, no protection of .git or "
    ".env, and no limit but the timeout.",
}


async def fall_back(services: Services, spec: RunSpec, channel: Channel, progress: Progress, why: str) -> Ending:
    """`why` says what is wrong with Docker."""
    _check_permitted(services, spec, why)
    unless_cancelled(channel)
    # Waiting for Docker can have taken seconds, so the paths are looked at again.
    place, _ = await survey.survey(services, spec, channel.actor.homes)
    progress.isolation = Isolation.NONE if spec.fallback == "host" else Isolation.BUBBLEWRAP
    warning = f"{_WARNINGS[spec.fallback]} {why}"
    services.journal.record(
        "run.fallback", actor=channel.actor.name, run=progress.id, isolation=progress.isolation, reason=why
    )
    progress.note_under_way(services.journal)
    progress.warnings.append(warning)
    channel.notice(warning)
    with contextlib.ExitStack() as cleanup:
        if spec.fallback == "host":
            return await _on_host(spec, place, channel, progress, cleanup)
        return await _in_bubblewrap(services, spec, place, channel, progress, cleanup)


def _check_permitted(services: Services, spec: RunSpec, why: str) -> None:
    if spec.fallback == "none":
        raise Refused(f"{why} The caller allowed no fallback.")
    if spec.fallback not in services.config.fallbacks:
        raise Refused(f"{why} The fallback to {spec.fallback} is forbidden by `fallbacks` in config.yaml.")
    asked = [key for key in _CANNOT_GIVE[spec.fallback] if key in spec.model_fields_set and getattr(spec, key)]
    asked += ["the root profile"] if spec.profile == "root" else []
    if asked:
        raise Refused(
            f"{why} The fallback to {spec.fallback} cannot give what was asked for: {', '.join(asked)}. "
            "Start Docker, or leave that out."
        )
    if spec.fallback == "bubblewrap" and not shutil.which("bwrap"):
        raise Refused(f"{why} There is no fallback either. Start Docker, or install the package bubblewrap.")


def _as_owner(spec: RunSpec, place: Workplace) -> dict[str, Any]:
    """A supervisor that is root runs the command as the workspace's owner, as a container would."""
    if os.geteuid() == 0 and spec.workspace and place.uid:
        return {"user": place.uid, "group": place.gid, "extra_groups": []}
    return {}


async def _on_host(
    spec: RunSpec, place: Workplace, channel: Channel, progress: Progress, cleanup: contextlib.ExitStack
) -> Ending:
    scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stockade-", ignore_cleanup_errors=True))
    if owner := _as_owner(spec, place):
        os.chown(scratch, place.uid, place.gid)
    env = {"PATH": os.environ.get("PATH", bubblewrap.PATH), "LANG": "C.UTF-8", "HOME": scratch, **spec.env}
    cwd = next((mount.source for mount in place.mounts if mount.target == profile.WORKSPACE), scratch)
    process = LocalProcess(progress.id, marked(mark(progress.id), spec.argv), env, stdin=spec.stdin, cwd=cwd, **owner)
    cleanup.callback(process.close)
    return await supervise(process, channel, spec.timeout, stdin=spec.stdin)


async def _in_bubblewrap(
    services: Services,
    spec: RunSpec,
    place: Workplace,
    channel: Channel,
    progress: Progress,
    cleanup: contextlib.ExitStack,
) -> Ending:
    descriptors: list[int] = []

    def data(text: str) -> int:
        # Without a name and in memory, as the text may hold the caller's keys.
        descriptor = cleanup.enter_context(tempfile.TemporaryFile(dir=MEMORY_FOLDER)).fileno()  # noqa: SIM115
        descriptors.append(descriptor)
        os.pwrite(descriptor, os.fsencode(text), 0)
        return descriptor

    empty = str(survey.identity_folder(services, place.uid, place.gid) / "empty")
    # Through a descriptor: the environment must neither show in `ps` nor act on bubblewrap itself.
    options = data(
        "".join(f"{word}\0" for word in bubblewrap.arguments(place, spec.env, spec.memory // 2, empty, data))
    )
    status = data("")
    program = shutil.which("bwrap") or "bwrap"
    argv = [program, "--args", str(options), "--json-status-fd", str(status), *marked(mark(progress.id), spec.argv)]
    process = LocalProcess(progress.id, argv, {}, stdin=spec.stdin, pass_fds=descriptors, **_as_owner(spec, place))
    cleanup.callback(process.close)
    ending = await supervise(process, channel, spec.timeout, stdin=spec.stdin)
    if ending.outcome is Outcome.EXITED and b"exit-code" not in os.pread(status, 1 << 16, 0):
        return failure("bubblewrap could not set up the sandbox; stderr says why. It needs user namespaces.")
    return ending
