"""Homes that share an engine, and create at the same moment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade.errors import Conflict
from stockade.plan import networks
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.records.record import Record, Terms
from tests.support.boxes import GATED, OWNER
from tests.support.site import Site, docker, unique
from tests.support.worlds import in_world

pytestmark = pytest.mark.docker


@pytest.fixture
def homes(tmp_path):
    """Two, with room for only four sandboxes between them."""
    config = {"subnets": "10.251.7.0/26"}
    with Site(tmp_path / "a", config) as first:
        first.call("GET", "status")
        with Site(tmp_path / "b", config) as second:
            second.call("GET", "status")
            yield first, second


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [each.exception() or each.result() for each in [pool.submit(job) for job in jobs]]


def test_a_name_has_one_winner(homes):
    name = unique()
    answers = at_once(*(lambda site=site: site.call("POST", "sandboxes", {"name": name, "spec": {}}) for site in homes))
    (refusal,) = (each for each in answers if isinstance(each, Conflict))
    assert "another Stockade home" in str(refusal)
    winner, loser = homes if answers[1] is refusal else homes[::-1]
    assert loser.objects() + loser.objects("volume") == []

    winner.call("DELETE", f"claims/{name}", {"owner": "sdk"})
    loser.call("PUT", f"claims/{name}", {"owner": OWNER})
    with pytest.raises(Conflict, match="another Stockade home"):
        winner.call("PUT", f"claims/{name}", {"owner": OWNER})


def test_subnets_are_not_given_twice_even_before_their_networks_exist(homes):
    claimed = [site.call("PUT", f"claims/{unique()}", {"owner": OWNER}) for site in homes]
    made = at_once(*(lambda site=site: site.create(**GATED) for site in homes))
    assert [row["state"] for row in made] == ["running", "running"]
    claimed += [site.call("GET", f"claims/{row['name']}")["claim"] for site, row in zip(homes, made, strict=True)]
    assert len({claim["inner_subnet"] for claim in claimed}) == 4


@pytest.mark.parametrize("world", ["docker"], indirect=True)
@in_world
async def test_a_subnet_that_another_program_takes_meanwhile_is_exchanged(world, site):
    name, stranger = unique(), unique("stranger")
    terms = Terms(SandboxSpec(**GATED), *await world.images.resolve(None))
    async with world.backend.reserve(name, "sdk", networked=True) as placement:
        first = Placed.of(world.records.save(Record(name, "sdk", "docker", placement, admitted=terms)))
    try:
        docker("network", "create", f"--subnet={first.claim.outer_subnet}", stranger)
        await world.backend.create(first.record)
    finally:
        docker("network", "rm", stranger, check=False)
    second = Placed.of(world.records.require(name)).claim
    assert first.claim.inner_subnet != second.inner_subnet
    assert sorted(site.objects("network")) == [network.name for network in networks(second)]
