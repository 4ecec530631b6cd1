"""Turns a run's spec into its one container."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stockade.plan import etc, folders, profile
from stockade.plan.environment import agent_env
from stockade.plan.objects import HOME_LABEL, ROLE_LABEL, Container, Contents, Image, Mount, Network, Volume
from stockade.plan.program import ignored_user
from stockade.spec.run import RunSpec


@dataclass(frozen=True)
class Workplace:
    """The host's side of a run: who it runs as, and the paths, already checked, that it sees."""

    uid: int = profile.AGENT_UID
    gid: int = profile.AGENT_UID
    mounts: tuple[Mount, ...] = ()
    files: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Each mounted or masked path, and what identifies its file. A container holds that, whatever the path names
    later."""
    env: tuple[tuple[str, str], ...] = ()


class RunPlan(NamedTuple):
    """A run's container, and what its caller should know of it."""

    container: Container
    notices: tuple[str, ...]


def plan_run(
    spec: RunSpec,
    home_id: str,
    image: Image,
    place: Workplace,
    store: Callable[[Mapping[str, str]], str],
    inner: Network | None = None,
) -> RunPlan:
    """Everything that is fixed at creation. Name, command and the caller's environment are added later.

    `store` takes texts by file name, and returns a folder on the host that holds them.
    """
    chosen, contents = profile.PROFILES[spec.profile], image.contents or Contents("0:0", profile.AGENT_HOME, {})
    owner, mounted = f"{place.uid}:{place.gid}", [mount.target for mount in place.mounts]
    workdir = image.workdir if spec.workspace is None and image.workdir not in ("", "/") else profile.WORKSPACE
    if chosen.owns_image:
        layout = folders.of_root(spec.memory, spec.tmp, spec.tmp.size or spec.memory // 2)
        if spec.workspace is None and workdir != image.workdir:
            # Docker would make it root's, whoever the image's user is.
            layout = dataclasses.replace(
                layout, tmpfs={**layout.tmpfs, workdir: folders.scratch(spec.memory // 2, contents.owner)}
            )
    else:
        layout = folders.of_run(spec, image, contents, owner, mounted)
    labels = {HOME_LABEL: home_id, ROLE_LABEL: "run"}
    files = etc.files(chosen, contents, place.uid, place.gid, inner)
    own = [Mount("", path, False, "volume", Volume("", options, labels)) for path, options in layout.volumes.items()]
    container = Container(
        name="",
        image=image.id,
        user=(image.user or "0") if chosen.owns_image else owner,
        memory=spec.memory,
        cpus=spec.cpus,
        pids=spec.pids,
        labels=labels,
        env=agent_env(chosen, image, contents.home, spec.cpus, inner, dict(place.env)),
        workdir=workdir,
        tmpfs=layout.tmpfs,
        mounts=(*etc.mounts(store(etc.by_name(files)), files, mounted), *place.mounts, *own),
        networks={inner.name: inner.agent_address} if inner else {},
        dns=profile.DEAD_RESOLVER,
        runtime=spec.runtime if spec.runtime == "runsc" else None,
        cap_add=chosen.capabilities,
        read_only=not chosen.owns_image,
        shm=layout.shm,
        hosts=etc.hosts(chosen, inner),
        keeps_logs=False,
    )
    return RunPlan(container, layout.notices if chosen.owns_image else ignored_user(image, contents) + layout.notices)
