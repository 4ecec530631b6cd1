"""Asks the supervisor for an image. The caller reads the files, so it builds only what it may read."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from stockade.building.context import BuildContext, Skip
from stockade.client.exchange import Exchange
from stockade.client.wire import Frame
from stockade.host.home import Home

log = logging.getLogger("stockade")


def build_folder(
    folder: Path,
    home: Home,
    *,
    dockerfile: Path = Path("Dockerfile"),
    args: Mapping[str, str] | None = None,
    target: str | None = None,
    skip: Skip | None = None,
) -> str:
    """The image's reference. Raises InvalidInput if the build fails, and NotFound for a missing base image."""
    context = BuildContext(folder, home, dockerfile, skip)
    path = os.path.relpath(context.dockerfile, context.folder)
    # The supervisor adds the Dockerfile to the archive: in its own place, if COPY may take it and it is no link.
    placed = context.offers(path) and not context.dockerfile.is_symlink()
    request = {
        "dockerfile": context.instructions,
        "path": path if placed else None,
        "title": os.fsencode(context.dockerfile).decode(errors="replace"),
        "context": context.digest,
        "args": args,
        "target": target,
    }
    return _build(request, context.archive(without=[path] if placed else []), home)


def build_text(dockerfile: str, title: str, home: Home) -> str:
    """Like `build_folder`, for a Dockerfile that copies nothing. Messages call it `title`."""
    return _build({"dockerfile": dockerfile, "title": title, "context": ""}, [], home)


def _build(request: dict[str, Any], archive: Iterable[bytes], home: Home) -> str:
    answered, wanted = threading.Event(), threading.Event()

    def when_wanted() -> Iterator[bytes]:
        answered.wait()
        if wanted.is_set():
            yield from archive

    exchange = Exchange("/v1/builds", request, when_wanted(), home=home)
    try:
        with contextlib.closing(iter(exchange)) as frames:
            for kind, data in frames:
                if kind is Frame.NOTICE:
                    log.warning(data.decode())
                else:
                    wanted.set()
                    answered.set()
    finally:
        answered.set()
    return str(exchange.result["image"])
