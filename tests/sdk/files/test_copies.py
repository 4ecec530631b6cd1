"""A copy is whole or changes nothing, leaves no draft, and costs no more the second time: on any image and route."""

import contextlib
import errno
import functools
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import stockade
from stockade import Sandbox
from stockade.client.exchange import Exchange
from stockade.files.packing import Packer
from tests.jobs.harness import built, staged
from tests.support.needs import need
from tests.support.site import docker, eventually, unique

pytestmark = pytest.mark.docker
ODD = "-a b'\"$(x)*é"


@pytest.fixture(scope="module")
def busybox(shared, tmp_path_factory):
    program = shutil.which("busybox")
    need(program and subprocess.run(["ldd", program], capture_output=True).returncode, "a static busybox")
    context = staged("bases/busybox", tmp_path_factory.mktemp("busybox"), program)
    with built(context) as image:
        yield image


@pytest.fixture(scope="module")
def boxes(busybox):
    """Makes a sandbox of each kind once."""

    @functools.cache
    def made(kind):
        tools, profile = kind.split()
        image = busybox if tools == "busybox" else None
        box = cleanup.enter_context(Sandbox.create(image=image, profile=profile, tmp={"size": "2m"}, grace=0))
        box.kind = kind
        return box

    with contextlib.ExitStack() as cleanup:
        yield made


@pytest.fixture(params=["gnu strict", "busybox root"])
def box(request, boxes):
    return boxes(request.param)


def sh(box, script):
    result = box.exec(["sh", "-ec", script], timeout=120)
    assert result.ok, result
    return result.stdout


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def held(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_text() for path in root.rglob("*")}


def test_a_second_copy_starts_no_more_processes(box, tmp_path):
    def processes(text):
        make(tmp_path, {f"{number % 100}/{number}": text for number in range(200)} | {f".{ODD}/..a": text})
        before = int(sh(box, "echo $$"))
        box.copy_in(f"{tmp_path}/.", "/data/many")
        return int(sh(box, "echo $$")) - before

    (tmp_path / "link").symlink_to("1")
    first = processes("old\n")
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o700)
    # The margin is for the threads of Docker's runtime, which take PIDs too.
    assert processes("new\n") < first + 60
    assert sh(box, "cd /data/many; find . -type f -exec cat {} +") == "new\n" * 201
    assert sh(box, "cd /data/many; readlink link; stat -c %h 1/1") == "1\n1\n"
    assert sh(box, "stat -c %a /data/many/open; find /data -name '.stockade-*'") == "700\n"


def test_a_merge_follows_links_to_folders_and_replaces_other_links(box, tmp_path):
    make(tmp_path, {"near/a": "1", "far/deep/b": "2", "to-file": "3", "to-folder": "4", "dangling": "5", "plain": "6"})
    (tmp_path / "link").symlink_to("plain")
    sh(
        box,
        "mkdir -p /data/links /data/near /tmp/far/deep; cd /data/links; echo old | tee /tmp/far/deep/b ../kept plain;"
        "ln -s ../near near; ln -s /tmp/far far; ln -s ../kept to-file; ln -s ../near to-folder; ln -s no dangling;"
        "ln -s ../near link",
    )
    box.copy_in(f"{tmp_path}/.", "/data/links")
    shown = "cat ../near/a /tmp/far/deep/b to-file to-folder dangling link ../kept; ls -A ../near"
    assert sh(box, f"cd /data/links; {shown}") == "123456old\na\n"


def conflicts_change_nothing(box, tmp_path):
    there, old = unique("/data/c"), {"a": "old", "sub/file": "old", f"sub/{ODD}/inner": "old", "z": "old"}
    box.copy_in(make(tmp_path / "old", old), there)
    for number, (name, path, code) in enumerate(
        [(f"sub/{ODD}", f"sub/{ODD}", errno.EISDIR), ("sub/file/inner", "sub/file", errno.ENOTDIR)]
    ):
        new = make(tmp_path / f"new{number}", {"a": "new", "b": "new", name: "new", "z": "new"})
        with pytest.raises(OSError) as raised:
            box.copy_in(f"{new}/.", there)
        assert (raised.value.errno, raised.value.filename) == (code, f"{there}/{path}")
        before = held(new)
        with pytest.raises(OSError) as raised:
            box.copy_out(f"{there}/.", new)
        assert {raised.value.errno, code} == {errno.EISDIR, errno.ENOTDIR}
        assert (raised.value.filename, held(new)) == (str(new / path), before)
    box.copy_out(there, tmp_path / "back")
    assert held(tmp_path / "back") == held(tmp_path / "old")


def test_a_file_that_meets_a_folder_is_named_and_nothing_changes(box, tmp_path):
    conflicts_change_nothing(box, tmp_path)
    sh(box, "mkdir -p /data/top/x; touch /data/top/y")
    make(tmp_path / "top", {"x": "", "y/inner": ""})
    for name, code in (("x", errno.EISDIR), ("y", errno.ENOTDIR)):
        with pytest.raises(OSError) as raised:
            box.copy_in(tmp_path / "top" / name, "/data/top")
        assert (raised.value.errno, raised.value.filename) == (code, f"/data/top/{name}")
        with pytest.raises(OSError) as raised:
            box.copy_out(f"/data/top/{name}", tmp_path / "top")
        assert raised.value.filename == str(tmp_path / "top" / name)


@pytest.mark.parametrize("box", ["gnu strict", "busybox strict"], indirect=True)
def test_a_folder_that_cannot_be_written_is_named_and_nothing_changes(box, tmp_path):
    sh(box, "mkdir -p /data/shut/m; chmod 555 /data/shut/m")
    with pytest.raises(PermissionError, match="/data/shut/m/file"):
        box.copy_in(f"{make(tmp_path, {'a': '', 'm/file': '', 'z': ''})}/.", "/data/shut")
    assert sh(box, "ls -A /data/shut") == "m\n"


def test_modes_come_out_alike_alone_and_in_a_folder(box, tmp_path):
    modes = {"600": 0o600, "700": 0o700, "640": 0o640, "4777": 0o755, "400": 0o600}
    sh(box, f"mkdir -m 700 /data/modes; cd /data/modes; for m in {' '.join(modes)}; do : >$m; chmod $m $m; done")
    mask = os.umask(0o022)
    try:
        box.copy_out("/data/modes", tmp_path)
        for name in modes:
            box.copy_out(f"/data/modes/{name}", make(tmp_path, {name: "older"}))
    finally:
        os.umask(mask)
    for folder in (tmp_path, tmp_path / "modes"):
        assert {name: (folder / name).stat().st_mode & 0o7777 for name in modes} == modes
    assert (tmp_path / "modes").stat().st_mode & 0o777 == 0o700


def test_a_full_disk_leaves_no_draft(box, tmp_path):
    sh(box, "mkdir /tmp/full; echo old >/tmp/full/big")
    make(tmp_path, {"a": "new", "big": "x" * (3 << 20)})
    for source in (f"{tmp_path}/.", tmp_path / "big"):
        with pytest.raises(OSError) as raised:
            box.copy_in(source, "/tmp/full")
        assert raised.value.errno == errno.ENOSPC, raised.value
    assert sh(box, "ls -A /tmp/full; cat /tmp/full/big") == "big\nold\n"


@contextlib.contextmanager
def stalled_uploads(box, tmp_path, folder):
    """A file and a folder on their way. Yields what will become of them."""
    go_on, start = threading.Event(), b"".join(list(Packer(str(make(tmp_path, {"a": "new"}))).archive())[:-1])

    def upload(action, path):
        data = (piece for piece in (start, None) if piece or go_on.wait(120) is None)
        list(Exchange(f"/v1/sandboxes/{box.name}/files/{action}", {"path": path, "size": 1 << 20}, data))

    box.write_file(f"{folder}/a", "old")
    with ThreadPoolExecutor() as pool:
        try:
            uploads = [pool.submit(upload, "write", f"{folder}/a"), pool.submit(upload, "unpack", folder)]
            eventually(lambda: len(box.list_files(folder)) == 3, 90)
            yield uploads
        finally:
            go_on.set()


def test_a_stop_during_a_copy_leaves_no_draft(box, tmp_path):
    # A helper cannot reach the image of a stopped sandbox.
    folder = "/opt/stopped" if "root" in box.kind else "/data/stopped"
    with stalled_uploads(box, tmp_path, folder) as uploads:
        box.stop()
        for upload in uploads:
            with pytest.raises(stockade.Unavailable, match="stopped during the copy"):
                upload.result()
    box.start()
    assert sh(box, f"ls -A {folder}; cat {folder}/a") == "a\nold"


@pytest.mark.parametrize("box", ["busybox strict", "gnu root"], indirect=True)
def test_drafts_of_scripts_that_died_with_no_supervisor_are_removed(box, shared, tmp_path):
    folder, container = "/opt/killed" if "root" in box.kind else "/data/killed", box.info().container
    with stalled_uploads(box, tmp_path, folder):
        supervisor = shared.supervisor()
        supervisor.suspend()
        try:
            docker("kill", container)
        finally:
            supervisor.kill()
    eventually(lambda: not shared.supervisor())
    box.stop()
    if "strict" in box.kind:
        assert [entry.name for entry in box.list_files(folder)] == ["a"]
    box.start()
    assert sh(box, f"ls -A {folder}; cat {folder}/a") == "a\nold"


@pytest.mark.parametrize("box", ["busybox root"], indirect=True)
def test_a_stopped_sandbox_behaves_alike(box, tmp_path):
    data = os.urandom(1 << 19)
    box.write_file("/data/private", data, mode=0o600)
    box.stop()
    try:
        conflicts_change_nothing(box, tmp_path)
        box.copy_out("/data/private", tmp_path)
        assert ((tmp_path / "private").stat().st_mode & 0o777, (tmp_path / "private").read_bytes()) == (0o600, data)
    finally:
        box.start()


@pytest.mark.parametrize("box", ["gnu strict"], indirect=True)
@pytest.mark.parametrize("source", ["/data/huge/file", "/data/huge/."])
def test_a_caller_that_is_killed_leaves_no_draft_on_the_host(box, tmp_path, source):
    sh(box, "mkdir -p /data/huge; truncate -s 2G /data/huge/file")
    make(tmp_path, {"file": "old"})
    program = "import stockade, sys; stockade.Sandbox.connect(sys.argv[1]).copy_out(*sys.argv[2:])"

    def is_writing():
        with contextlib.suppress(FileNotFoundError):
            links = Path(f"/proc/{caller.pid}/fd").iterdir()
            return any(os.readlink(link).startswith(f"{tmp_path}/") and link.stat().st_size for link in links)

    with subprocess.Popen([sys.executable, "-c", program, box.name, source, tmp_path]) as caller:
        try:
            eventually(is_writing, 90)
        finally:
            caller.kill()
    assert held(tmp_path) == {"file": "old"}
