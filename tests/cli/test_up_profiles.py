"""`stockade up` deploys the root profile, and changes between the profiles."""

import pytest

from tests.support.boxes import Box
from tests.support.deployments import life, up
from tests.support.drifts import stray
from tests.support.ports import unused_port
from tests.support.site import eventually, inspect, unique

pytestmark = pytest.mark.docker
NEEDS_ROOT = ("--", "sh", "-c", "touch /usr/started && sleep 600")


def test_from_root_to_strict_after_a_failed_attempt(site):
    name = unique()
    box, root = Box(site, name), ("--profile=root", "--allow=other.test")
    row = up(site, name, "--profile=root", "--allow=allowed.test", *NEEDS_ROOT)
    box.sh("touch /usr/new; mkdir -m 700 /data/kept")
    assert life(up(site, name, *root, "--policy=unattended", *NEEDS_ROOT)) == life(row)
    assert box.do("verify")["ok"]

    timer = up(site, name, *root, f"--port={unused_port()}:8000", *NEEDS_ROOT)["timer"]
    box.sh("test -e /usr/new")

    # The timer is left to Pulumi, even by a search for strays.
    assert "profile: root" in site.cli("up", name, *NEEDS_ROOT).stderr
    orphan = stray(site, sandbox=unique(), role="agent")
    eventually(lambda: inspect(orphan) is None)
    assert (inspect(timer)["State"]["Status"], box.events("drift")) == ("exited", [])
    assert up(site, name, *root, *NEEDS_ROOT)["state"] == "running"
    assert box.do("verify")["ok"]
    box.sh("touch /usr/new")

    strict = up(site, name, "--allow=allowed.test")
    assert "Only /data is as it was" in " ".join(strict["notices"])
    assert box.sh("test ! -e /usr/new && touch /data/kept/new && id -u") == "1000"
    assert (strict["timer"], inspect(timer), box.events("drift")) == (None, None, [])
    site.cli("down", name, "--purge", check=True)
    assert site.objects(sandbox=name) + site.objects("volume", sandbox=name) == []
