"""An engine that goes and comes back, behind a relay of the test's own."""

import contextlib
import json

import pytest

from stockade.host.engine_address import resolve_engine
from tests.support.commands import client, nap, settled, sleepers
from tests.support.outage import relay
from tests.support.site import Site, eventually


@pytest.mark.docker
def test_an_engine_that_goes_is_an_error_and_one_that_comes_back_is_used(tmp_path_factory):
    folder, long = tmp_path_factory.mktemp("home"), nap()
    engine, path = resolve_engine(), folder / "e.sock"
    with Site(folder, {"pool": {"size": 1}}, DOCKER_HOST=f"unix://{path}") as site:
        assert site.run("true").isolation == "bubblewrap"
        pid = site.supervisor().pid
        with contextlib.ExitStack() as up:
            up.enter_context(relay(path, engine))
            assert site.run("true").isolation == "docker"
            with client("run", "--json", "--timeout", "150", "--", "sleep", long) as process:
                eventually(lambda: sleepers(long))
                up.close()
                result = json.loads(process.communicate(timeout=60)[0])
        assert (result["outcome"], result["exit_code"], result["isolation"]) == ("error", 125, "docker")
        assert site.run("true").isolation == "bubblewrap"
        with relay(path, engine):
            assert (site.run("echo", "back").stdout, site.supervisor().pid) == ("back\n", pid)
            # What the outage has left goes once the supervisor has noticed the engine's return.
            eventually(lambda: len(settled(site)) == len(site.objects()) and not sleepers(long), 60)
            site.stop()
            eventually(lambda: not site.objects())
