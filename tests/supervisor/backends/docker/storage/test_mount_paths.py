"""An agent that can write above a mount cannot use links to make the host's folder writable at its next start."""

import pytest

from stockade import Refused
from tests.support.boxes import on_demand
from tests.support.images import image_with

pytestmark = pytest.mark.docker
# /app/config leads to /app/x through the mount point. Once that is covered, it leads to another mount.
PLANT = """cd /app && mv config moved && mkdir -p x/skills x/y a/b/c && ln -s /dev/mqueue x/y/skills &&
ln -s /app/a/b/c x/skills/l && ln -s /app/x a/y && ln -s /app/x/skills/l/../../y config"""


@pytest.fixture(scope="module")
def image(shared):
    with image_with(shared, "WORKDIR /app") as tag:
        yield tag


@pytest.fixture
def folder(tmp_path):
    tmp_path.chmod(0o777)
    return tmp_path


def restart(box):
    box.do("stop")
    box.do("start", values={})


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_a_link_above_a_mount_keeps_the_sandbox_from_starting(shared, image, folder, profile):
    box = on_demand(shared, image=image, profile=profile, mounts=[f"{folder}:/app/config/skills"])
    restart(box)
    box.sh(PLANT)
    with pytest.raises(Refused, match="/app/config is a link"):
        restart(box)
    assert box.state == "stopped"
    box.remove()


def test_a_distributions_own_links_are_followed_only_as_they_are(shared, folder):
    box = on_demand(shared, profile="root", mounts=[f"{folder}:/lib/skills", f"{folder}:/var/run/skills"])
    restart(box)
    box.sh("ln -s /run /runé && ln -sfn /runé /var/run")
    with pytest.raises(Refused, match="/var/run is a link"):
        restart(box)
    box.remove()
