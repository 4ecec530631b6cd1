"""The host's room: memory, disk, and a port for metrics."""

import os
import shutil
from pathlib import Path

import psutil

from stockade.client.answers import Status
from stockade.host.home import Home
from stockade.spec.units import GIB, format_size
from stockade_supervisor.addresses import bind
from stockade_supervisor.backends.findings import Diagnosis, Finding
from stockade_supervisor.capacity import SPARE_MEMORY
from stockade_supervisor.files import SPARE_DISK
from stockade_supervisor.metrics.server import DEFAULT_ADDRESS

_LOW_DISK = 2 * GIB


def memory() -> Finding:
    free = psutil.virtual_memory().available
    if free < SPARE_MEMORY:
        return Finding("memory", "fail", f"Only {format_size(free)} is free.", "Stop a sandbox or another program.")
    return Finding("memory", "ok", f"{format_size(free)} free")


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def disk(home: Home, engine: Diagnosis) -> Finding:
    folders = [home.path, *filter(None, [engine.folder])]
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
        bind(address)[0].close()
    except ValueError as why:
        fix = "Free that address, or set STOCKADE_METRICS to another, like 127.0.0.1:9479."
        return Finding("metrics", "warn", f"They cannot be served at {address}: {why}.", fix)
    return Finding("metrics", "ok", f"{address} is free")
