"""One function for each route of the supervisor. Each only describes its request, and so serves both APIs:

    routes.status().send()                  # blocks
    await routes.status().over(transport)   # in a coroutine

A route that streams gives an `Exchange`. docs/reference.md says what each route does.
"""

# The answers' types are for the type checker, and would slow the start of every command.
from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, urlencode

from stockade.client.connection import Call
from stockade.client.exchange import Exchange

if TYPE_CHECKING:
    from stockade.client import answers
    from stockade.options import Duration

Body = Mapping[str, Any]
"""The keys of one of the supervisor's models, which it validates."""
Stdin = Iterable[bytes] | None
FileAction = Literal["read", "list", "pack", "write", "unpack"]


def _path(*parts: str) -> str:
    """A name stays one part of the path, whatever it holds. An empty one would select another route."""
    return "/v1/" + "/".join(quote(part or " ", safe="") for part in parts)


def status() -> Call[answers.Status]:
    return Call("GET", _path("status"))


def stop_supervisor() -> Call[answers.Process]:
    return Call("POST", _path("stop"))


def events(query: Mapping[str, str | float]) -> Call[list[answers.Event]]:
    return Call("GET", f"{_path('events')}?{urlencode(query)}")


def history(name: str) -> Call[answers.History]:
    return Call("GET", _path("history", name))


def top() -> Call[answers.Top]:
    return Call("GET", _path("top"))


def run(request: Body, stdin: Stdin = None, whole: Iterable[str] = ()) -> Exchange[answers.Finished]:
    return Exchange(_path("runs"), request, stdin, whole=whole)


def execute(name: str, request: Body, stdin: Stdin = None, whole: Iterable[str] = ()) -> Exchange[answers.Finished]:
    return Exchange(_path("sandboxes", name, "exec"), request, stdin, whole=whole)


def cancel_command(handle: str) -> Call[answers.Found]:
    return Call("POST", _path("commands", handle, "cancel"))


def resize_command(handle: str, rows: int, columns: int) -> Call[answers.Found]:
    return Call("POST", _path("commands", handle, "resize"), {"rows": rows, "columns": columns})


def pools() -> Call[dict[str, answers.Pool]]:
    return Call("GET", _path("pools"))


def check(request: Body) -> Call[answers.Ruling]:
    return Call("POST", _path("check"), request)


def list_approvals() -> Call[list[answers.Approval]]:
    return Call("GET", _path("approvals"))


def approve(approval_id: str) -> Call[answers.Granted]:
    return Call("POST", _path("approvals", approval_id, "approve"))


def deny(approval_id: str) -> Call[answers.Decided]:
    return Call("POST", _path("approvals", approval_id, "deny"))


def list_sandboxes() -> Call[list[answers.Row]]:
    return Call("GET", _path("sandboxes"))


def create_sandbox(request: Body) -> Call[answers.Admitted]:
    return Call("POST", _path("sandboxes"), request)


def get_sandbox(name: str) -> Call[answers.Details]:
    return Call("GET", _path("sandboxes", name))


def extend_sandbox(name: str, by: Duration, reason: str | None) -> Call[answers.Row]:
    return Call("POST", _path("sandboxes", name, "extend"), {"by": by, "reason": reason})


def stop_sandbox(name: str) -> Call[answers.Row]:
    return Call("POST", _path("sandboxes", name, "stop"))


def start_sandbox(name: str, values: Mapping[str, str]) -> Call[answers.Row]:
    return Call("POST", _path("sandboxes", name, "start"), {"values": values})


def verify_sandbox(name: str) -> Call[answers.Verification]:
    return Call("POST", _path("sandboxes", name, "verify"))


def logs(name: str, *, follow: bool, tail: int | None, gate: bool) -> Exchange[answers.Empty]:
    return Exchange(_path("sandboxes", name, "logs"), {"follow": follow, "tail": tail, "gate": gate})


def transfer(name: str, action: FileAction, request: Body, data: Stdin = None) -> Exchange[answers.Transferred]:
    return Exchange(_path("sandboxes", name, "files", action), request, data)


def build(request: Body, context: Stdin) -> Exchange[answers.Built]:
    """The context is read and sent only if the supervisor lacks the image."""
    return Exchange(_path("builds"), request, context, when_asked=True)


def images(reference: str | None, *, prepare: bool) -> Call[answers.Images]:
    return Call("POST", _path("images"), {"reference": reference, "prepare": prepare})


def preflight(name: str, owner: str, spec: Body) -> Call[answers.Empty]:
    return Call("POST", _path("preflight"), {"name": name, "owner": owner, "spec": spec})


def secret_digest(secrets: Mapping[str, str]) -> Call[answers.Digest]:
    return Call("POST", _path("secret-digest"), {"secrets": secrets})


def get_claim(name: str) -> Call[answers.Held]:
    return Call("GET", _path("claims", name))


def claim(name: str, owner: str) -> Call[answers.Claim]:
    return Call("PUT", _path("claims", name), {"owner": owner})


def release_claim(name: str, owner: str) -> Call[answers.Empty]:
    return Call("DELETE", _path("claims", name), {"owner": owner})


def lease(name: str, request: Body) -> Call[answers.Admitted]:
    return Call("PUT", _path("leases", name), request)


def end_lease(name: str, owner: str) -> Call[answers.Empty]:
    return Call("DELETE", _path("leases", name), {"owner": owner})


def prepare_volumes(
    name: str, *, disk: int | None = None, spec: Body | None = None, image: Body | None = None
) -> Call[answers.Empty]:
    return Call("POST", _path("volumes"), {"name": name, "disk": disk, "spec": spec, "image": image})


def purge_volumes(name: str, image: str | None) -> Call[answers.Purged]:
    return Call("DELETE", _path("volumes", name), {"image": image})


def list_backup_volumes() -> Call[list[answers.Volume]]:
    return Call("GET", _path("backups", "volumes"))


def read_backup_volume(name: str) -> Exchange[answers.Empty]:
    return Exchange(_path("backups", "volumes"), {"name": name})
