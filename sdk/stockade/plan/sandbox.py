"""Turns a sandbox's spec and claim into its Docker objects."""

import dataclasses
import hashlib
from collections.abc import Mapping

from stockade.plan import etc, first_release, folders, profile
from stockade.plan.environment import agent_env
from stockade.plan.objects import Claim, Container, Contents, Image, Mount, Network, Plan, Volume
from stockade.plan.program import first_user, ignored_user, program
from stockade.spec.sandbox import Credential, Egress, Port, SandboxSpec
from stockade_egress import contract
from stockade_egress.layout import GATE_NAME, TIMER_ONLY

GATE_MEMORY = 128 << 20
GATE_CPUS = 1.0
GATE_PIDS = 128
GUARD_CAPABILITY = "LEASE"
"""Harmless, and in no profile. The kernel lets nobody trace or renice a process that holds more than they do."""
FOLDER_ROLE = "folder"


def plan(spec: SandboxSpec, claim: Claim, gate_image: Image, agent_image: Image, passed: Mapping[str, str]) -> Plan:
    """`passed` holds the values of `spec.pass_env`. Raises InvalidInput for an image that has nothing to run."""
    nets, data = networks(claim), volume(spec, claim)
    sidecar = gate(claim, gate_image, spec.egress, spec.ports)
    common = Container(
        name=claim.docker_name("agent"),
        image=agent_image.id,
        user=f"{profile.AGENT_UID}:{profile.AGENT_UID}",
        # Pulumi's Docker provider counts in whole MiB.
        memory=spec.limits.memory >> 20 << 20,
        cpus=spec.limits.cpus,
        pids=spec.limits.pids,
        labels={**spec.labels, **claim.labels("agent")},
        env={**spec.env, **passed},
        workdir=working_folder(spec, agent_image),
        mounts=(
            Mount(data.name, profile.DATA, read_only=False, kind="volume"),
            *(Mount(mount.source, mount.target) for mount in spec.mounts),
        ),
        networks={nets[0].name: nets[0].agent_address} if nets else {},
        dns=profile.DEAD_RESOLVER,
        pid_namespace_of=sidecar.name,
    )
    if agent_image.contents is None:
        address = nets[0].gate_address if nets else None
        return Plan(sidecar, first_release.agent(common, spec, claim, agent_image, address), nets, data)
    made = _fitted(Plan(sidecar, common, nets, data), spec, claim, agent_image, agent_image.contents)
    if not has_timer(spec):
        return made
    keeper = timer(claim, gate_image)
    return dataclasses.replace(made, timer=keeper, agent=dataclasses.replace(made.agent, pid_namespace_of=keeper.name))


def _fitted(made: Plan, spec: SandboxSpec, claim: Claim, image: Image, contents: Contents) -> Plan:
    """Add what depends on the profile and on the image."""
    chosen, common, inner = profile.PROFILES[spec.profile], made.agent, next(iter(made.networks), None)
    if chosen.owns_image:
        layout, notices = folders.of_root(spec.limits.memory, spec.tmp, spec.tmp_size), tuple[str, ...]()
    else:
        layout, notices = folders.of_sandbox(spec, image, contents), ignored_user(image, contents)
    volumes = {path: _folder_volume(claim, image, path, options) for path, options in layout.volumes.items()}
    if spec.workspace:
        # Not named for the image: the agent's work must outlast a rebuild.
        volumes[profile.WORKSPACE] = Volume(
            claim.docker_name(f"{FOLDER_ROLE}.workspace"), {}, claim.labels(FOLDER_ROLE)
        )
    files = etc.files(chosen, contents, profile.AGENT_UID, profile.AGENT_UID, inner)
    given = {mount.target for mount in common.mounts}
    runs = program(spec, image, contents)
    agent = dataclasses.replace(
        common,
        **runs._asdict(),
        user=first_user(runs, image, contents) if chosen.owns_image else common.user,
        cap_add=chosen.capabilities,
        read_only=not chosen.owns_image,
        env=agent_env(chosen, image, contents.home, common.cpus, inner, common.env) | _route_env(spec),
        tmpfs={path: options for path, options in layout.tmpfs.items() if path not in given},
        shm=layout.shm,
        hosts=etc.hosts(chosen, inner),
        mounts=(
            *common.mounts,
            *(Mount(each.name, path, read_only=False, kind="volume") for path, each in volumes.items()),
            *etc.mounts(f"{claim.folder}/identity", files, given),
        ),
    )
    return dataclasses.replace(
        made, agent=agent, folders=volumes, files=etc.by_name(files), notices=(*notices, *layout.notices)
    )


def _folder_volume(claim: Claim, image: Image, path: str, options: Mapping[str, str]) -> Volume:
    """Named for its image, so that another image starts from its own files."""
    digest = hashlib.sha256(repr((image.id, path, sorted(options.items()))).encode()).hexdigest()[:12]
    return Volume(claim.docker_name(f"{FOLDER_ROLE}.{digest}"), options, claim.labels(FOLDER_ROLE))


def working_folder(spec: SandboxSpec, image: Image) -> str:
    """Where the agent and its commands start."""
    return profile.WORKSPACE if spec.workspace else image.workdir or profile.DATA


def what_stays(spec: SandboxSpec) -> str:
    """A sentence, for when the agent starts from its image's files again."""
    return "Only /data and /workspace are as they were." if spec.workspace else "Only /data is as it was."


def has_timer(spec: SandboxSpec) -> bool:
    """An agent that can take any UID must not see the process that holds its keys and keeps its record."""
    return profile.PROFILES[spec.profile].owns_image


def timer(claim: Claim, image: Image) -> Container:
    """The gate's first process alone: no proxy, key, record or network."""
    return Container(
        name=claim.docker_name("timer"),
        image=image.id,
        user=f"0:{contract.GATE_UID}",
        memory=GATE_MEMORY,
        cpus=GATE_CPUS,
        pids=GATE_PIDS,
        labels=claim.labels("timer"),
        hostname="timer",
        entrypoint=image.entrypoint,
        command=(TIMER_ONLY,),
        mounts=(Mount(f"{claim.folder}/control", str(contract.CONTROL_DIR)),),
        cap_add=(GUARD_CAPABILITY, "SETUID"),
    )


def networks(claim: Claim) -> tuple[Network, ...]:
    if claim.inner_subnet is None or claim.outer_subnet is None:
        return ()
    # An internal network alone still lets the agent reach the host's services at the gateway address.
    no_host_address = {"com.docker.network.bridge.inhibit_ipv4": "true"}
    return (
        Network(claim.docker_name("inner"), claim.inner_subnet, True, no_host_address, claim.labels("inner")),
        Network(claim.docker_name("outer"), claim.outer_subnet, False, {}, claim.labels("outer")),
    )


def volume(spec: SandboxSpec, claim: Claim) -> Volume:
    quota = {"type": "ext4", "device": claim.quota_device, "o": "nosuid,nodev"} if spec.limits.disk else {}
    return Volume(claim.docker_name("data"), quota, claim.labels("data"))


def gate(claim: Claim, image: Image, egress: Egress, ports: tuple[Port, ...] = ()) -> Container:
    return Container(
        name=claim.docker_name("gate"),
        image=image.id,
        user=f"{contract.GATE_UID}:{contract.GATE_UID}",
        memory=GATE_MEMORY,
        cpus=GATE_CPUS,
        pids=GATE_PIDS,
        labels=claim.labels("gate"),
        hostname="gate",
        entrypoint=image.entrypoint,
        command=image.command,
        workdir=image.workdir or "/",
        mounts=(
            Mount(f"{claim.folder}/control", str(contract.CONTROL_DIR)),
            Mount(claim.secrets_folder, str(contract.SECRETS_DIR)),
            Mount(f"{claim.folder}/spool", str(contract.SPOOL_DIR), read_only=False),
        ),
        # The outer network comes first: ports are published from the network that the container starts in.
        networks={network.name: network.gate_address for network in reversed(networks(claim))},
        ports={relay_port(index): port.host for index, port in enumerate(ports)},
        dns=tuple(egress.resolvers),
    )


def relay_port(index: int) -> int:
    """Where the gate listens for a spec's nth published port."""
    return contract.RELAY_BASE_PORT + index


def route_name(credential: Credential) -> str:
    return credential.url_env.lower()


def _route_env(spec: SandboxSpec) -> dict[str, str]:
    """By name and not by address, so that a URL that the agent has stored stays good in a later sandbox."""
    env = {}
    for credential in spec.credentials:
        env[credential.url_env] = f"http://{GATE_NAME}:{contract.CREDENTIAL_PORT}/{route_name(credential)}"
        env[credential.secret_env] = contract.PLACEHOLDER
    return env
