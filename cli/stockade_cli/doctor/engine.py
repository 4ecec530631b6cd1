"""What `doctor` asks Docker, and what it makes of the answers."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from stockade.errors import StockadeError
from stockade.host.engine_address import engine_url, socket_path
from stockade_cli.doctor.finding import Finding, from_error
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.store import own_reference
from stockade_supervisor.backends.docker.verify import weaknesses

_LIMITS_FIX = (
    "Enable the memory, cpu and pids cgroup controllers: boot with `cgroup_enable=memory swapaccount=1`, or "
    "delegate them to a rootless engine's user. `docker info` warns of each that is missing."
)
_SECCOMP_FIX = "Remove `seccomp-profile` from /etc/docker/daemon.json, or use a kernel with seccomp."
_RUNSC_FIX = (
    'Install runsc, and add it to "runtimes" in /etc/docker/daemon.json with "runtimeArgs": ["--network=none"].'
)


@dataclass
class Docker:
    """`host` is None when the engine could not be asked, and `obstacle` then says why."""

    url: str = ""
    host: Host | None = None
    obstacle: Finding | None = None
    images: set[str] = field(default_factory=set)
    """Which of `base`, `agent` and `gate` it holds."""
    subnets: list[str] = field(default_factory=list)


async def look() -> Docker:
    try:
        url = engine_url()
        if obstacle := _closed_socket(socket_path(url)):
            return Docker(url, obstacle=obstacle)
        return await _ask(Engine(url))
    except StockadeError as error:
        return Docker(obstacle=from_error("engine", error))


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


async def _ask(engine: Engine) -> Docker:
    references = {"base": base.REFERENCE} | {name: own_reference(name) for name in ("agent", "gate")}
    try:
        await engine.require_supported()
        return Docker(
            engine.url,
            await engine.host(),
            images={name for name, reference in references.items() if await engine.images.inspect(reference)},
            subnets=[subnet for network in await engine.networks.labelled({}) for subnet in network.subnets],
        )
    finally:
        await engine.close()


def findings(docker: Docker) -> Iterator[Finding]:
    if docker.obstacle:
        yield docker.obstacle
    if (host := docker.host) is None:
        return
    yield Finding("engine", "ok", f"Docker {host.version} at {docker.url}")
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
