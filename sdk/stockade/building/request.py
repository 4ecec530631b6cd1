"""Asks the supervisor for an image. The caller reads the files, so it builds only what it may read."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stockade.building.context import BuildContext, Skip
from stockade.client import routes
from stockade.client.inputs import Local
from stockade.client.transport import Transport, finish
from stockade.client.wire import Frame
from stockade.host.home import Home

log = logging.getLogger("stockade")


def build_folder(folder: Path, home: Home, **options: Any) -> str:
    """`image_of_folder`, for a caller that blocks."""
    return finish(image_of_folder(Transport(home), folder, **options))


async def image_of_folder(
    transport: Transport,
    folder: Path,
    *,
    dockerfile: Path = Path("Dockerfile"),
    args: Mapping[str, str] | None = None,
    target: str | None = None,
    skip: Skip | None = None,
) -> str:
    """The image's reference. Raises InvalidInput if the build fails, and NotFound for a missing base image."""
    context = await transport.offload("hash", lambda: BuildContext(folder, transport.home, dockerfile, skip))
    path = Path(os.path.relpath(context.dockerfile, context.folder)).as_posix()
    # The supervisor adds the Dockerfile to the archive: in its own place, if COPY may take it and it is no link.
    placed = context.offers(path) and not context.dockerfile.is_symlink()
    request = {
        "dockerfile": context.instructions.encode(errors="surrogateescape").decode(errors="replace"),
        "path": path if placed else None,
        "title": os.fsencode(context.dockerfile).decode(errors="replace"),
        "context": context.digest,
        "args": args,
        "target": target,
    }
    return await _build(transport, request, context.archive(without=[path] if placed else []))


async def image_of_text(transport: Transport, dockerfile: str, title: str) -> str:
    """Like `image_of_folder`, for a Dockerfile that copies nothing. Messages call it `title`."""
    return await _build(transport, {"dockerfile": dockerfile, "title": title, "context": ""}, [])


async def _build(transport: Transport, request: routes.Body, archive: Iterable[bytes]) -> str:
    async with routes.build(request, Local(archive, on_disk=True)).over(transport) as exchange:
        async for kind, data in exchange:
            if kind is Frame.NOTICE:
                log.warning(data.decode())
    return exchange.result["image"]
