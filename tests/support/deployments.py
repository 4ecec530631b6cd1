"""What tests of `stockade up` and of plain Pulumi share."""

import functools
import json
import os
import subprocess
from pathlib import Path

from tests.support import fork_server
from tests.support.site import STOCKADE, docker, eventually, image_tags, inspect

CHECKOUT = Path(__file__).parents[2]


def up(site, name, *arguments, **options):
    return json.loads(site.cli("up", name, "--json", *arguments, check=True, **options).stdout)


def life(row):
    """Changes when the agent is replaced or restarted, or its deadline moves."""
    agent = inspect(row["container"])
    return agent["Id"], agent["State"]["StartedAt"], row["expires_at"]


def leftovers(site, **labels):
    return site.objects("container", **labels) + site.objects("network", **labels)


def remove_built_images(site):
    if images := image_tags(f"stockade/build:{site.home.id}-*"):
        docker("rmi", "-f", *images, check=False)


def cause_repair(site, name, part):
    """Remove the `agent`, the `gate` or the `network`, and wait until the supervisor has made up for it."""
    row = site.row(name)
    if part == "network":
        supervisor = site.supervisor()
        # Otherwise it would connect the containers again before the network is free to be removed.
        supervisor.suspend()
        try:
            for container in (row["container"], row["gate"]):
                docker("network", "disconnect", "-f", row["network"], container)
            docker("network", "rm", row["network"])
        finally:
            supervisor.resume()
    else:
        docker("rm", "-f", row["container" if part == "agent" else "gate"])

    def mended():
        agent = inspect(site.row(name)["container"])
        stands_in = part in site.call("GET", f"claims/{name}")["stand_ins"]
        return stands_in and agent and agent["State"]["Running"] and agent["NetworkSettings"]["Networks"]

    eventually(mended)


def pulumi(folder, *arguments, check=True, **env):
    """Run Pulumi as a user would, in a shell that `stockade env` has prepared."""
    shell = _prepared_shell(folder, frozenset((os.environ | env).items())) | fork_server.for_pulumi()
    command = ["pulumi", "--non-interactive", *arguments]
    done = subprocess.run(command, cwd=folder, env=shell, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@functools.cache
def _prepared_shell(folder, env):
    command = ["sh", "-c", 'eval "$("$0" env)" && exec env -0', STOCKADE]
    listed = subprocess.check_output(command, cwd=folder, env=dict(env), text=True)
    return dict(line.split("=", 1) for line in listed.split("\0") if line)
