"""Every kind of drift that a gated sandbox can suffer while the supervisor watches, caused with the Docker CLI."""

from collections.abc import Callable
from typing import NamedTuple

from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.site import docker, inspect, unique

GIB = 1 << 30


class Damage(NamedTuple):
    kind: str
    field: str
    cause: Callable
    """Takes the site and the sandbox's `ls` row."""
    expected_and_found: tuple | None = None
    restarts_agent: bool = False


def _cli(*template):
    return lambda _, row: docker(*(part.format(**row) for part in template))


def stray(site, *options, **labels):
    """Start a container with this home's label. The supervisor may remove it before Docker has answered."""
    marks = [f"--label=stockade.{key}={value}" for key, value in {"home": site.home.id, **labels}.items()]
    name = unique("stray")
    docker("run", "-d", f"--name={name}", "--network=none", *marks, *options, own_reference("agent"), check=False)
    return name


DAMAGE = {
    "memory": Damage(
        "limits", "agent.memory", _cli("update", "--memory=2g", "--memory-swap=2g", "{container}"), (GIB, 2 * GIB)
    ),
    "cpus": Damage("limits", "agent.cpus", _cli("update", "--cpus=2", "{container}"), (1, 2)),
    "cpu quota": Damage("limits", "agent.cpu_quota", _cli("update", "--cpu-quota=-1", "{container}"), (0, -1), True),
    "pids": Damage("limits", "gate.pids", _cli("update", "--pids-limit=9999", "{gate}"), (128, 9999)),
    "restart policy": Damage(
        "restart_policy", "agent.restart_policy", _cli("update", "--restart=always", "{container}"), ("no", "always")
    ),
    "extra network": Damage(
        "extra_network", "agent.networks", _cli("network", "connect", "{outer_network}", "{container}")
    ),
    "missing network": Damage(
        "missing_network", "agent.networks.{network}", _cli("network", "disconnect", "{network}", "{container}")
    ),
    "gate cut off": Damage(
        "missing_network", "gate.networks.{outer_network}", _cli("network", "disconnect", "{outer_network}", "{gate}")
    ),
    "paused agent": Damage("paused", "agent.state", _cli("pause", "{container}"), ("running", "paused")),
    "paused gate": Damage("paused", "gate.state", _cli("pause", "{gate}"), ("running", "paused")),
    "renamed agent": Damage("renamed", "agent.name", _cli("rename", "{container}", "{container}-x")),
    # Of all that the gate's user may signal, only the proxy can die: the first process is immune.
    "crashed proxy": Damage(
        "proxy", "gate.proxy", _cli("exec", "{gate}", "sh", "-c", "kill -9 -1"), ("running", "crashed")
    ),
    "killed gate": Damage("stopped", "gate.state", _cli("kill", "{gate}"), ("running", "exited"), True),
    "removed agent": Damage("removed_agent", "agent", _cli("rm", "-f", "{container}"), ("running", "missing"), True),
    "removed gate": Damage("removed_gate", "gate", _cli("rm", "-f", "{gate}"), ("running", "missing"), True),
    "look-alike": Damage("look_alike", "container", lambda site, row: stray(site, sandbox=row["name"], role="agent")),
}


def weaknesses(row):
    """How a gated sandbox with default limits departs from them, by Docker's word and not by Stockade's."""
    found = []
    for role, memory, pids, networks in (
        ("container", GIB, 256, {row["network"]}),
        ("gate", 128 << 20, 128, {row["network"], row["outer_network"]}),
    ):
        if (facts := inspect(row[role])) is None:
            found.append(f"{role} is missing")
            continue
        wanted = {"Memory": memory, "MemorySwap": memory, "NanoCpus": 10**9, "CpuQuota": 0, "PidsLimit": pids}
        wanted |= {"ReadonlyRootfs": True, "CapDrop": ["ALL"], "Status": "running", "Name": "no", "Networks": networks}
        seen = facts["HostConfig"] | facts["HostConfig"]["RestartPolicy"] | facts["State"]
        seen["Networks"] = set(facts["NetworkSettings"]["Networks"])
        found += [f"{role}.{key} is {seen[key]}" for key, value in wanted.items() if seen[key] != value]
    return found
