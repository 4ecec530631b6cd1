"""The commands for work that lasts: processes, sessions, review, snapshots and tidying."""

import json

import pytest

from stockade import Sandbox
from tests.support.boxes import declared
from tests.support.site import docker, inspect, unique

pytestmark = [pytest.mark.docker, pytest.mark.both_transports]


def out(site, *words, **options):
    return site.cli(*words, check=True, **options).stdout


def data(site, *words):
    return json.loads(out(site, *words, "--json"))


def refusal(site, *words, code=1):
    done = site.cli(*words)
    assert (done.returncode, done.stdout) == (code, "")
    return done.stderr


def test_processes_and_sessions(shared, tmp_path):
    with Sandbox.create() as box:
        name = box.name
        process = out(shared, "exec", name, "-d", "--max-output", 6, "--", "cat").strip()
        assert [(row["id"], row["running"]) for row in data(shared, "ps", name)] == [(process, True)]
        out(shared, "write", name, process, "--close", input="first second")
        followed = shared.cli("logs", name, "--process", process, "-f")
        assert followed.stdout == "second" and "6 bytes of stdout were dropped" in followed.stderr
        assert "exit 0" in out(shared, "kill", name, process)
        assert "has no process" in refusal(shared, "kill", name, "absent")
        assert "Blocked" in refusal(shared, "exec", name, "-d", "--", "mkfs.ext4", "/dev/no-such-disk", code=126)

        out(shared, "shell", name, "-e", "A=1", "cd /tmp")
        done = shared.cli("shell", name, "-", input="echo $A $PWD; (exit 3)")
        assert (done.returncode, done.stdout, done.stderr) == (3, "1 /tmp\n", "")
        out(shared, "python", name, "--images", tmp_path, "class P:\n    def _repr_png_(self): return b'png'\nP()")
        assert (tmp_path / "plot-1.png").read_bytes() == b"png"
        assert out(shared, "python", name, "print(1); P.__name__") == "1\n'P'\n"
        assert json.loads(shared.cli("python", name, "1 / 0", "--json").stdout)["error"]["name"] == "ZeroDivisionError"
        assert "is closed" in out(shared, "kill", name, "python")
        listed = out(shared, "ps", name)
        assert "(shell session)" in listed and "python" not in listed

        assert "is paused" in out(shared, "pause", name)
        assert data(shared, "resume", name)["state"] == "running"


@pytest.mark.socket_only
def test_up_with_a_workspace_a_free_port_and_a_snapshot(site, tmp_path):
    (tmp_path / "a").write_text("one\n")
    first, second = unique(), unique()
    up = ("up", first, "-w", tmp_path, "--port", "0:8000", "--label", "team=a")
    row = data(site, *up)
    box, agent = Sandbox.connect(first), inspect(row["container"])["Id"]
    box.write_file("a", "two\n")
    assert data(site, *up)["urls"] == row["urls"] and inspect(row["container"])["Id"] == agent
    assert "cannot be changed" in refusal(site, "up", first)
    assert [each["name"] for each in data(site, "ls", "--label", "team=a")] == [first]
    assert data(site, "ls", "--label", "team=b") == []

    assert out(site, "snapshot", first, "prepared") == "prepared\n"
    assert "-one\n+two\n" in out(site, "diff", first)
    seen = data(site, "diff", first)["id"]
    box.write_file("a", "three\n")
    assert "not the changes that you saw" in refusal(site, "apply", first, "--id", seen)
    box.remove()

    out(site, "up", second, "--snapshot", "prepared")
    assert f"in use by {second}" in refusal(site, "snapshots", "--remove", "prepared")
    assert data(site, "apply", second, "--id", seen)["files"] == [{"path": "a", "kind": "modified"}]
    assert (tmp_path / "a").read_text() == "two\n" and out(site, "diff", second) == ""
    assert site.events("drift") == []
    assert "/workspace of" in site.cli("down", second, check=True).stderr


@pytest.mark.socket_only
def test_what_is_kept_is_shown_read_and_pruned(site, tmp_path):
    down, live = declared(site), Sandbox.create()
    down.sh("head -c 3M /dev/urandom >large; echo kept >note; chmod 600 note")
    out(site, "snapshot", down.name, "old")
    down.remove()
    image = f"stockade/build:{site.home.id}-{down.name}"
    docker("tag", site.call("POST", "images")["agent_reference"], image)

    volumes = {row["sandbox"]: row for row in data(site, "volumes")}
    assert (volumes[down.name]["state"], volumes[live.name]["state"]) == ("down", "running")
    assert volumes[down.name]["bytes"] >> 20 == data(site, "snapshots")[0]["bytes"] >> 20 == 3
    out(site, "cp", f"{down.name}:/data/note", tmp_path)
    assert (tmp_path / "note").read_text() == "kept\n"
    assert "no sandbox named" in refusal(site, "cp", tmp_path / "note", f"{down.name}:/data/other")

    assert data(site, "prune") == []
    shown = out(site, "prune", "--older-than", "0s", "--dry-run")
    assert all(word in shown for word in (down.name, "old", image)) and live.name not in shown
    gone = [(row["kind"], row["name"]) for row in data(site, "prune", "--older-than", "0s") if row["removed"]]
    assert gone == [("image", image), ("snapshot", "old"), ("volume", down.name)]
    assert site.objects("volume") == site.objects("volume", sandbox=live.name) != []
    assert not (inspect(image, "image") or site.snapshot_images())
