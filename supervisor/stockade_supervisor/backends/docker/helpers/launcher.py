"""Short-lived containers that do one job for the supervisor, from the gate's image and as the agent's user."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade.plan import ROLE_LABEL, Container, Image, Mount, profile
from stockade_supervisor.backends.docker.helpers.attached import Attached, remove_transient
from stockade_supervisor.services import Services

PYTHON = ("/usr/bin/python3", "-I", "-S", "-c")
_OUTPUT_BYTES = 1 << 20


def helper(services: Services, gate_image: Image, argv: Sequence[str], **changes: Any) -> Container:
    """With no network and no mounts, unless `changes` say otherwise."""
    planned = Container(
        name=services.transient_name("helper"),
        image=gate_image.id,
        user=f"{profile.AGENT_UID}:{profile.AGENT_UID}",
        memory=128 << 20,
        cpus=1,
        pids=64,
        labels=services.labels | {ROLE_LABEL: "helper"},
        entrypoint=tuple(argv),
        keeps_logs=False,
    )
    return dataclasses.replace(planned, **changes)


@contextlib.asynccontextmanager
async def unstarted(services: Services, image: str, mounts: tuple[Mount, ...] = ()) -> AsyncIterator[str]:
    """The id of a container that never runs, through which Docker reads or copies an image's files."""
    planned = helper(services, Image(image, image), ("/never-started",), mounts=mounts)
    services.transients.add(planned.name)
    try:
        yield await services.engine.containers.create(planned)
    finally:
        await remove_transient(services, planned.name)


async def run_helper(services: Services, planned: Container, seconds: float) -> str:
    """Return what it printed on stdout. It must print something: silence counts as failure."""
    output = {Frame.STDOUT: bytearray(), Frame.STDERR: bytearray()}
    attached = await Attached.launch(services, planned)
    try:
        async with asyncio.timeout(seconds):
            while piece := await attached.stream.read():
                if len(output[piece[0]]) < _OUTPUT_BYTES:
                    output[piece[0]] += piece[1]
    except TimeoutError:
        raise Unavailable(f"A helper container did not finish within {seconds:g} s.") from None
    finally:
        attached.close()
    if not output[Frame.STDOUT]:
        last = output[Frame.STDERR].decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"A helper container failed: {last or 'it printed nothing'}")
    return output[Frame.STDOUT].decode(errors="replace")
