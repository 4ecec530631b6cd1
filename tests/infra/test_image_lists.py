"""Docker fails a list of its images while one is being removed. That must not fail the work that needed the list."""

import math

import pytest

from stockade.host.image_list import TRIES
from stockade_supervisor.backends.docker.engine.images import Images
from stockade_supervisor.backends.docker.engine.transport import EngineRefused, Transport
from tests.support.deployments import up
from tests.support.engine_relay import EngineRelay
from tests.support.site import Site, unique

pytestmark = pytest.mark.docker

CAUSE = "NotFound: content digest sha256:1: not found"


@pytest.fixture
def relay():
    with EngineRelay() as relay:
        yield relay


def test_up_outlasts_failed_lists_and_gives_the_reason_if_they_never_end(relay, tmp_path):
    name = unique()
    # The supervisor's own lists have a filter.
    relay.refusals = {"^GET .*/images/json HTTP": CAUSE}
    with Site(tmp_path / "home", DOCKER_HOST=relay.url) as site:

        def update(failures):
            relay.refusals_left = failures
            return site.cli("up", name, "-e", f"FAILURES={failures}")

        # The bridge gets over the first by itself. The second is more than it tries.
        for failures, repeated in ((TRIES - 1, False), (TRIES, True)):
            done = update(failures)
            assert (done.returncode, relay.refusals_left) == (0, 0), done.stderr
            assert ("could not list its images" in done.stderr) == repeated
            assert site.exec(name, "printenv", "FAILURES").stdout == f"{failures}\n"

        done = update(math.inf)
        assert done.returncode != 0 and CAUSE in " ".join(done.stderr.split())
        relay.refusals_left = 0
        assert up(site, name)["state"] == "running"


async def test_the_supervisor_asks_again_and_then_gives_the_reason(relay):
    relay.refusals = {"^GET .*/images/json": CAUSE}
    link = Transport(relay.url)
    try:
        relay.refusals_left = TRIES - 1
        assert "stockade/agent:latest" in await Images(link).named("stockade/agent:")
        relay.refusals_left = TRIES
        with pytest.raises(EngineRefused, match=CAUSE):
            await Images(link).named("stockade/agent:")
    finally:
        await link.close()
