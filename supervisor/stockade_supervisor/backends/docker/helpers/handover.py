"""Readies a new container's volumes: they get the image's files, and come to belong to the agent."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade.plan import Image, Mount, profile
from stockade_supervisor.backends.docker.helpers.launcher import Helpers

SECONDS = 300
# OWNER, then the folders. The data may be large and old, so it changes hands only with the profile or the user.
_SCRIPT = """
read -r _ || exit
for folder; do
  [ "$folder" != /data ] || case $0/$(stat -c %u:%g /data) in "$0/$0") continue;; 0:*/1000:*) ;; 0:*) continue;; esac
  chown -hR "$0" "$folder" || exit
done
echo done; read -r _
"""


@contextlib.asynccontextmanager
async def handed_over(
    helpers: Helpers, gate_image: Image, image: str, owner: str, kept: Sequence[Mount], in_memory: Sequence[Mount]
) -> AsyncIterator[None]:
    """Start the container within this.

    Docker fills an empty volume from the image when it creates a container, with the image's owners. One that is
    `in_memory` loses that again unless somebody keeps it mounted, so it is filled here, while a helper does.
    """
    if not (kept or in_memory):
        yield
        return
    # Elsewhere than in the agent, where they could cover the helper's own programs.
    mounts = tuple(
        mount if mount.target == profile.DATA else dataclasses.replace(mount, target=f"/mnt/{index}")
        for index, mount in enumerate((*kept, *in_memory))
    )
    argv = ("/bin/sh", "-c", _SCRIPT, owner, *(mount.target for mount in mounts))
    planned = helpers.plan(gate_image.id, argv, mounts=mounts, user="0:0", cap_add=("CHOWN", "DAC_OVERRIDE"))
    async with helpers.attached(planned) as holder:
        if in_memory:
            async with helpers.unstarted(image, mounts=tuple(in_memory)):
                pass
        await holder.stream.write(b"\n")
        try:
            answer = await asyncio.wait_for(holder.stream.read(), SECONDS)
        except TimeoutError:
            answer = None
        if answer != (Frame.STDOUT, b"done\n"):
            why = answer[1].decode(errors="replace").strip()[:300] if answer else "no answer"
            raise Unavailable(f"The image's folders could not be handed to the agent ({why!r}). Try `profile: root`.")
        yield
