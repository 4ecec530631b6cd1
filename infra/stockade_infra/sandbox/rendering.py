"""Renders a plan's objects as the arguments of pulumi_docker resources."""

from collections.abc import Mapping
from typing import Any

from stockade.plan import Container, Mount, Network, Volume, profile
from stockade.spec.units import MIB

Arguments = dict[str, Any]

# Pulumi must not compare these, or each update would replace the object. The engine adds the defaults of its
# daemon.json to options, logOpts and ulimits, and the provider reads some `cpus` back wrongly: 0.05 as 0.1.
# securityOpts has two spellings. The supervisor holds objects to their plan, and sets a changed CPU limit in place.
NETWORK_UNCOMPARED = ("options",)
CONTAINER_UNCOMPARED = ("cpus", "logOpts", "securityOpts", "ulimits")


def network_arguments(network: Network) -> Arguments:
    return {
        "name": network.name,
        "driver": "bridge",
        "internal": network.internal,
        "ipv6": False,
        "options": {**profile.NETWORK_OPTIONS, **network.options},
        "ipam_configs": [{"subnet": network.subnet, "gateway": network.gateway}],
        "labels": _labels(network.labels),
    }


def volume_arguments(volume: Volume) -> Arguments:
    return {
        "name": volume.name,
        "driver": "local",
        "driver_opts": dict(volume.options),
        "labels": _labels(volume.labels),
    }


def container_arguments(container: Container) -> Arguments:
    """Without the PID limit, which the provider lacks: the supervisor sets it before the first start."""
    return {
        "name": container.name,
        "image": container.image,
        "hostname": container.hostname,
        "user": container.user,
        "entrypoints": list(container.entrypoint),
        "command": list(container.command),
        "envs": [f"{name}={value}" for name, value in container.env.items()],
        "working_dir": container.workdir,
        "labels": _labels(container.labels),
        "memory": container.memory // MIB,
        "memory_swap": container.memory // MIB,
        # The provider refuses what is finer than Docker's billionths.
        "cpus": str(round(container.cpus, 9)),
        "tmpfs": dict(container.tmpfs),
        "mounts": [_mount(mount) for mount in container.mounts],
        "network_mode": container.network_mode,
        "networks_advanced": [
            {"name": network, "ipv4_address": address} for network, address in container.networks.items()
        ],
        "dns": list(container.dns),
        "ports": [
            {"internal": inside, "external": outside, "ip": profile.PUBLISH_ADDRESS, "protocol": "tcp"}
            for inside, outside in container.ports.items()
        ],
        "init": container.init,
        "read_only": container.read_only,
        "capabilities": _capabilities(container.cap_add),
        "shm_size": container.shm and container.shm // MIB,
        "hosts": [{"host": name, "ip": address} for name, address in container.hosts.items()] or None,
        "stdin_open": container.open_stdin or None,
    }


def hardening() -> Arguments:
    """What every container gets. Only the supervisor starts one, after it has checked it."""
    return {
        "start": False,
        "must_run": False,
        "restart": "no",
        "security_opts": list(profile.SECURITY_OPTIONS),
        "ulimits": [{"name": "nofile", "soft": profile.OPEN_FILES, "hard": profile.OPEN_FILES}],
        "ipc_mode": profile.IPC_MODE,
        "cgroupns_mode": profile.CGROUPNS_MODE,
        "sysctls": profile.sysctls(),
        "dns_searches": list(profile.DNS_SEARCH),
        "log_driver": profile.LOG_DRIVER,
        "log_opts": dict(profile.LOG_OPTIONS),
    }


def _capabilities(added: tuple[str, ...]) -> Arguments:
    """Named as the provider reads them back, or each refresh would replace the container."""
    return {"drops": list(profile.CAP_DROP)} | ({"adds": [f"CAP_{name}" for name in added]} if added else {})


def _labels(labels: Mapping[str, str]) -> list[Arguments]:
    return [{"label": name, "value": value} for name, value in labels.items()]


def _mount(mount: Mount) -> Arguments:
    # No `volume_options`, and so no no-copy: the provider refuses all of them before Docker 26.
    return {"type": mount.kind, "source": mount.source, "target": mount.target, "read_only": mount.read_only}
