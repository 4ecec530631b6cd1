"""The host's room and network: addresses, ports, memory and disk."""

import os
import shutil
import socket
from pathlib import Path

import psutil

from stockade.client.answers import Status
from stockade.config import Config
from stockade.errors import NoCapacity
from stockade.host.home import Home
from stockade.spec.units import GIB, format_size
from stockade_cli.doctor.engine import Docker
from stockade_cli.doctor.finding import Finding, from_error
from stockade_supervisor.backends.docker.network.subnets import choose_pair, host_routes
from stockade_supervisor.backends.docker.verify.weaknesses import filters_sources
from stockade_supervisor.capacity import SPARE_DISK, SPARE_MEMORY
from stockade_supervisor.metrics.server import DEFAULT_ADDRESS, parse_address

_LOW_DISK = 2 * GIB


def subnets(config: Config, docker: Docker) -> Finding:
    try:
        choose_pair(config.subnets, [*host_routes(), *docker.subnets])
    except NoCapacity as error:
        return from_error("subnets", error)
    return Finding("subnets", "ok", f"{config.subnets} has room")


def broadcasts(docker: Docker) -> Finding:
    """A new bridge takes the default setting, and a supervisor that is root then sets its own."""
    if docker.host and docker.host.rootless:
        return Finding("broadcasts", "ok", "a rootless engine's bridges are in its own network namespace")
    if filters_sources("default") or os.access("/proc/sys/net/ipv4/conf/default/rp_filter", os.W_OK):
        return Finding("broadcasts", "ok", "rp_filter keeps agents' UDP from the host")
    detail = "With rp_filter at 0, UDP from an agent, such as broadcasts, can reach the host."
    fix = "Run `sudo sysctl -w net.ipv4.conf.default.rp_filter=2`, and keep that in /etc/sysctl.d."
    return Finding("broadcasts", "warn", detail, fix)


def memory() -> Finding:
    free = psutil.virtual_memory().available
    if free < SPARE_MEMORY:
        return Finding("memory", "fail", f"Only {format_size(free)} is free.", "Stop a sandbox or another program.")
    return Finding("memory", "ok", f"{format_size(free)} free")


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def disk(home: Home, docker: Docker) -> Finding:
    folders = [home.path, *([Path(docker.host.root)] if docker.host else [])]
    free, folder = min((shutil.disk_usage(nearest_existing(folder)).free, folder) for folder in folders)
    if free >= _LOW_DISK:
        return Finding("disk", "ok", f"{format_size(free)} free")
    fix = "Free some space. `docker system df` shows Docker's share, and `stockade down NAME --purge` drops data."
    return Finding(
        "disk", "fail" if free < SPARE_DISK else "warn", f"Only {format_size(free)} is free for {folder}.", fix
    )


def metrics(status: Status | Finding | None) -> Finding:
    if isinstance(status, dict) and status["metrics_url"]:
        return Finding("metrics", "ok", status["metrics_url"])
    address = os.environ.get("STOCKADE_METRICS") or DEFAULT_ADDRESS
    try:
        host, port = parse_address(address)
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, ValueError) as error:
        why = os.strerror(number) if (number := getattr(error, "errno", 0) or 0) > 0 else error
        fix = "Free that address, or set STOCKADE_METRICS to another, like 127.0.0.1:9478."
        return Finding("metrics", "warn", f"They cannot be served at {address}: {why}.", fix)
    return Finding("metrics", "ok", f"{address} is free")
