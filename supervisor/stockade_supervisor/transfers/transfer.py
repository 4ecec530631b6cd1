"""Takes one transfer from request to result: beside the agent if that can be done, or else on its volumes."""

import asyncio
import errno
import os
import posixpath
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import Field

from stockade.errors import Conflict, InvalidInput, StockadeError, Unavailable
from stockade.fields import Filled, Text, User
from stockade.model import Model
from stockade.outcomes import Outcome
from stockade.plan.folders import is_within
from stockade.run_spec import ExecSpec
from stockade_supervisor.commands.ending import Ending, cancelled
from stockade_supervisor.commands.execs import Execs, check_user
from stockade_supervisor.commands.process import Cancelled, Channel
from stockade_supervisor.commands.progress import Progress, new_id
from stockade_supervisor.services import Services
from stockade_supervisor.tasks import cancel
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.scripts import FORBIDDEN, SCRIPTS
from stockade_supervisor.transfers.volume import kept_volumes, run_on_volume

_NO_TOOLS = (126, 127)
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


class Transfer:
    def __init__(self, services: Services, execs: Execs, sandbox: str, action: str, request: Request) -> None:
        record = services.records.require(sandbox)
        if not record.admitted:
            raise Conflict(f"{sandbox} has no containers yet. Finish its `up`.")
        if "/" in request.name:
            raise InvalidInput("name: Expected a name without a slash.")
        self._services, self._execs, self._sandbox, self._action = services, execs, sandbox, action
        self._script, self._user = SCRIPTS[action], request.user
        check_user(record, request.user)
        agent, from_home = record.plan().agent, request.path == "~" or request.path.startswith("~/")
        self._path = request.path if from_home else posixpath.join(agent.workdir, request.path)
        self._in_volume = agent.env.get("HOME", "~") + self._path[1:] if from_home else self._path
        if self._script.writes:
            mode = "" if request.mode is None else f"{request.mode:o}"
            details = [f".stockade-{new_id()}", request.name, str(request.size), mode]
        else:
            details = [str(request.offset + 1), str(request.length)]
        heeds_mode = record.spec.profile == "root" and not (request.user or request.name)
        self._argv = ("/bin/sh", "-c", self._script.text, "sh", self._path, *details, "1" if heeds_mode else "")
        self._size = 0
        mounted = [mount.target for mount in record.spec.mounts]
        self._root_could_write = agent.read_only and not is_within(posixpath.normpath(self._in_volume), mounted)

    async def carry_out(self, caller: Channel) -> dict[str, Any]:
        """Return `errno` and `reason` if the file system refused, and otherwise nothing."""
        if len(self._path.encode()) >= _LONGEST_PATH:
            return {"errno": errno.ENAMETOOLONG, "reason": os.strerror(errno.ENAMETOOLONG)}
        try:
            result = await self._by_either_route(caller)
        except StockadeError as error:
            self._record(caller, str(error))
            raise
        self._record(caller, result.get("reason"))
        if result.get("errno") == errno.EROFS and self._root_could_write:
            result["reason"] += ". Use the working folder, the home or /tmp, or `profile: root` for a writable image"
        return result

    async def _by_either_route(self, caller: Channel) -> dict[str, Any]:
        spec = ExecSpec(argv=self._argv, stdin=self._script.writes, user=self._user)
        try:
            relay, ending = await self._attempt(
                caller, lambda channel: self._execs.execute(self._sandbox, spec, channel, Progress())
            )
            if relay.began or ending.exit_code not in _NO_TOOLS:
                return _result(relay, ending)
            why = f"The image of {self._sandbox} lacks a shell or its usual tools."
        except Conflict as error:
            why = str(error)
        record = self._services.records.require(self._sandbox)
        reachable = [mount.target for mount in kept_volumes(record)]
        if self._user and record.spec.profile == "root":
            raise Conflict(why)
        if not is_within(posixpath.normpath(self._in_volume), reachable):
            raise Conflict(f"Only files under {' or '.join(reachable)} can be reached. {why}")
        relay, ending = await self._attempt(
            caller,
            lambda channel: run_on_volume(self._services, self._sandbox, self._argv, channel, self._script.writes),
        )
        return _result(relay, ending)

    async def _attempt(self, caller: Channel, route: Callable[[Channel], Awaitable[Ending]]) -> tuple[Relay, Ending]:
        relay = Relay(caller, self._script)
        watching = asyncio.create_task(relay.watch(), name="watch a transfer")
        try:
            return relay, await route(relay)
        except Cancelled as reason:
            return relay, cancelled(str(reason))
        finally:
            self._size = relay.size
            await cancel(watching)

    def _record(self, caller: Channel, problem: str | None) -> None:
        kind = "file.written" if self._script.writes else "file.read"
        details: dict[str, Any] = {"action": self._action, "path": self._path, "bytes": self._size}
        details |= {"error": problem} if problem else {}
        self._services.journal.record(kind, sandbox=self._sandbox, actor=caller.actor.name, **details)


def _result(relay: Relay, ending: Ending) -> dict[str, Any]:
    if ending.outcome is not Outcome.EXITED:
        raise Unavailable(ending.reason)
    lines = relay.complaint.decode(errors="replace").splitlines()
    faults = [line for line in lines if not line.endswith(_HARMLESS)]
    if relay.began and (ending.exit_code == 0 or (ending.exit_code == 1 and lines and not faults)):
        return {}
    for line in faults:
        if code := _ERRORS.get(words := line.rpartition(": ")[2]):
            # Only tar's line says more than the caller knows: which file of the folder it was.
            return {"errno": code, "reason": _shown(line.removeprefix("tar: ")) if line.startswith("tar: ") else words}
    reason = faults[-1].removeprefix(": ") if faults else f"The transfer ended with code {ending.exit_code}"
    return {"errno": errno.EIO, "reason": _shown(reason)}


def _shown(text: str) -> str:
    """The agent can choose these words."""
    return "".join(char if char.isprintable() else "?" for char in text[-300:])
