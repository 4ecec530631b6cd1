"""Turns a run's spec into its one container."""

from dataclasses import dataclass

from stockade.plan import profile
from stockade.plan.objects import HOME_LABEL, ROLE_LABEL, Container, Image, Mount, Network
from stockade.run_spec import RunSpec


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


def plan_run(
    spec: RunSpec, home_id: str, image: Image, place: Workplace, identity: str, inner: Network | None = None
) -> Container:
    """Everything that is fixed at creation. Name, command and the caller's environment are added later."""
    mounts = (*profile.identity_mounts(identity), *place.mounts)
    size = spec.memory // 2
    taken = [profile.WORKSPACE, *(mount.target for mount in mounts)]
    tmpfs = profile.temporary_folders(image, taken, size, place.uid, place.gid)
    if spec.workspace is None:
        tmpfs[profile.WORKSPACE] = profile.scratch(size, place.uid, place.gid)
    return Container(
        name="",
        image=image.id,
        user=f"{place.uid}:{place.gid}",
        memory=spec.memory,
        cpus=spec.cpus,
        pids=spec.pids,
        labels={HOME_LABEL: home_id, ROLE_LABEL: "run"},
        env=profile.BASE_ENV | dict(place.env) | (profile.proxy_env(inner.gate_address) if inner else {}),
        workdir=profile.WORKSPACE,
        tmpfs=tmpfs,
        mounts=mounts,
        networks={inner.name: inner.agent_address} if inner else {},
        dns=profile.DEAD_RESOLVER,
        runtime=spec.runtime,
        keeps_logs=False,
    )
