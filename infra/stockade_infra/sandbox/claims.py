"""Asks the supervisor who holds a sandbox's name, and gives names back."""

from stockade.client import answers, routes
from stockade.client.sandboxes import PULUMI_OWNER
from stockade.errors import NotFound


def stack_owner(project: str, stack: str) -> str:
    return f"{PULUMI_OWNER}{project}/{stack}"


def lookup(name: str) -> answers.Held | None:
    """None if the name is free."""
    try:
        return routes.get_claim(name).send()
    except NotFound:
        return None


def release(name: str, owner: str) -> None:
    """Stop the sandbox and remove all of it but its data."""
    routes.end_lease(name, owner).send()
    routes.release_claim(name, owner).send()
