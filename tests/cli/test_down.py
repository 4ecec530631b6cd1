"""`stockade down` says what becomes of the data, and a purge takes a built image along."""

import pytest

import stockade
from tests.support.deployments import remove_built_images, up
from tests.support.site import inspect, unique

pytestmark = pytest.mark.docker


@pytest.fixture
def project(site, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM stockade/agent\nENV MADE={unique()}\n")
    site.call("POST", "images", {"prepare": True})
    yield tmp_path
    remove_built_images(site)


def image_of(site, name):
    return inspect(site.row(name)["container"])["Image"]


def test_the_help_and_the_output_say_that_an_sdk_sandbox_goes_with_its_data(site):
    name = site.create()["name"]
    assert "SDK made is deleted with its data" in " ".join(site.cli("down", "--help").stdout.split())
    assert f"Removed {name} and its data: a sandbox that the SDK made keeps none" in site.cli("down", name).stdout
    assert site.objects("volume") == []


def test_a_built_image_goes_with_its_last_user(site, project):
    first, second = (stockade.Sandbox.create(build=project) for _ in range(2))
    image = image_of(site, first.name)
    site.cli("down", first.name, "--purge", check=True)
    assert second.exec(["true"]).exit_code == 0
    assert inspect(image, "image")
    site.cli("down", second.name, check=True)
    assert inspect(image, "image") is None
    assert len(site.events("image.removed")) == 1


def test_a_rebuild_drops_the_old_image_and_a_purge_the_last(site, project):
    name = unique()
    (project / "sandbox.yaml").write_text("build: .\n")
    up(site, name, "-f", project / "sandbox.yaml")
    old = image_of(site, name)
    (project / "Dockerfile").write_text(f"FROM stockade/agent\nENV MADE={unique()}\n")
    up(site, name, "-f", project / "sandbox.yaml")
    new = image_of(site, name)
    assert inspect(old, "image") is None
    site.cli("down", name, check=True)
    assert inspect(new, "image")
    site.cli("down", name, "--purge", check=True)
    assert inspect(new, "image") is None
    assert inspect("stockade/agent:latest", "image")
