"""Asks the supervisor who holds a sandbox's name, and gives names back."""

from typing import Any

from stockade.client.connection import call
from stockade.errors import NotFound

PULUMI_OWNER = "pulumi:"


def stack_owner(project: str, stack: str) -> str:
    return f"{PULUMI_OWNER}{project}/{stack}"


def lookup(name: str) -> dict[str, Any] | None:
    """`owner`, `claim`, `leased` and `stand_ins`, or None if the name is free."""
    try:
        held: dict[str, Any] = call("GET", f"/v1/claims/{name}")
    except NotFound:
        return None
    return held


def end_lease(name: str, owner: str) -> None:
    call("DELETE", f"/v1/leases/{name}", {"owner": owner})


def release(name: str, owner: str) -> None:
    """Stop the sandbox and remove all of it but its data."""
    end_lease(name, owner)
    call("DELETE", f"/v1/claims/{name}", {"owner": owner})
