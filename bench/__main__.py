"""Runs the benchmarks and prints them as tables: `python -m bench [GROUP...]`."""

import importlib
import os
import platform
import sys

import psutil

from bench.report import table
from tests.support.site import docker

GROUPS = (
    "commands",
    "native",
    "soak",
    "spares",
    "up",
    "lasting",
    "remote",
    "tunnels",
    "scale",
    "journal",
    "faults",
    "burst",
    "kubernetes",
    "chaos",
)


def main(groups):
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"No such group: {', '.join(unknown)}. There are: {', '.join(GROUPS)}.")
    engine = docker("info", "--format=Docker {{.ServerVersion}}, {{.Driver}}, cgroup v{{.CgroupVersion}}")
    memory = psutil.virtual_memory().total >> 30
    print(f"{os.cpu_count()} cores, {memory} GiB, {engine}, Python {platform.python_version()}")
    for group in groups:
        print(f"\n## {group} (load {os.getloadavg()[0]:.1f} at the start)\n", flush=True)
        if group == "chaos":
            print(importlib.import_module("bench.faults").chaos(), flush=True)
        else:
            print(table(importlib.import_module(f"bench.{group}").measure()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
