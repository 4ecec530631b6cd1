"""Files in and out of real sandboxes."""

import contextlib
import errno
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import stockade
from stockade import Sandbox
from stockade.client.exchange import Exchange
from stockade.files.packing import Packer
from stockade_supervisor.backends.docker.storage import quota
from tests.support import cluster
from tests.support.needs import need
from tests.support.site import docker, eventually, unique

pytestmark = pytest.mark.docker
ODD = "-a b\n'\"$(touch x)*é"


@pytest.fixture(scope="module")
def box(shared):
    with Sandbox.create() as made:
        yield made


@pytest.fixture
def tree(tmp_path):
    (root := tmp_path / "tree").joinpath("sub/empty").mkdir(parents=True)
    for name in (ODD, ".hidden", "sub/" + "long" * 50, os.fsdecode(b"\xff")):
        (root / name).write_bytes(os.urandom(700))
    (root / "sub/run").write_text("#!/bin/sh\necho ran")
    (root / "sub/run").chmod(0o755)
    (root / "link").symlink_to("sub/run")
    return root


def contents(root):
    return {
        str(path.relative_to(root)): (path.is_symlink(), path.is_file() and path.read_bytes(), os.access(path, os.X_OK))
        for path in root.rglob("*")
    }


def sh(box, script):
    result = box.exec(["sh", "-ec", script], timeout=60)
    assert result.ok, result
    return result.stdout


def test_any_bytes_under_any_name(box, shared):
    data = b"\x06\x01" + os.urandom(3 << 20)
    box.write_file(f"odd/{ODD}/{ODD}", data)
    box.write_file(Path("/data/odd/empty"), b"")
    assert box.read_file(f"/data/odd/{ODD}/{ODD}") == data
    assert box.read_range(f"odd/{ODD}/{ODD}", 5, 10) == data[5:15]
    assert [entry[:3] for entry in box.list_files(f"odd/{ODD}")] == [(ODD, "file", len(data))]
    assert [entry[:2] for entry in box.list_files("odd")] == [(ODD, "folder"), ("empty", "file")]
    assert not shared.events("run.finished")
    assert [event["bytes"] for event in shared.events("file.written")] == [len(data), 0]
    assert shared.events("file.read")[0]["path"] == f"/data/odd/{ODD}/{ODD}"


def test_a_write_keeps_the_mode_and_follows_a_link(box):
    box.write_file("/tmp/tool", "old", mode=0o750)
    sh(box, "ln -s /tmp/tool tool")
    box.write_file("tool", "new")
    assert sh(box, "stat -c '%a %u' /tmp/tool; cat /tmp/tool") == "750 1000\nnew"


def test_the_usual_errors(box):
    sh(box, "mkdir -p e/dir; cd e; touch file shut; chmod 0 shut; mkfifo pipe; ln -s loop loop; truncate -s 1024G huge")
    write = lambda path: box.write_file(path, b"x")  # noqa: E731
    for act, path, code in [
        (box.read_file, "e/absent", errno.ENOENT),
        (box.read_file, "e/dir", errno.EISDIR),
        (box.read_file, "e/file/x", errno.ENOTDIR),
        (box.read_file, "e/shut", errno.EACCES),
        (box.read_file, "e/pipe", errno.EINVAL),
        (box.read_file, "/dev/zero", errno.EINVAL),
        (box.read_file, "e/loop", errno.ELOOP),
        (box.read_file, "x" * 5000, errno.ENAMETOOLONG),
        (lambda path: box.read_file(path, max_bytes="1m"), "e/huge", errno.EFBIG),
        (lambda path: box.read_range(path, 1, 1), "e/absent", errno.ENOENT),
        (write, "e/dir", errno.EISDIR),
        (write, "e/new/", errno.EISDIR),
        (write, "e/file/x", errno.ENOTDIR),
        (write, "e/shut", errno.EACCES),
        (write, "e/pipe", errno.EINVAL),
        (write, "/usr/new", errno.EROFS),
        (box.list_files, "e/absent", errno.ENOENT),
        (box.list_files, "e/file", errno.ENOTDIR),
    ]:
        with pytest.raises(OSError) as raised:
            act(path)
        assert (raised.value.errno, raised.value.filename) == (code, path)
    for path in ("", "a\0b", None):
        with pytest.raises(stockade.InvalidInput):
            box.read_file(path)


def test_a_write_to_the_image_names_the_profile_that_allows_it(box, tree):
    for write in (lambda: box.write_file("/etc/new", "x"), lambda: box.copy_in(tree, "/tests")):
        with pytest.raises(OSError, match=r"Read-only file system.*`profile: root`"):
            write()


@pytest.mark.socket_only
@pytest.mark.docker_only
def test_a_write_to_a_mount_names_no_profile(shared, tree):
    mounts = [{"source": str(tree), "target": "/given"}]
    with Sandbox.create(mounts=mounts) as mounted, pytest.raises(OSError, match="Read-only") as raised:
        mounted.write_file("/given/new", "x")
    assert "profile" not in raised.value.strerror


def test_a_folder_goes_in_and_comes_out(box, tree, tmp_path):
    os.mkfifo(tree / "pipe")
    assert len(box.copy_in(tree).skipped) == 1
    (tree / "pipe").unlink()
    assert sh(box, "tree/link; find tree ! -user agent") == "ran\n"
    sh(box, "cd tree; ln -s /etc/passwd out; mkfifo pipe; echo changed >.hidden; echo added >sub/added")
    box.copy_in(tree, "/data")
    copied = box.copy_out("tree", tmp_path / "back")
    assert sorted(line.partition(":")[0] for line in copied.skipped) == ["out", "pipe"]
    assert contents(tmp_path / "back") == contents(tree) | {"sub/added": (False, b"added\n", False)}


def test_a_copy_out_reports_what_it_could_not_read_or_hold(box, tmp_path):
    sh(box, "mkdir part big; touch part/shut; chmod 0 part/shut; truncate -s 1024G big/file")
    with pytest.raises(PermissionError, match="shut"):
        box.copy_out("part", tmp_path)
    with pytest.raises(OSError, match="limit"):
        box.copy_out("big", tmp_path, max_bytes="1m")
    assert not os.listdir(tmp_path / "big")


@pytest.mark.parametrize("action", ["write", "unpack"])
@pytest.mark.parametrize("cut", ["short", "caller", "supervisor"])
def test_a_cut_off_upload_replaces_nothing(box, shared, tmp_path, action, cut):
    folder = unique("/data/cut")
    box.write_file(f"{folder}/file", "good")
    (tmp_path / "file").write_bytes(bytes(1 << 16))

    def entries():
        with contextlib.suppress(stockade.Unavailable):
            return len(box.list_files(folder))

    def data():
        # For an archive, this is the whole of `file`, and tar would take it as complete.
        yield b"".join(list(Packer(str(tmp_path)).archive())[:-1])
        eventually(lambda: entries() == 2)
        if cut == "caller":
            raise ZeroDivisionError
        if cut == "supervisor":
            shared.kill()

    request = {"path": f"{folder}/file" if action == "write" else folder, "size": 1 << 20}
    exchange = Exchange(f"/v1/sandboxes/{box.name}/files/{action}", request, data())
    if cut == "short":
        list(exchange)
        assert exchange.result["errno"] == errno.EIO
    else:
        with pytest.raises(ZeroDivisionError if cut == "caller" else stockade.Unavailable):
            list(exchange)
    eventually(lambda: entries() == 1)
    assert box.read_file(f"{folder}/file") == b"good"


def test_a_stopped_sandbox_gives_and_takes_its_data(shared, tree, tmp_path):
    with Sandbox.create() as box:
        box.stop()
        box.copy_in(tree)
        box.write_file("report", b"late")
        assert box.read_file("/data/report") == b"late"
        box.copy_out("/data/tree", tmp_path / "back")
        assert contents(tmp_path / "back") == contents(tree)
        with pytest.raises(FileNotFoundError):
            box.read_file("absent")
        with pytest.raises(stockade.Conflict, match="Only files under /data"):
            box.read_file("/data/../etc/passwd")
    assert not shared.objects("volume", sandbox=box.name)


@pytest.mark.docker_only
def test_a_quota_refuses_a_write_and_a_stopped_volume_with_one_is_read(shared):
    need(not quota.obstacle(), "loop devices")
    with Sandbox.create(limits={"disk": "16m"}) as box:
        box.write_file("file", b"good")
        with pytest.raises(OSError) as raised:
            box.write_file("file", bytes(20 << 20))
        assert raised.value.errno == errno.ENOSPC
        box.stop()
        assert (box.read_file("file"), len(box.list_files())) == (b"good", 1)


@pytest.mark.parametrize("programs", [["sleep"], ["sleep", "sh"]], ids=["no shell", "no tools"])
def test_an_image_without_tools_is_served_by_a_helper(shared, tree, tmp_path, programs):
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w", dereference=True) as out:
        for program in programs:
            out.add(shutil.which(program), f"bin/{program}")
        words = subprocess.check_output(["ldd", *map(shutil.which, programs)], text=True).split()
        for library in {word for word in words if word.startswith("/") and ".so" in word}:
            out.add(library)
    (tmp_path / "layer.tar").write_bytes(layer.getvalue())
    docker("import", tmp_path / "layer.tar", image := unique("stockade-test-bare"))
    try:
        with cluster.reachable(image) as named, Sandbox.create(image=named, command=["/bin/sleep", "600"]) as box:
            box.copy_in(tree)
            box.copy_out("tree", tmp_path / "back")
            assert contents(tmp_path / "back") == contents(tree)
    finally:
        docker("rmi", image, check=False)


ROUND_TRIP = """
import json, sys, stockade
def peak(pid):
    return next(int(line.split()[1]) << 10 for line in open(f"/proc/{pid}/status") if line.startswith("VmHWM"))
name, supervisor, folder = sys.argv[1:]
box, pids = stockade.Sandbox.connect(name), ("self", supervisor)
for pid in pids:
    open(f"/proc/{pid}/clear_refs", "w").write("5")
before = list(map(peak, pids))
box.copy_in(f"{folder}/big", "large/")
box.copy_out("large/big", f"{folder}/file")
box.copy_out("large", folder)
print(json.dumps([after - start for after, start in zip(map(peak, pids), before)]))
"""


def test_150_mb_go_in_and_out_in_flat_memory(box, shared, tmp_path):
    block = os.urandom(1_000_000)
    with open(tmp_path / "big", "wb") as out:
        out.writelines(number.to_bytes(4) + block for number in range(150))
    try:
        command = [sys.executable, "-c", ROUND_TRIP, box.name, str(shared.supervisor().pid), tmp_path]
        growth = json.loads(subprocess.check_output(command))
        digests = set()
        for name in ("big", "file", "large/big"):
            with open(tmp_path / name, "rb") as file:
                digests.add(hashlib.file_digest(file, "sha1").digest())
    finally:
        shutil.rmtree(tmp_path)
    print("growth of client and supervisor, in bytes:", growth)
    assert len(digests) == 1
    assert max(growth) < 50_000_000
