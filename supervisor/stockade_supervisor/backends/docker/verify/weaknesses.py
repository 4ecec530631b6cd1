"""Weak points of the host and the engine that a sandbox's own settings cannot close, each with its fix."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stockade_supervisor.backends.docker.engine.seen import Host, SeenNetwork

_SETTINGS = Path("/proc/sys/net/ipv4/conf")


class Weakness(NamedTuple):
    """What is weak, and what to do about it."""

    fact: str
    fix: str


def of_engine(host: Host, *, networks: bool = True, ports: bool = True) -> dict[str, Weakness]:
    """By name, those that matter to a sandbox with networks or with published ports."""
    version, found = tuple(map(int, re.findall(r"\d+", host.version)[:3])), {}
    if networks and (version < (23, 0, 11) or (24,) <= version < (25, 0, 4)):
        found["engine_dns"] = Weakness(
            "This Docker forwards DNS out of internal networks. Only the agent's dead-end resolver stops that.",
            "Upgrade to Docker 26 or later for a second barrier.",
        )
    if ports and version < (28,):
        found["engine_ports"] = Weakness(
            "This Docker lets LAN neighbours reach ports published on loopback. Only the gate turns them away.",
            "Upgrade to Docker 28 or later for a second barrier.",
        )
    if host.rootless:
        found["rootless"] = Weakness(
            "A rootless engine has no AppArmor profile, and without linger it ends with its user's last session.",
            "Run `loginctl enable-linger`, or use an engine that runs as root.",
        )
    return found


def filters_sources(interface: str, settings: Path = _SETTINGS) -> bool | None:
    """Whether the kernel drops what arrives on a bridge that has no address. None if it is not to be seen."""
    try:
        return any(int((settings / name / "rp_filter").read_text()) for name in (interface, "all"))
    except OSError:
        return None


def of_network(host: Host, network: SeenNetwork | None) -> list[str]:
    """A rootless engine's bridges are in a network namespace of its own, where broadcasts end."""
    return list(of_bridge(network.bridge)) if network and network.internal and not host.rootless else []


def of_bridge(bridge: str, settings: Path = _SETTINGS) -> Iterator[str]:
    filters = filters_sources(bridge, settings)
    if filters is None:
        yield (
            "UDP from the agent, such as broadcasts, may reach the engine's host: its bridge is not in the "
            "supervisor's network namespace. Run the supervisor in the engine's, where it can set rp_filter."
        )
    elif not filters:
        yield (
            "UDP from the agent, such as broadcasts, can reach the host: rp_filter is 0 on its bridge. "
            f"Run: sudo sysctl -w net.ipv4.conf.{bridge}.rp_filter=1 net.ipv4.conf.default.rp_filter=2"
        )
