"""Routes for a sandbox's workspace. The caller reads and writes the host's folder; the supervisor never does."""

from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from stockade.client import answers
from stockade.client.wire import Frame
from stockade.errors import Conflict, InvalidInput, Unavailable
from stockade.review.bundle import END
from stockade.spec.fields import Size
from stockade.spec.units import GIB
from stockade_supervisor.access import origins
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import actor_of, name_of
from stockade_supervisor.api.routing import WORKERS, route
from stockade_supervisor.api.validation import Asked, String, Whole
from stockade_supervisor.backends.optional import Snapshots
from stockade_supervisor.backends.process import while_wanted
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.workspaces.baselines import Baselines

_CUT_SHORT = "The workspace's transfer was cut short. Try again."


class _Comparison(Asked):
    max_bytes: Size = GIB
    ignored: bool = False


class _Applied(Asked):
    upload: String
    files: Whole = 0


class WorkspaceRoutes:
    """Files travel as the bundles of `stockade.review.bundle`, framed like a command's input and output."""

    def __init__(self, snapshots: Snapshots, baselines: Baselines, records: Records) -> None:
        self._snapshots, self._baselines, self._records = snapshots, baselines, records

    @route("POST /v1/uploads", WORKERS, answers.Uploaded)
    async def upload(self, channel: HttpChannel) -> dict[str, Any]:
        """Take a bundle on stdin, for a sandbox that is about to be made."""

        async def whole() -> AsyncIterator[bytes]:
            last = b""
            async for piece in channel.upload():
                last = (last + piece[-len(END) :])[-len(END) :]
                yield piece
            if channel.cancelled.done() or last != END:
                raise Unavailable(_CUT_SHORT)

        return {"upload": await while_wanted(self._baselines.receive(whole()), channel, _CUT_SHORT)}

    @route("DELETE /v1/uploads/{id}", WORKERS, answers.Empty)
    async def discard(self, request: web.Request) -> object:
        """Delete an upload whose request was refused. Only its sender knows its id."""
        self._baselines.drop(request.match_info["id"])
        return {}

    @route("POST /v1/sandboxes/{name}/changes", WORKERS, answers.Compared)
    async def changes(self, channel: HttpChannel, body: _Comparison) -> dict[str, Any]:
        """Send a workspace's changes as a bundle. `workspace` is null if it was copied from another caller's folder."""
        record = self._with_workspace(name_of(channel.request))
        self._records.note(record.name, Note("workspace.compared", {}, channel.actor.name))
        async with self._snapshots.compare(record, {"most": body.max_bytes, "ignored": body.ignored}) as pieces:
            await while_wanted(_pass_on(pieces, channel), channel, _CUT_SHORT)
        return {"workspace": origins.own_folder(str(record.spec.workspace), channel.actor)}

    @route("POST /v1/sandboxes/{name}/applied", WORKERS, answers.Empty)
    async def applied(self, request: web.Request, body: _Applied) -> object:
        """Count the changes in an upload as applied to the caller's folder."""
        try:
            record = self._with_workspace(name_of(request))
            self._baselines.add(record.name, body.upload, first=False)
        finally:
            self._baselines.drop(body.upload)
        details = {"workspace": record.spec.workspace, "files": body.files}
        self._records.report(record.name, Note("workspace.applied", details, actor_of(request).name))
        return {}

    def _with_workspace(self, name: str) -> Record:
        record = self._records.require(name)
        if not record.spec.workspace:
            raise InvalidInput(f"{name} has no workspace. Give one with `workspace`, or `stockade up {name} -w DIR`.")
        if record.seed:
            raise Conflict(f"{name} has not got its workspace yet. Finish its `up`, or start it.")
        if not self._baselines.of_sandbox(name).exists():
            raise Conflict(
                f"What the workspace of {name} was copied from is gone from the home, as after a restore. "
                f"`stockade cp {name}:/workspace DIR` gets the agent's files."
            )
        return record


async def _pass_on(pieces: AsyncIterator[bytes], channel: HttpChannel) -> None:
    async for piece in pieces:
        await channel.output(Frame.STDOUT, piece)
