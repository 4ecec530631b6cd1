"""Tells a home from a copy of it. Both have one id, and so name the same Docker objects."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade.plan import ROLE_LABEL
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.services import Services

_KIND, _PLACE = "home", "path"
_HOLDER = "the home"
ENGINE_SECONDS = 5.0


async def take_ownership(services: Services) -> str | None:
    """Become the one supervisor that acts under this id, or return why this folder can only be read."""
    home, known = services.home, services.journal.documents(_KIND).get(_PLACE)
    # A sandbox's folder is HOME/gates/NAME.
    places = [_above(record.claim.folder, 2) for record in services.records.all()]
    places += [Path(known)] if known else await _places_of_gates(services)
    if original := _original(home, places):
        return (
            f"{home.path} is a copy of the home {original}, so it can only be read. Use that STOCKADE_HOME. To put "
            "this folder in its place, stop both supervisors and move that folder away."
        )
    if not services.reservations.take(_HOLDER, f"home {services.home_id}"):
        return (
            f"Another supervisor on this host serves a home with the id of {home.path}, so this one can only be "
            "read. Use that STOCKADE_HOME, or stop both supervisors and try again."
        )
    if known != str(home.path):
        # On a full disk the sandboxes' own folders still tell.
        with contextlib.suppress(StockadeError):
            services.journal.put(_KIND, _PLACE, str(home.path))
    return None


def mount_sources(container: SeenContainer) -> list[str]:
    return [mount[1] for mount in container.settings["mounts"] if isinstance(mount, tuple) and mount[1]]


def _original(home: Home, places: Iterable[Path]) -> Path | None:
    """Another folder that has this id, or that cannot be shown not to. A home that was moved has left none."""
    for place in dict.fromkeys(places):
        try:
            if not place.samefile(home.path) and (place / "id").read_bytes().strip() == home.id.encode():
                return place
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return place
    return None


async def _places_of_gates(services: Services) -> list[Path]:
    """For a journal that does not know where it is from. Each gate mounts HOME/gates/NAME/control."""
    containers = services.engine.containers
    with contextlib.suppress(StockadeError, TimeoutError):
        async with asyncio.timeout(ENGINE_SECONDS):
            for listed in await containers.labelled(services.labels | {ROLE_LABEL: "gate"}):
                sources = mount_sources(gate) if (gate := await containers.inspect(listed.id)) else []
                if found := [_above(source, 3) for source in sources if source.endswith("/control")]:
                    return found
    return []


def _above(path: str, levels: int) -> Path:
    return Path(os.path.realpath(os.path.join(path, *[os.pardir] * levels)))
