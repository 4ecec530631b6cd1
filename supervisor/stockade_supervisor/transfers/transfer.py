"""Takes one transfer from request to result."""

import errno
import os
import posixpath
from typing import Annotated, Any

from pydantic import Field

from stockade.errors import Conflict, InvalidInput, StockadeError, Unavailable
from stockade.outcomes import Outcome
from stockade.plan.folders import is_within
from stockade.spec.fields import Filled, Text, User
from stockade.spec.model import Model
from stockade_supervisor.backends.docker.execs.execs import Execs, check_user
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import Channel
from stockade_supervisor.services import Services
from stockade_supervisor.transfers.drafts import Drafts
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.script_run import Place, ScriptRun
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
    path: Filled
    name: Text = ""
    """What an upload is called, if `path` is a folder."""
    user: User | None = None
    offset: _Count = 0
    length: _Count = 0
    size: _Count = 0
    mode: Annotated[int, Field(strict=True, ge=0, le=0o777)] | None = None
    """Of an upload. For `pack`, any value asks for a file's mode, which the first release's clients cannot read."""


class Transfer:
    def __init__(self, services: Services, execs: Execs, sandbox: str, action: str, request: Request) -> None:
        record = services.records.require(sandbox)
        if not record.admitted:
            raise Conflict(f"{sandbox} has no containers yet. Finish its `up`.")
        if "/" in request.name:
            raise InvalidInput("name: Expected a name without a slash.")
        self._services, self._execs, self._action, self._request = services, execs, action, request
        self._script = SCRIPTS[action]
        check_user(record, request.user)
        agent, from_home = record.plan().agent, request.path == "~" or request.path.startswith("~/")
        path = request.path if from_home else posixpath.join(agent.workdir, request.path)
        self._place = Place(sandbox, path, agent.env.get("HOME", "~") + path[1:] if from_home else path, request.user)
        self._heeds_mode = record.spec.profile == "root" and not (request.user or request.name)
        mounted = [mount.target for mount in record.spec.mounts]
        self._root_could_write = agent.read_only and not is_within(posixpath.normpath(self._place.absolute), mounted)

    async def carry_out(self, caller: Channel, drafts: Drafts) -> dict[str, Any]:
        """Return `errno` and `reason` if the file system refused, with `path` if that lies below the caller's."""
        if len(self._place.path.encode()) >= _LONGEST_PATH:
            return {"errno": errno.ENAMETOOLONG, "reason": os.strerror(errno.ENAMETOOLONG)}
        run = ScriptRun(self._services, self._execs, self._place, self._script, caller)
        await drafts.settle(self._place.sandbox)
        try:
            ending = await self._run(run, caller, drafts)
            result = _result(run.relay, ending)
            if result and caller.cancelled.done():
                raise Unavailable(caller.cancelled.result())
        except StockadeError as error:
            self._record(caller, run.relay.size, str(error))
            raise
        self._record(caller, run.relay.size, ": ".join(result[key] for key in ("path", "reason") if key in result))
        if result.get("errno") == errno.EROFS and self._root_could_write:
            result["reason"] += ". Use the working folder, the home or /tmp, or `profile: root` for a writable image"
        return result

    async def _run(self, run: ScriptRun, caller: Channel, drafts: Drafts) -> Ending:
        request, heed = self._request, "1" if self._heeds_mode else ""
        mode = "" if request.mode is None else f"{request.mode:o}"
        if self._action == "pack":
            return await run.run([mode])
        if not self._script.writes:
            return await run.run([str(request.offset + 1), str(request.length), heed])
        try:
            with drafts.upload(self._place, request.name, caller, run) as draft:
                return await run.run([draft, request.name, str(request.size), mode, heed])
        finally:
            await drafts.settle(self._place.sandbox)

    def _record(self, caller: Channel, size: int, problem: str) -> None:
        kind = "file.written" if self._script.writes else "file.read"
        details: dict[str, Any] = {"action": self._action, "path": self._place.path, "bytes": size}
        details |= {"error": problem} if problem else {}
        self._services.journal.record(kind, sandbox=self._place.sandbox, actor=caller.actor.name, **details)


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
