"""Turns a sandbox's spec and claim into its Docker objects."""

from collections.abc import Mapping

from stockade.plan import profile
from stockade.plan.objects import Claim, Container, Image, Mount, Network, Plan, Volume
from stockade.spec import Credential, Egress, Port, SandboxSpec
from stockade_egress import contract

GATE_MEMORY = 128 << 20
GATE_CPUS = 1.0
GATE_PIDS = 128


def plan(spec: SandboxSpec, claim: Claim, gate_image: Image, agent_image: Image, passed: Mapping[str, str]) -> Plan:
    """`passed` holds the values of `spec.pass_env`."""
    nets = networks(claim)
    data = volume(spec, claim)
    sidecar = gate(claim, gate_image, spec.egress, spec.ports)
    mounts = (
        Mount(data.name, profile.DATA, read_only=False, kind="volume"),
        *profile.identity_mounts(f"{claim.folder}/identity"),
        *(Mount(mount.source, mount.target) for mount in spec.mounts),
    )
    uid = profile.AGENT_UID
    agent = Container(
        name=claim.docker_name("agent"),
        image=agent_image.id,
        user=f"{uid}:{uid}",
        # Pulumi's Docker provider counts in whole MiB.
        memory=spec.limits.memory >> 20 << 20,
        cpus=spec.limits.cpus,
        pids=spec.limits.pids,
        labels={**spec.labels, **claim.labels("agent")},
        entrypoint=agent_image.entrypoint,
        command=tuple(spec.command or agent_image.command),
        env={**profile.BASE_ENV, **spec.env, **passed, **(_gate_env(spec, nets[0]) if nets else {})},
        workdir=agent_image.workdir or profile.DATA,
        tmpfs=profile.temporary_folders(
            agent_image, (mount.target for mount in mounts), spec.tmp_size, uid, uid, executable=spec.tmp.exec
        ),
        mounts=mounts,
        networks={nets[0].name: nets[0].agent_address} if nets else {},
        dns=profile.DEAD_RESOLVER,
        pid_namespace_of=sidecar.name,
    )
    return Plan(sidecar, agent, nets, data)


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


def _gate_env(spec: SandboxSpec, inner: Network) -> dict[str, str]:
    env = profile.proxy_env(inner.gate_address)
    for credential in spec.credentials:
        origin = f"http://{inner.gate_address}:{contract.CREDENTIAL_PORT}"
        env[credential.url_env] = f"{origin}/{route_name(credential)}"
        env[credential.secret_env] = contract.PLACEHOLDER
    return env
