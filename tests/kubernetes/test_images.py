"""Images that are not Stockade's, from a registry or from the nodes alone."""

import json

import pytest

import stockade
from stockade_supervisor.backends.kubernetes.images.catalogue import OWN_SETTINGS
from tests.support import cluster
from tests.support.boxes import Box, on_demand
from tests.support.deployments import up
from tests.support.images import image_with
from tests.support.pods import uid_of
from tests.support.site import docker, eventually, unique

SERVICE = (
    "RUN mkdir -p /app /srv/db /home/agent/.local && echo v1 >/app/version && echo rows >/srv/db/table",
    "WORKDIR /app",
    "VOLUME /srv/db",
    "ENV GREETING=hello",
    'ENTRYPOINT ["sh", "-c", "echo $GREETING $0 from $PWD; exec sleep 600"]',
    'CMD ["world"]',
)


def test_the_settings_of_the_own_image_are_those_that_it_was_built_with():
    built = json.loads(docker("inspect", cluster.IMAGES["agent"].removeprefix(f"{cluster.REGISTRY}/")))[0]["Config"]
    assert {"env": tuple(built["Env"]), "command": tuple(built["Cmd"])} == OWN_SETTINGS


def test_an_image_runs_as_its_author_meant_and_a_new_one_brings_its_own_files(site):
    name = unique()
    with image_with(site, *SERVICE) as first, image_with(site, *SERVICE, "RUN echo v2 >/app/version") as second:
        box = Box(site, up(site, name, "--image", first)["name"])
        eventually(lambda: site.cli("logs", name).stdout == "hello world from /app\n")
        assert box.sh("cat version /srv/db/table; echo mine | tee version /srv/db/table /data/file") == "v1\nrows\nmine"
        assert site.run("sh", "-c", "git init -q . && git status -s; echo $GREETING", image=first).stdout == (
            "?? version\nhello\n"
        )
        before = uid_of(box)
        row = up(site, name, "--image", second)
    assert (box.sh("cat version /data/file"), uid_of(box) != before) == ("v2\nmine", True)
    assert "starts from its image's files again" in " ".join(row["notices"])


def test_files_that_the_agents_user_cannot_read_are_named(shared):
    with image_with(shared, "WORKDIR /app", "RUN touch /app/secret && chmod 600 /app/secret") as image:
        notices = shared.create(image=image)["notices"]
    assert any("/app/./secret" in notice and "UID 1000" in notice for notice in notices), notices


def test_an_image_that_only_the_nodes_have_needs_an_entrypoint(shared):
    with image_with(shared, *SERVICE) as pushed:
        cluster.import_image(image := pushed.removeprefix(f"{cluster.REGISTRY}/"))
    with pytest.raises(stockade.NotFound, match="give the spec an `entrypoint`"):
        on_demand(shared, image=image)
    assert on_demand(shared, image=image, entrypoint=[]).sh("pwd; echo $GREETING; cat version") == "/app\nhello\nv1"
