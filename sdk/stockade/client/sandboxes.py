"""The steps in a sandbox's life that take more than one request. The blocking and asyncio APIs share them."""

import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stockade import errors
from stockade.client import routes
from stockade.client.transport import Transport
from stockade.host.home import Home
from stockade.options import Duration, PathName

if TYPE_CHECKING:
    from stockade.client.answers import Row
    from stockade.spec.resolve import Resolved

OWNER = "sdk"
PULUMI_OWNER = "pulumi:"
INSTANCE_LABEL = "sdk.instance"
"""A chosen name can be taken again after the TTL. This keeps a late `close` from deleting the newcomer's data."""
log = logging.getLogger("stockade")


async def create(
    transport: Transport, spec: object, keys: Mapping[str, Any], name: str | None, wait: Duration, base: PathName
) -> tuple[str, str | None]:
    """Return the sandbox's name, and the instance to give to `remove`."""
    resolved = await transport.offload("read", lambda: _resolved(spec, keys, name, Path(base)))
    for notice in resolved.notices:
        log.warning(notice)
    sent, instance = resolved.spec.model_dump(mode="json"), None
    if name is not None:
        instance = sent["labels"][INSTANCE_LABEL] = os.urandom(8).hex()
    if resolved.spec.build:
        from stockade.building.request import image_of_folder

        sent |= {"build": None, "image": await image_of_folder(transport, Path(resolved.spec.build))}

    async def undo(row: "Row") -> None:
        with contextlib.suppress(errors.StockadeError):
            await remove(transport, row["name"], instance)

    request = {"name": name, "spec": sent, "passed": resolved.passed, "secrets": resolved.secrets, "wait": wait}
    notices: list[str] = []
    if resolved.spec.workspace:
        from stockade.review.client import send_workspace

        request["upload"], notices = await send_workspace(transport, resolved.spec.workspace)
    row = await routes.create_sandbox(request).over(transport, undo=undo)
    for notice in (*notices, *row.get("notices", ())):
        log.warning(notice)
    return row["name"], instance


def _resolved(spec: object, keys: Mapping[str, Any], name: str | None, base: Path) -> "Resolved":
    from stockade.spec.resolve import resolve
    from stockade.spec.sandbox import SandboxSpec, check_name

    chosen = spec if isinstance(spec, SandboxSpec) else None
    if chosen is None or keys:
        written = {key: getattr(chosen, key) for key in chosen.model_fields_set} if chosen else spec or {}
        if not isinstance(written, Mapping):
            raise errors.InvalidInput("Expected a SandboxSpec or a mapping. Give a name as name=.")
        chosen = SandboxSpec.parse({**written, **keys})
    if name is not None:
        check_name(name)
    return resolve(chosen, base)


async def fork(transport: Transport, name: str, count: int, ttl: Duration | None) -> list[str]:
    async def undo(rows: list["Row"]) -> None:
        for row in rows:
            with contextlib.suppress(errors.StockadeError):
                await remove(transport, row["name"])

    return [row["name"] for row in await routes.fork(name, count, ttl).over(transport, undo=undo)]


async def listing(transport: Transport, labels: Mapping[str, object] | None) -> list["Row"]:
    """Those that have all these labels. A value of None stands for any."""
    if not isinstance(labels, Mapping | None):
        raise errors.InvalidInput('labels: Expected a mapping, like {"team": "a"}.')
    rows = await routes.list_sandboxes().over(transport)
    for key, value in (labels or {}).items():
        rows = [row for row in rows if key in row["labels"] and (value is None or row["labels"][key] == str(value))]
    return rows


async def start(transport: Transport, name: str) -> "Row":
    """Keys and `pass_env` are held in memory, so after a reboot the supervisor needs them again."""
    wanted = (await routes.get_sandbox(name).over(transport))["lost_values"]
    # A sandbox that needs no variable does not depend on another tool's .env.
    known = await transport.offload("read", _environment) if wanted else {}
    return await routes.start_sandbox(name, {key: known[key] for key in wanted if key in known}).over(transport)


def _environment() -> Mapping[str, str]:
    from stockade.spec.resolve import environment

    return environment(Path.cwd())


async def remove(transport: Transport, name: str, instance: str | None = None) -> None:
    """Remove an on-demand sandbox with its data, unless it is gone already."""
    with contextlib.suppress(errors.NotFound):
        if not instance or (await routes.get_sandbox(name).over(transport))["labels"].get(INSTANCE_LABEL) == instance:
            await routes.release_claim(name, OWNER).over(transport)


async def remove_any(transport: Transport, name: str, instance: str | None) -> None:
    """Like `remove`, also for one that `stockade up` has made. Its next `up` or `down` clears its stack's state."""
    with contextlib.suppress(errors.NotFound):
        owner = (await routes.get_claim(name).over(transport))["owner"]
        if owner == OWNER or instance:
            await remove(transport, name, instance)
            return
        if owner.startswith(PULUMI_OWNER) and owner != f"{PULUMI_OWNER}{own_project(transport.home)}/{name}":
            raise declared_elsewhere(name, owner)
        await routes.end_lease(name, owner).over(transport)
        await routes.release_claim(name, owner).over(transport)


def own_project(home: Home) -> str:
    """That of the stacks of `stockade up`. With the home's id, hosts that share a backend do not share stacks."""
    return f"stockade-{home.id}"


def declared_elsewhere(name: str, owner: str) -> errors.Conflict:
    return errors.Conflict(
        f"{name} belongs to the Pulumi stack {owner.removeprefix(PULUMI_OWNER)}. "
        f"Remove it there, with `pulumi up` or `pulumi destroy`; `stockade stop {name}` stops it now."
    )
