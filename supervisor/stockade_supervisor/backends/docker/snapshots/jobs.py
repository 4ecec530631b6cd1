"""Starts the copier and the scanner, each as root in a helper that has only the volumes that it works on."""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import NoCapacity, Unavailable
from stockade.plan import Mount
from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.copying.programs import COPIER, SCANNER, is_full
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.backends.docker.helpers.launcher import PYTHON, Helpers
from stockade_supervisor.backends.docker.images.store import ImageStore

SECONDS = 3600
_KEEPS_OWNERS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID")


class FileJobs:
    """Enter either context under the lock of whoever owns the volumes. Each raises Lost for one that is gone."""

    def __init__(self, engine: Engine, helpers: Helpers, images: ImageStore) -> None:
        self._engine, self._helpers, self._images = engine, helpers, images

    def copier(self, mounts: Sequence[Mount], **order: Any) -> contextlib.AbstractAsyncContextManager[Attached]:
        """`outcome` waits for it."""
        return self._started(COPIER, order, mounts, _KEEPS_OWNERS)

    @contextlib.asynccontextmanager
    async def scanner(self, mounts: Sequence[Mount], order: Mapping[str, Any]) -> AsyncIterator[AsyncIterator[bytes]]:
        token = os.urandom(12).hex()
        async with self._started(SCANNER, {**order, "token": token}, mounts, ("DAC_OVERRIDE",)) as helper:
            yield _printed(helper, TrailerFilter(token.encode()))

    @contextlib.asynccontextmanager
    async def _started(
        self, program: str, order: Mapping[str, Any], mounts: Sequence[Mount], capabilities: tuple[str, ...]
    ) -> AsyncIterator[Attached]:
        for mount in mounts:
            # Docker would make an empty one.
            if mount.kind == "volume" and not await self._engine.volumes.inspect(mount.source):
                raise Lost(f"The volume {mount.source} is gone, and its files with it. Start from another snapshot.")
        host, argv = await self._engine.host(), (*PYTHON, program, json.dumps(order))
        # The memory is for the page cache, which a small limit would keep waiting for the disk.
        limits = {"memory": max(host.memory // 2 >> 20, 128) << 20, "cpus": min(host.cpus, 2)}
        image = (await self._images.gate()).id
        planned = self._helpers.plan(image, argv, mounts=tuple(mounts), user="0:0", cap_add=capabilities, **limits)
        async with self._helpers.attached(planned) as helper:
            yield helper


async def outcome(helper: Attached, remedy: str) -> int:
    """What a copier has measured. Raises NoCapacity, with the remedy, for a full disk."""
    printed = {Frame.STDOUT: b"", Frame.STDERR: b""}
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(SECONDS):
            while not printed[Frame.STDOUT].endswith(b"\n") and (piece := await helper.stream.read()):
                printed[piece[0]] = (printed[piece[0]] + piece[1])[-4096:]
    if not printed[Frame.STDOUT].endswith(b"\n"):
        raise _silence(printed[Frame.STDERR])
    told = json.loads(printed[Frame.STDOUT])
    if (problem := told.get("error")) is None:
        return int(told["bytes"])
    if is_full(problem):
        raise NoCapacity(f"No capacity: the disk is full, and the files were not copied. {remedy}")
    raise Unavailable(f"The files could not be copied ({problem!r}). Try again.")


async def _printed(helper: Attached, trailer: TrailerFilter) -> AsyncIterator[bytes]:
    complaint = b""
    while trailer.fields is None:
        if (piece := await helper.stream.read()) is None:
            raise _silence(complaint)
        if piece[0] is Frame.STDOUT:
            yield trailer.feed(piece[1])
        else:
            complaint = (complaint + piece[1])[-4096:]


def _silence(complaint: bytes) -> Unavailable:
    last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
    return Unavailable(f"A helper container ended before its work was done ({last or 'it said nothing'!r}). Try again.")


def sources(folders: Mapping[str, str]) -> tuple[list[Mount], dict[str, str]]:
    """For a snapshot's `folders`, each of which is VOLUME or VOLUME/FOLDER: the mounts, and its place in them."""
    volumes = sorted({where.partition("/")[0] for where in folders.values()})
    mounts = [Mount(volume, f"/from/{volume}", kind="volume") for volume in volumes]
    return mounts, {path: f"/from/{where}" for path, where in folders.items()}
