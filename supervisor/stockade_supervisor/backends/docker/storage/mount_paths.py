"""Makes sure that no link of the agent's lies on the way to a mount.

The runtime follows a mount's path once to mount it, again to make it read-only, and again for each mask in it. A link
that passes through the mount point leads elsewhere the second time, and would leave the host's folder writable.
"""

import os
import posixpath

from stockade.errors import Refused
from stockade.plan import Plan, profile
from stockade.plan.folders import is_within
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.sandboxes.placement import Placed

_USUAL_LINKS: dict[str, tuple[str, ...]] = {
    **{f"/{name}": (f"/usr/{name}", f"usr/{name}") for name in ("bin", "sbin", "lib", "lib64")},
    "/var/run": ("/run", "../run"),
}


async def check(engine: Engine, box: Placed, plan: Plan) -> None:
    """Before each start of the agent. Raises Refused."""
    of_host = [mount.target for mount in box.spec.mounts if os.path.isdir(mount.source)]
    if not of_host:
        return
    # One of these that is led astray could cover a link, or bring one.
    others = [*plan.folders, *plan.agent.tmpfs, *box.terms.agent_image.volumes]
    writable = [profile.DATA, *plan.folders] if plan.agent.read_only else [""]
    for target in (*of_host, *others):
        path, rest = "/", target.split("/")
        while rest:
            parent, path = path, posixpath.normpath(posixpath.join(path, rest.pop(0)))
            if path == parent or not is_within(parent, writable):
                continue
            text = await engine.archives.link(str(box.agent_id), path)
            if text in (usual := _USUAL_LINKS.get(path, ())):
                path, rest = "/", usual[0].split("/") + rest
            elif text is not None:
                raise Refused(
                    f"{path} is a link in {box.name}, on the way to {target}, so its mounts cannot be kept "
                    f"read-only. If the agent made it, run `stockade down {box.name}`, then `up`. "
                    "Otherwise use a path without a link."
                )
