"""Takes one transfer from request to result."""

import errno
import os
import posixpath
from typing import Annotated, Any

from pydantic import Field

from stockade.errors import Conflict, InvalidInput, StockadeError, Unavailable
from stockade.outcomes import Outcome
from stockade.plan import profile
from stockade.plan.folders import is_within
from stockade.spec.fields import Filled, Text, User
from stockade.spec.model import Model
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import Channel
from stockade_supervisor.commands.execs import check_user
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.store import Records
from stockade_supervisor.transfers.drafts import Drafts
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.script_run import Place, ScriptRun, ScriptRunner
from stockade_supervisor.transfers.scripts import FORBIDDEN, SCRIPTS

_LONGEST_PATH = 4096
_Count = Annotated[int, Field(strict=True, ge=0, lt=1 << 62)]
_ERRORS = {
    "No such file or directory": errno.ENOENT,
    "Permission denied": errno.EACCES,
    FORBIDDEN: errno.EACCES,
    "Operation not permitted": errno.EPERM,
    "Is a directory": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "Not a regular file": errno.EINVAL,
    "File exists": errno.EEXIST,
    "Read-only file system": errno.EROFS,
    "No space left on device": errno.ENOSPC,
    "Disk quota exceeded": errno.EDQUOT,
    "File name too long": errno.ENAMETOOLONG,
    "Too many levels of symbolic links": errno.ELOOP,
    # The words of musl, where they differ.
    "Filename too long": errno.ENAMETOOLONG,
    "Symbolic link loop": errno.ELOOP,
}
# GNU tar exits with 1 for these, which are normal beside a working agent.
_HARMLESS = ("file changed as we read it", "File removed before we read it", "socket ignored")


class Request(Model):
    """The body of a transfer."""

    path: Filled
    name: Text = ""
    """What an upload is called, if `path` is a folder."""
    user: User | None = None
    offset: _Count = 0
    length: _Count = 0
    size: _Count = 0
    mode: Annotated[int, Field(strict=True, ge=0, le=0o777)] | None = None
    """Of an upload. For `pack`, any value asks for a file's mode, which the first release's clients cannot read."""


class Transfers:
    """Every transfer is journalled, whether it works or not."""

    def __init__(
        self, backend: Backend, records: Records, scripts: ScriptRunner, drafts: Drafts, journal: Journal
    ) -> None:
        self._backend, self._records, self._scripts = backend, records, scripts
        self._drafts, self._journal = drafts, journal

    async def carry_out(self, sandbox: str, action: str, request: Request, caller: Channel) -> dict[str, Any]:
        """Return `errno` and `reason` if the file system refused, with `path` if that lies below the caller's."""
        if action == "pack" and not self._records.get(sandbox) and await self._backend.has_data(sandbox):
            path = posixpath.join(profile.DATA, request.path)
            return await self._followed(
                ScriptRun(Place(sandbox, path, path, None), SCRIPTS[action], caller), action, request
            )
        record = self._records.require(sandbox)
        if not record.admitted:
            raise Conflict(f"{sandbox} has no containers yet. Finish its `up`.")
        if "/" in request.name:
            raise InvalidInput("name: Expected a name without a slash.")
        check_user(record, request.user)
        layout, from_home = self._backend.layout(record), request.path == "~" or request.path.startswith("~/")
        path = request.path if from_home else posixpath.join(record.workdir, request.path)
        if len(path.encode()) >= _LONGEST_PATH:
            return {"errno": errno.ENAMETOOLONG, "reason": os.strerror(errno.ENAMETOOLONG)}
        absolute = (layout.home or "~") + path[1:] if from_home else path
        run = ScriptRun(Place(sandbox, path, absolute, request.user), SCRIPTS[action], caller)
        result = await self._followed(run, action, request, root=record.spec.profile == "root")
        mounted = is_within(posixpath.normpath(absolute), [mount.target for mount in record.spec.mounts])
        if result.get("errno") == errno.EROFS and layout.read_only and not mounted:
            result["reason"] += ". Use the working folder, the home or /tmp, or `profile: root` for a writable image"
        return result

    async def _followed(self, run: ScriptRun, action: str, request: Request, *, root: bool = False) -> dict[str, Any]:
        await self._drafts.settle(run.place.sandbox)
        try:
            ending = await self._run(run, action, request, root=root)
            result = _result(run.relay, ending)
            if result and run.caller.cancelled.done():
                raise Unavailable(run.caller.cancelled.result())
        except StockadeError as error:
            self._record(run, action, str(error))
            raise
        self._record(run, action, ": ".join(result[key] for key in ("path", "reason") if key in result))
        return result

    async def _run(self, run: ScriptRun, action: str, request: Request, *, root: bool) -> Ending:
        heed = "1" if root and not (request.user or request.name) else ""
        mode = "" if request.mode is None else f"{request.mode:o}"
        if action == "pack":
            return await self._scripts.run(run, [mode])
        if not run.script.writes:
            return await self._scripts.run(run, [str(request.offset + 1), str(request.length), heed])
        try:
            with self._drafts.upload(run, request.name) as draft:
                return await self._scripts.run(run, [draft, request.name, str(request.size), mode, heed])
        finally:
            await self._drafts.settle(run.place.sandbox)

    def _record(self, run: ScriptRun, action: str, problem: str) -> None:
        kind = "file.written" if run.script.writes else "file.read"
        details: dict[str, Any] = {"action": action, "path": run.place.path, "bytes": run.relay.size}
        details |= {"error": problem} if problem else {}
        self._journal.record(kind, sandbox=run.place.sandbox, actor=run.caller.actor.name, **details)


def _result(relay: Relay, ending: Ending) -> dict[str, Any]:
    if ending.outcome is not Outcome.EXITED:
        raise Unavailable(ending.reason)
    # The script puts the path that it refuses between two NULs.
    parts = relay.complaint.decode(errors="replace").rsplit("\0", 2)
    where = {"path": _shown(parts.pop(1), _LONGEST_PATH)} if len(parts) == 3 else {}
    lines = "".join(parts).splitlines()
    faults = [line for line in lines if not line.endswith(_HARMLESS)]
    if relay.began and (ending.exit_code == 0 or (ending.exit_code == 1 and lines and not faults)):
        return {}
    for line in faults:
        if code := _ERRORS.get(words := line.rpartition(": ")[2]):
            # Only tar's line says more than the caller knows: which file of the folder it was.
            reason = _shown(line.removeprefix("tar: ")) if line.startswith("tar: ") else words
            return {"errno": code, "reason": reason, **where}
    reason = faults[-1].removeprefix(": ") if faults else f"The transfer ended with code {ending.exit_code}"
    return {"errno": errno.EIO, "reason": _shown(reason), **where}


def _shown(text: str, longest: int = 300) -> str:
    """The agent can choose these words."""
    return "".join(char if char.isprintable() else "?" for char in text[-longest:])
