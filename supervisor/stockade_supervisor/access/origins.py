"""Marks a workspace with the caller on whose machine its folder is.

A remote caller chooses that path. Unmarked, it would be where an operator's `apply` writes on the supervisor's host.
The mark goes into forks and snapshots with the path.
"""

from stockade_supervisor.actors import Actor


def marked(folder: str, actor: Actor) -> str:
    return f"{actor.tenant}:{folder}" if actor.tenant else folder


def own_folder(workspace: str, actor: Actor) -> str | None:
    """The path, if it is one of this caller's. Those of the socket's callers are absolute."""
    if not actor.tenant:
        return workspace if workspace.startswith("/") else None
    mark, _, folder = workspace.partition(":")
    return folder if mark == actor.tenant else None
