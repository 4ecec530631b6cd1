"""Without events, the sweep goes by what the kernel shows of a bridge. Only the host's engine has those in sight."""

import os

import pytest

from tests.support.boxes import GATED, on_demand
from tests.support.engine_relay import EngineRelay
from tests.support.needs import need
from tests.support.site import Site, docker, inspect

pytestmark = [pytest.mark.docker, pytest.mark.host_engine]


def test_the_sweep_finds_a_stranger_on_a_network_that_it_has_stopped_asking_about(tmp_path):
    with EngineRelay() as relay, Site(tmp_path, {"sweep_interval": "0.1s"}, DOCKER_HOST=relay.url) as site:
        relay.hang = "/events"
        box = on_demand(site, **GATED)
        network = site.row(box.name)["network"]
        need(os.path.exists(f"/sys/class/net/br-{inspect(network, 'network')['Id'][:12]}"), "the engine's bridges")

        def sweep(times):
            for _ in range(times):
                # Only a look that comes to its end mends this.
                repairs = len(box.events("drift.repaired"))
                docker("update", "--pids-limit=999", box.container)
                box.until("drift.repaired", repairs + 1)

        sweep(3)
        relay.hang = f"/events|/networks/{network}"
        sweep(1)
        relay.hang = "/events"
        image = inspect(box.container)["Image"]
        stranger = docker("run", "-d", f"--network={network}", "--entrypoint=sleep", image, "600")
        try:
            box.until("drift.repaired", kind="intruder")
        finally:
            docker("rm", "-f", stranger)
