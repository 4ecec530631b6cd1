"""What `doctor` asks Docker, and what it makes of the answers."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from stockade.config import Config
from stockade.errors import NoCapacity, StockadeError
from stockade.host.engine_address import engine_url, socket_path
from stockade.host.home import offline, tool_cache
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.store import own_reference
from stockade_supervisor.backends.docker.network.subnets import choose_pair, host_routes
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.verify import weaknesses
from stockade_supervisor.backends.findings import Diagnosis, Finding, from_error

_LIMITS_FIX = (
    "Enable the memory, cpu and pids cgroup controllers: boot with `cgroup_enable=memory swapaccount=1`, or "
    "delegate them to a rootless engine's user. `docker info` warns of each that is missing."
)
_SECCOMP_FIX = "Remove `seccomp-profile` from /etc/docker/daemon.json, or use a kernel with seccomp."
_RUNSC_FIX = (
    'Install runsc, and add it to "runtimes" in /etc/docker/daemon.json with "runtimeArgs": ["--network=none"].'
)


@dataclass
class Facts:
    """`host` is None when the engine could not be asked, and `obstacle` then says why."""

    url: str = ""
    host: Host | None = None
    obstacle: Finding | None = None
    images: set[str] = field(default_factory=set)
    """Which of `base`, `agent` and `gate` it holds."""
    subnets: list[str] = field(default_factory=list)


async def diagnose(config: Config) -> Diagnosis:
    """Starts and changes nothing."""
    facts = await look()
    of_host = [quotas(), subnets(config, facts), broadcasts(facts)]
    return Diagnosis(
        facts.url, Path(facts.host.root) if facts.host else None, [*findings(facts), images(facts)], of_host
    )


async def look() -> Facts:
    try:
        url = engine_url()
        if obstacle := _closed_socket(socket_path(url)):
            return Facts(url, obstacle=obstacle)
        return await _ask(Engine(url))
    except StockadeError as error:
        return Facts(obstacle=from_error("engine", error))


def _closed_socket(path: str) -> Finding | None:
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        fix = "Install Docker 20.10 or later and start it (sudo systemctl start docker), or set DOCKER_HOST."
        return Finding("engine", "fail", f"There is no Docker socket at {path}.", fix)
    except OSError:
        pass
    if not os.access(path, os.R_OK | os.W_OK):
        fix = "Run `sudo usermod -aG docker $USER`, and log in again."
        return Finding("engine", "fail", f"You may not use {path}.", fix)
    return None


async def _ask(engine: Engine) -> Facts:
    references = {"base": base.REFERENCE} | {name: own_reference(name) for name in ("agent", "gate")}
    async with engine:
        await engine.require_supported()
        return Facts(
            engine.url,
            await engine.host(),
            images={name for name, reference in references.items() if await engine.images.inspect(reference)},
            subnets=[subnet for network in await engine.networks.labelled({}) for subnet in network.subnets],
        )


def findings(facts: Facts) -> Iterator[Finding]:
    if facts.obstacle:
        yield facts.obstacle
    if (host := facts.host) is None:
        return
    yield Finding("engine", "ok", f"Docker {host.version} at {facts.url}")
    for name, weakness in weaknesses.of_engine(host).items():
        yield Finding(name, "warn", *weakness)
    if lacks := [lack for lack in host.lacks if lack != "seccomp"]:
        yield Finding("limits", "fail", f"The engine cannot enforce {' or '.join(lacks)}.", _LIMITS_FIX)
    else:
        yield Finding("limits", "ok", f"memory, swap, CPU and PIDs, on cgroup v{host.cgroup_version}")
    if "seccomp" in host.lacks:
        yield Finding("seccomp", "fail", "The engine applies no seccomp profile.", _SECCOMP_FIX)
    else:
        yield Finding("seccomp", "ok", "the engine applies a profile")
    if "runsc" in host.runtimes:
        yield Finding("gvisor", "ok", "runsc is one of the engine's runtimes")
    else:
        yield Finding("gvisor", "warn", "Without gVisor, `run --runtime runsc` is refused.", _RUNSC_FIX)


def images(facts: Facts) -> Finding:
    if facts.host is None:
        return Finding("images", "warn", "Unknown, since Docker cannot be asked.", "Mend the engine first.")
    missing = " and ".join(sorted({"agent", "gate"} - facts.images))
    if not missing:
        return Finding("images", "ok", "the agent and gate images are built")
    has_base = "base" in facts.images or (tool_cache() / f"base-{base.VERSION}.tar").exists()
    needs = {"mmdebstrap": "mmdebstrap"} | ({"newuidmap": "uidmap"} if os.geteuid() else {})
    packages = [package for program, package in needs.items() if not shutil.which(program)]
    if offline() and not has_base and packages:
        detail = f"Not built: {missing}. Without a registry that needs {' and '.join(packages)}."
        return Finding("images", "fail", detail, f"Run: sudo apt-get install {' '.join(packages)}")
    fix = "The first use builds them. To do it now: python -m stockade_supervisor.images"
    return Finding("images", "warn", f"Not built yet: {missing}.", fix)


def quotas() -> Finding:
    if reason := quota.obstacle():
        fix = "For quotas, run the supervisor as root on a host with loop devices and e2fsprogs."
        return Finding("quota", "warn", f"`limits.disk` would be refused: {reason}.", fix)
    return Finding("quota", "ok", "`limits.disk` can be applied")


def subnets(config: Config, facts: Facts) -> Finding:
    try:
        choose_pair(config.subnets, [*host_routes(), *facts.subnets])
    except NoCapacity as error:
        return from_error("subnets", error)
    return Finding("subnets", "ok", f"{config.subnets} has room")


def broadcasts(facts: Facts) -> Finding:
    """A new bridge takes the default setting, and a supervisor that is root then sets its own."""
    if facts.host and facts.host.rootless:
        return Finding("broadcasts", "ok", "a rootless engine's bridges are in its own network namespace")
    if weaknesses.filters_sources("default") or os.access("/proc/sys/net/ipv4/conf/default/rp_filter", os.W_OK):
        return Finding("broadcasts", "ok", "rp_filter keeps agents' UDP from the host")
    detail = "With rp_filter at 0, UDP from an agent, such as broadcasts, can reach the host."
    fix = "Run `sudo sysctl -w net.ipv4.conf.default.rp_filter=2`, and keep that in /etc/sysctl.d."
    return Finding("broadcasts", "warn", detail, fix)
