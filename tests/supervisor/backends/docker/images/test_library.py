"""Which base image is chosen, and where its packages come from."""

from types import SimpleNamespace
from unittest import mock

import pytest

from stockade.errors import NotFound, Unavailable
from stockade.plan import Image
from stockade_supervisor.backends.docker.engine import EngineRefused
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.store import ImageStore, own_reference


class Registry:
    """Stands in for an engine with, or without, a way to the public registry."""

    def __init__(self, reachable):
        self.reachable = reachable
        self.present = {base.REFERENCE}
        self.builds = []

    async def inspect(self, reference):
        return Image("sha256:1", reference) if reference in self.present else None

    async def pull(self, reference):
        if not self.reachable:
            raise EngineRefused(500, b"no route")
        self.present.add(reference)

    async def build(self, _context, reference, args, *, network):
        assert args["BASE"] in self.present
        self.builds.append((args["BASE"], network))
        self.present.add(reference)

    async def tag(self, _image, repository, _tag):
        self.present.add(repository)


def library_on(images):
    return ImageStore(SimpleNamespace(images=images, require_supported=mock.AsyncMock()))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("offline", "reachable", "build", "says_so"),
    [
        ("0", True, (base.PUBLIC_BASE, True), False),
        ("0", False, (base.REFERENCE, False), True),
        ("1", True, (base.REFERENCE, False), False),
    ],
)
async def test_the_route_to_the_base(monkeypatch, offline, reachable, build, says_so):
    monkeypatch.setenv("STOCKADE_OFFLINE", offline)
    images, notices = Registry(reachable), []
    library = library_on(images)
    await library.gate(notices.append)
    await library.gate(notices.append)
    assert images.builds == [build]
    assert any("package mirrors instead" in notice and "no route" in notice for notice in notices) is says_so


async def test_when_both_routes_to_the_base_fail_both_reasons_are_given(monkeypatch, tmp_path):
    monkeypatch.setenv("STOCKADE_OFFLINE", "0")
    monkeypatch.setenv("PATH", str(tmp_path))
    images = Registry(reachable=False)
    images.present.clear()
    with pytest.raises(Unavailable, match=r"(?s)no route.*install mmdebstrap"):
        await library_on(images).gate()


@pytest.mark.parametrize(("offline", "reachable", "why"), [("1", True, "STOCKADE_OFFLINE"), ("0", False, "no route")])
async def test_an_image_that_cannot_be_had_is_named(monkeypatch, offline, reachable, why):
    monkeypatch.setenv("STOCKADE_OFFLINE", offline)
    with pytest.raises(NotFound, match=f"mine:1 .*{why}"):
        await library_on(Registry(reachable)).agent("mine:1")


def test_only_the_distributions_sources_are_used(tmp_path):
    files = {
        "sources.list": "# deb http://old.test/debian bookworm main\n",
        "sources.list.d/classic.list": "deb [arch=amd64] http://mirror.test/debian bookworm main contrib\n",
        "sources.list.d/new.sources": "Types: deb\nURIs: http://mirror.test\nSuites: bookworm x\nComponents: main\n",
        "sources.list.d/cloud.list": "deb http://vendor.test/apt cloud-sdk-bookworm main\n",
        "sources.list.d/docker.list": "deb http://vendor.test/debian bookworm stable\n",
        "sources.list.d/classic.list.save": "deb http://mirror.test/debian bookworm main\n",
    }
    (tmp_path / "sources.list.d").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [file.name for file in base.host_sources("bookworm", tmp_path)] == ["classic.list", "new.sources"]


@pytest.mark.parametrize("look_up", [ImageStore.agent, ImageStore.base])
async def test_stockade_agent_is_built_on_a_fresh_engine_and_never_pulled(monkeypatch, look_up):
    monkeypatch.setenv("STOCKADE_OFFLINE", "0")
    images = Registry(reachable=True)
    await look_up(library_on(images), "stockade/agent")
    assert own_reference("agent") in images.present
