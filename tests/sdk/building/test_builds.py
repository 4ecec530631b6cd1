"""`Sandbox.create(build=)`, and the builds behind it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil
import pytest

from stockade import InvalidInput, NotFound, Sandbox, aio
from stockade.building.context import BuildContext
from stockade.building.request import build_folder
from tests.support.deployments import remove_built_images
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module", autouse=True)
def _images_go(shared):
    yield
    remove_built_images(shared)


@pytest.fixture
def uploads():
    """The contexts whose files were really read and sent."""
    sent, archive = [], BuildContext.archive

    def counted(context, **options):
        sent.append(context.digest)
        yield from archive(context, **options)

    with mock.patch.object(BuildContext, "archive", counted):
        yield sent


def write(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_a_sandbox_has_the_context_by_the_rules_of_up(shared, tmp_path):
    recipe = "# syntax=docker/dockerfile:1\nFROM stockade/agent\nCOPY . /opt/x\nCOPY --chmod=755 code /opt/run\n"
    recipe += "RUN --mount=type=tmpfs,target=/mnt true\n"
    write(tmp_path, Dockerfile=recipe, code="#!/bin/sh\necho ran", key="k", **{".env": "A=1", ".dockerignore": "key"})
    (tmp_path / "link").symlink_to("/etc/hostname")
    with Sandbox.create(build=tmp_path) as box:
        assert box.exec(["ls", "-AF", "/opt/x"]).stdout.split() == [".dockerignore", "Dockerfile", "code", "link@"]
        assert box.exec(["/opt/run"]).stdout == "ran\n"
        image = inspect(inspect(box.info().container)["Image"], "image")
    assert image["RepoTags"][0].startswith(f"stockade/build:{shared.home.id}-")
    assert not image["Config"]["Labels"]


def test_an_ignored_dockerfile_stays_out_of_the_image(tmp_path):
    write(tmp_path, Dockerfile="FROM stockade/agent\nCOPY . /opt/x\n", code="", **{".dockerignore": "*\n!code"})
    with Sandbox.create(build=".", base=tmp_path) as box:
        assert box.exec(["ls", "-A", "/opt/x"]).stdout == "code\n"


def test_it_is_sent_and_built_once_until_a_file_an_argument_or_the_base_changes(shared, tmp_path, uploads):
    base = f"stockade/build:{shared.home.id}-base"

    def make_base(text):
        docker("build", "-t", base, "-", input=f"FROM scratch\nENV BASE={text}")

    def build(**options):
        return build_folder(tmp_path, shared.home, **options)

    make_base(unique())
    first_base = inspect(base, "image")["Id"]
    docker("tag", base, f"{base}-old")
    write(tmp_path, Dockerfile=f"ARG FROM={base}\nFROM $FROM\nARG A\nENV A=$A\nCOPY code /", code="1")
    with ThreadPoolExecutor(20) as pool:
        (first,) = set(pool.map(lambda _: build(), range(20)))
    assert (build(), len(uploads)) == (first, 1)
    with_argument = build(args={"A": "given"})
    assert "A=given" in inspect(with_argument, "image")["Config"]["Env"]
    write(tmp_path, code="2")
    edited = build()
    make_base("second")
    assert inspect(base, "image")["Id"] != first_base
    rebased = build()
    assert "BASE=second" in inspect(rebased, "image")["Config"]["Env"]
    assert len({first, with_argument, edited, rebased}) == len(uploads) == 4
    docker("rmi", rebased)
    assert inspect(build(), "image")


@pytest.mark.parametrize("ignored", ["", "Dockerfile"])
def test_a_failed_build_shows_its_step_and_last_lines_to_all_who_waited(shared, tmp_path, ignored, uploads):
    recipe = "FROM stockade/agent\nRUN seq 3000; sleep 2; echo no such $((6 * 7)) >&2; exit 3\nCOPY . /x"
    write(tmp_path, Dockerfile=recipe, **{".dockerignore": ignored})
    with ThreadPoolExecutor(3) as pool:
        errors = [done.exception() for done in [pool.submit(Sandbox.create, build=tmp_path) for _ in range(3)]]
    for error in errors:
        assert isinstance(error, InvalidInput)
        assert "RUN seq" in str(error) and "  3000\n  no such 42" in str(error) and len(str(error)) < 1000
    assert len(uploads) == 1
    assert not shared.objects()


@pytest.mark.parametrize("step", ["RUN <<EOF\necho $((6 * 7)) >/x\nEOF", "COPY <<EOF /x\n42\nEOF"])
def test_a_heredoc_works_or_the_way_out_is_named(tmp_path, step):
    write(tmp_path, Dockerfile=f"FROM stockade/agent\n{step}\n")
    if int(docker("version", "--format={{.Server.Version}}").split(".")[0]) >= 23:
        with Sandbox.create(build=tmp_path) as box:
            assert box.read_file("/x") == b"42\n"
    else:
        with pytest.raises(InvalidInput, match="came with Docker 23"):
            Sandbox.create(build=tmp_path)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InvalidInput, match="no Dockerfile in"):
        Sandbox.create(build=tmp_path)
    with pytest.raises(NotFound, match=r"absent\.test/base is not on this engine"):
        Sandbox.create(build=write(tmp_path, Dockerfile="FROM absent.test/base"))
    with pytest.raises(InvalidInput, match=r"(?i)unknown instruction: RNU"):
        Sandbox.create(build=write(tmp_path, Dockerfile="FROM stockade/agent\nRNU true"))


async def test_cancelling_the_task_ends_the_build(shared, tmp_path):
    seconds = f"280.{int(unique('0')[2:], 16)}"

    def is_building():
        return any(process.info["cmdline"] == ["sleep", seconds] for process in psutil.process_iter(["cmdline"]))

    write(tmp_path, Dockerfile=f'FROM stockade/agent\nRUN ["sleep", "{seconds}"]')
    creating = asyncio.create_task(aio.Sandbox.create(build=tmp_path))
    await asyncio.to_thread(eventually, is_building, 90)
    creating.cancel()
    await asyncio.wait([creating])
    await asyncio.to_thread(eventually, lambda: not is_building(), 60)
    assert not shared.objects()
