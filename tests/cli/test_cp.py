"""`stockade cp`."""

import json
from pathlib import Path

import pytest

from stockade import Sandbox
from tests.support.boxes import declared
from tests.support.site import eventually, unique

pytestmark = [pytest.mark.docker, pytest.mark.both_transports]


@pytest.fixture(scope="module")
def box(shared):
    with Sandbox.create() as made:
        yield made


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("project").mkdir()
    Path("project/a:b").write_text("text")


@pytest.mark.parametrize(
    ("source", "destination", "lands"),
    [
        ("project/a:b", "there", "there/a:b"),
        ("project/a:b", "there/new", "there/new"),
        ("project/a:b", "there/new/", "there/new/a:b"),
        ("project", "there", "there/project/a:b"),
        ("project/", "there/new", "there/new/a:b"),
        ("project/.", "there", "there/a:b"),
        ("project/.", "there/new/", "there/new/a:b"),
    ],
)
def test_both_directions_place_a_copy_alike(shared, box, source, destination, lands):
    inside = unique("/data/case")
    box.exec(["sh", "-c", "mkdir -p $0/there $0/project; printf text >$0/project/a:b", inside])
    Path("there").mkdir()
    shared.cli("cp", source, f"{box.name}:{inside}/{destination}", check=True)
    shared.cli("cp", f"{box.name}:{inside}/{source}", destination, check=True)
    assert box.read_file(f"{inside}/{lands}") == Path(lands).read_bytes() == b"text"


def test_between_sandboxes_and_what_is_left_out(shared, box):
    box.exec(["sh", "-c", "mkdir out; printf text >out/file; ln -s /etc \"out/$(printf '\\033')\""])
    with Sandbox.create() as other:
        done = shared.cli("cp", "--json", f"{box.name}:out", f"{other.name}:", check=True)
        assert other.read_file("out/file") == b"text"
    report = json.loads(done.stdout)
    assert (report["files"], report["size"], len(report["skipped"])) == (1, 4, 1)
    assert "left out \\x1b: a link" in done.stderr


def test_mistakes_get_one_line(shared, box):
    for source, destination, words in [
        ("project", "elsewhere", "NAME:PATH"),
        ("absent", f"{box.name}:", "absent: No such file"),
        (f"{box.name}:absent", "new/", "absent: No such file"),
        (f"{box.name}:/etc", "project/a:b", "a folder must go"),
        ("nobody:a", ".", "no sandbox named nobody"),
    ]:
        done = shared.cli("cp", source, destination)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert words in done.stderr
    assert not Path("new").exists()


@pytest.mark.socket_only
@pytest.mark.docker_only
def test_a_report_is_fetched_after_expiry(shared):
    """Only a sandbox of Pulumi's outlives its TTL."""
    box = declared(shared)
    box.sh("echo done >/data/report")
    box.lease(ttl=1)
    eventually(lambda: box.state == "expired", 60)
    shared.cli("cp", f"{box.name}:/data/report", ".", check=True)
    assert Path("report").read_text() == "done\n"
