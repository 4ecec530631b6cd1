"""What a Python caller knows of a snapshot."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from stockade.client import routes
from stockade.client.transport import Transport

if TYPE_CHECKING:
    from stockade.client import answers


class Snapshot(NamedTuple):
    """A sandbox's files at one moment. `Sandbox.create(snapshot=name)` starts from it."""

    name: str
    sandbox: str
    created_at: datetime
    bytes: int
    profile: str
    used_by: tuple[str, ...]
    """The sandboxes that were started from it, and exist."""


def snapshot_from(row: "answers.Snapshot") -> Snapshot:
    created_at = datetime.fromisoformat(row["created_at"])
    return Snapshot(row["name"], row["sandbox"], created_at, row["bytes"], row["profile"], tuple(row["used_by"]))


async def listing(transport: Transport) -> list[Snapshot]:
    return list(map(snapshot_from, await routes.list_snapshots().over(transport)))
