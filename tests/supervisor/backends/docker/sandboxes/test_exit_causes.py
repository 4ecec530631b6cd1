"""An agent's end is put down only to what befell the agent itself."""

import pytest

from tests.support.boxes import on_demand
from tests.support.site import docker

pytestmark = pytest.mark.docker


def test_an_agent_is_not_called_out_of_memory_for_an_earlier_command(site):
    box = on_demand(site, limits={"memory": "64m"}, command=["sleep", "3600"])
    assert site.exec(box.name, "python3", "-c", "b'x' * (1 << 30)").outcome == "out_of_memory"
    docker("kill", box.container)
    (exited,) = box.until("sandbox.exited")
    assert (exited["exit_code"], exited["cause"]) == (137, "failed")
