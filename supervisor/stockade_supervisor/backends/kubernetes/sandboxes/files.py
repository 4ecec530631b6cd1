"""Reaches a sandbox's claim through a helper pod, whether its agent runs or not."""

import asyncio
import contextlib
import dataclasses
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import NoCapacity, NotFound, Unavailable
from stockade.plan import Mount, Plan, profile
from stockade.plan.folders import is_within
from stockade_egress.pod.layout import BUSYBOX
from stockade_egress.pod.wire import PIECE_BYTES
from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.copying.programs import BASELINE, COPIER, SCANNER, is_full, kept_volumes
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.kubernetes import lacking
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.execs.process import Pull, Remote, spawn_chore
from stockade_supervisor.backends.kubernetes.pods.rendering import Shape
from stockade_supervisor.backends.kubernetes.pods.transient import TransientPod, TransientPods
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.backends.process import Channel, supervise
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.workspaces.baselines import Baselines

_PYTHON = ("/usr/bin/python3", "-I", "-S", "-c")


class ClaimFiles:
    """Also the `Snapshots` of a cluster, which has workspaces and no snapshots. `image` is that of the gate."""

    def __init__(
        self,
        cluster: Cluster,
        pods: TransientPods,
        volumes: Volumes,
        baselines: Baselines,
        records: Records,
        image: str,
    ) -> None:
        self._cluster, self._pods, self._volumes = cluster, pods, volumes
        self._baselines, self._records, self._image = baselines, records, image

    async def exec(self, name: str, argv: Sequence[str], channel: Channel, *, writes: bool) -> Ending:
        """As `Backend.exec_on_data`."""
        async with contextlib.AsyncExitStack() as held:
            async with self._records.lock(name):
                if record := self._records.get(name):
                    made = Placed.of(record).plan()
                    mounts, env = kept_volumes(made), {"HOME": made.agent.env["HOME"]}
                elif await self._volumes.find(name):
                    mounts, env = [Mount("data", profile.DATA, kind="volume")], {}
                else:
                    raise NotFound(
                        f"There is no sandbox named {name}, and no data of one. `stockade volumes` lists what is kept."
                    )
                mounts = [dataclasses.replace(mount, read_only=not writes) for mount in mounts]
                pod = await held.enter_async_context(await self._helper(name, mounts, env=env))
            return await supervise(await pod.start("The helper pod", argv, stdin=writes), channel, None, stdin=writes)

    async def fill(self, box: Placed) -> None:
        """Make /workspace from the sandbox's baseline."""
        async with await self._helper(box.name, _workspace(box.plan()), fills=True) as pod:
            await self._send_baseline(pod, box.name)
            order = {"unpack": (f"{BASELINE}/0", profile.WORKSPACE)}
            told = json.loads(b"".join([piece async for piece in await _run(pod, COPIER, order)]))
        if (problem := told.get("error")) and is_full(problem):
            raise NoCapacity("No capacity: the volume is full. Raise kubernetes.volume_size, or name a smaller folder.")
        if problem:
            raise Unavailable(f"The files could not be copied ({problem!r}). Try again.")

    @contextlib.asynccontextmanager
    async def compare(self, record: Record, order: Mapping[str, Any]) -> AsyncIterator[AsyncIterator[bytes]]:
        name, token = record.name, os.urandom(12).hex()
        async with contextlib.AsyncExitStack() as held:
            async with self._records.lock(name):
                mounts = [dataclasses.replace(each, read_only=True) for each in _workspace(Placed.of(record).plan())]
                pod = await held.enter_async_context(await self._helper(name, mounts))
                await self._send_baseline(pod, name)
            yield await _run(pod, SCANNER, {**order, "token": token}, TrailerFilter(token.encode()))

    async def listing(self) -> list[Snapshot]:
        return []

    def lend(self, record: Record) -> AbstractAsyncContextManager[Snapshot]:
        raise lacking.refusal("snapshot")

    async def keep(self, lent: Snapshot, name: str) -> Snapshot:
        raise lacking.refusal("snapshot")

    async def remove(self, snapshot: Snapshot) -> None:
        raise lacking.refusal("snapshot")

    async def clear_drafts(self) -> None:
        """There are none."""

    async def _helper(
        self, name: str, mounts: Sequence[Mount], *, env: Mapping[str, str] | None = None, fills: bool = False
    ) -> AbstractAsyncContextManager[TransientPod]:
        await self._volumes.require(name)
        record = self._records.get(name)
        # Most volumes can be attached to one node at a time.
        beside = self._cluster.pod(Placed.of(record).pod_name) if record else None
        node = beside.node if beside and not beside.has_ended else None
        helper = self._pods.helper(self._image, mounts=tuple(mounts), env=env or {})
        claim = self._volumes.name_of(name)
        return self._pods.running(Shape("", helper, claim=claim, node=node, prepares=fills, scratch=BASELINE))

    async def _send_baseline(self, pod: TransientPod, name: str) -> None:
        for file in sorted(self._baselines.of_sandbox(name).iterdir()):
            await _send(pod, file, f"{BASELINE}/{file.name}")


def _workspace(made: Plan) -> list[Mount]:
    return [
        mount for mount in made.agent.mounts if mount.kind == "volume" and is_within(profile.WORKSPACE, [mount.target])
    ]


async def _start(pod: TransientPod, argv: Sequence[str]) -> tuple[Remote, Pull]:
    return await spawn_chore(await pod.contact.linked(), argv, stdin=True, own=False)


async def _send(pod: TransientPod, file: Path, target: str) -> None:
    remote, pulled = await _start(pod, [BUSYBOX, "sh", "-c", 'cat >"$1"', "sh", target])
    with file.open("rb") as source:
        while (piece := await asyncio.to_thread(source.read, PIECE_BYTES)) and await remote.write(piece):
            pass
    await remote.write(b"", close=True)
    while pulled[0].ending is None:
        list(remote.pieces(pulled := await remote.pull()))
    if pulled[0].ending.trailer[:1] != ["0"]:
        raise NoCapacity("No capacity: the node's disk has no room for the workspace. Name a smaller folder.")


async def _run(
    pod: TransientPod, program: str, order: Mapping[str, Any], trailer: TrailerFilter | None = None
) -> AsyncIterator[bytes]:
    """Its stdout, up to the trailer or else to its end."""
    remote, first = await _start(pod, [*_PYTHON, program, json.dumps(order)])

    async def printed(pulled: Pull) -> AsyncIterator[bytes]:
        complaint = b""
        while True:
            for source, _, data in remote.pieces(pulled):
                if source is Frame.STDOUT:
                    yield trailer.feed(data) if trailer else data
                complaint = (complaint + data)[-4096:] if source is Frame.STDERR else complaint
            ending = pulled[0].ending
            if trailer.fields is not None if trailer else ending and ending.trailer[:1] == ["0"]:
                return
            if ending:
                last = complaint.decode(errors="replace").strip().rpartition("\n")[2] or "it said nothing"
                raise Unavailable(f"A helper pod ended before its work was done ({last!r}). Try again.")
            pulled = await remote.pull()

    return printed(first)
