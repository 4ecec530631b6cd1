"""An answer about a network is reused only while the kernel shows that it still holds."""

import shutil

import pytest

from stockade_supervisor.backends.docker.engine.network_cache import NetworkCache
from stockade_supervisor.backends.docker.engine.seen import SeenNetwork


class Network:
    """As the engine and the kernel show it. `meanwhile` happens while an answer is on its way."""

    def __init__(self, folder):
        self.ports, self.members, self.asked, self.meanwhile = folder / "br-1/brif", {}, 0, None
        self.ports.mkdir(parents=True)
        self.cache = NetworkCache(self._inspect, folder)
        self.join("gate")

    def join(self, member):
        (self.ports / f"veth{member}").touch()
        self.members[member] = member

    async def seen(self, times=1):
        found = [await self.cache.current("inner") for _ in range(times)][-1]
        return found and sorted(found.members)

    async def _inspect(self, name):
        self.asked += 1
        answer = self.members and SeenNetwork("1", name, (), True, False, {}, {}, dict(self.members))
        if self.meanwhile:
            self.meanwhile()
        return answer or None


@pytest.fixture
def network(tmp_path):
    return Network(tmp_path)


async def test_the_engine_is_asked_until_the_ports_are_known_and_whenever_they_change(network):
    assert (await network.seen(9), network.asked) == (["gate"], 2)
    network.join("stranger")
    assert await network.seen() == ["gate", "stranger"]
    assert (await network.seen(9), network.asked) == (["gate", "stranger"], 3)
    shutil.rmtree(network.ports)
    network.members = {}
    assert await network.seen() is None


async def test_a_member_that_takes_anothers_place_is_seen(network):
    await network.seen(3)
    (network.ports / "vethgate").unlink()
    network.members.clear()
    network.join("stranger")
    assert await network.seen() == ["stranger"]


@pytest.mark.parametrize("listed", [{}, {"ep-1": "stranger"}])
async def test_a_member_whose_port_came_first_is_seen(network, listed):
    (network.ports / "vethstranger").touch()
    network.members |= listed
    await network.seen(3)
    network.members = {"gate": "gate", "stranger": "stranger"}
    assert await network.seen() == ["gate", "stranger"]


async def test_a_member_that_joins_during_the_call_is_seen(network):
    await network.seen()
    network.meanwhile = lambda: network.join("stranger")
    assert await network.seen() == ["gate"]
    assert await network.seen() == ["gate", "stranger"]


async def test_nothing_is_reused_without_a_sight_of_the_bridge(network):
    shutil.rmtree(network.ports)
    assert (await network.seen(5), network.asked) == (["gate"], 5)


async def test_an_answer_from_before_the_engine_was_lost_is_not_reused(network):
    await network.seen()
    network.meanwhile = network.cache.clear
    await network.seen()
    network.members = {}
    assert await network.seen() is None
