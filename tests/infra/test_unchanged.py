"""An `up` that asks for nothing new changes nothing, whatever defaults the engine adds to what Pulumi asks for."""

import pytest

from tests.support.deployments import life, up
from tests.support.site import inspect, unique

pytestmark = pytest.mark.docker


def objects(row):
    networks = [inspect(row[key], "network")["Id"] for key in ("network", "outer_network")]
    return life(row), inspect(row["gate"])["Id"], networks


def test_up_again_replaces_nothing_and_sets_another_cpu_limit_in_place(site):
    name = unique()
    before = objects(up(site, name, "--cpus=0.05"))
    assert objects(up(site, name, "--cpus=0.05")) == before

    # After an unfinished update, the next one reads every object from the engine first.
    [stack] = site.home.pulumi.glob(f"stacks/*/{name}")
    (stack / "unfinished").touch()
    row = up(site, name, f"--cpus={1 / 3}")
    assert objects(row) == before
    assert inspect(row["container"])["HostConfig"]["NanoCpus"] == 333_333_333
    assert site.events("drift") == []
