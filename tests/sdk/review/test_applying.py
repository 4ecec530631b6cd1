"""Changes reach the host whole or not at all, and only where they may."""

import itertools
import os
import subprocess
import sys

import pytest

from stockade.errors import Conflict, Refused, Unavailable
from stockade.files.folder import Folder
from stockade.review import applying
from stockade.review.bundle import END, Entry, with_content
from tests.support.needs import need

START = """mkdir -p old/inner kept was-folder/__pycache__
    echo a | tee edited gone mode was-file old/inner/x kept/x other
    touch was-folder/x was-folder/__pycache__/x.pyc; ln -s kept was-link; chmod 664 edited"""
WORK = """echo b >edited; rm -r gone old kept/x was-file was-folder was-link; chmod 700 mode
    mkdir -p new/deep was-file was-link
    echo c | tee new/deep/y was-file/y was-folder was-link/y; ln -s ../edited new/link"""


def test_every_kind_of_change_arrives_and_may_be_applied_again(bench):
    bench.send(START)
    review = bench.review(WORK)
    for _ in range(2):
        review._apply()
        assert bench.state() == bench.state(bench.copy)


def test_the_agent_sets_no_special_bit_and_lets_nobody_else_write(bench):
    bench.send("touch a")
    bench.review("chmod 6777 a; touch b; chmod 666 b")._apply()
    assert {path: mode for path, (mode, _) in bench.state().items()} == {"a": "0o100755", "b": "0o100644"}


def test_root_leaves_a_users_files_that_users(bench):
    need(os.geteuid() == 0, "root")
    bench.send("touch a; chown 1234:1234 . a")
    bench.review("echo b >a; mkdir d; touch d/e")._apply()
    assert {path.lstat().st_uid for path in bench.host.rglob("*")} == {1234}


@pytest.mark.parametrize(
    ("meanwhile", "named"),
    [
        ("echo host >edited", "edited"),
        ("rm edited", "edited"),
        ("echo host >gone", "gone"),
        ("mkdir -p new/deep; echo host >new/deep/y", "new/deep/y"),
        ("touch was-folder/.env", "was-folder"),
        ("mkdir ../outside; ln -s ../outside new", "new/deep/y"),
        ("cp edited ../outside; ln -sf ../outside edited", "edited"),
        ("mv old ../outside; ln -s ../outside old", "old/inner/x"),
    ],
)
def test_an_edit_on_the_host_is_named_and_stops_all(bench, meanwhile, named):
    bench.send(START)
    review = bench.review(WORK)
    bench.on_host(meanwhile)
    before = bench.state(bench.host.parent)
    with pytest.raises(Conflict, match=f"Nothing was applied.*: {named}"):
        review._apply()
    assert bench.state(bench.host.parent) == before


def test_other_edits_on_the_host_stay(bench):
    bench.send(START)
    review = bench.review("echo b >edited; echo same >gone")
    bench.on_host("echo host >other; echo same >gone; chmod 600 edited")
    review._apply()
    assert bench.on_host("cat edited other; stat -c %a edited").split() == ["b", "host", "600"]


@pytest.mark.parametrize(
    ("path", "target"),
    [("../out", None), ("/out", None), ("a/../../out", None), (".git/hooks/x", None), ("a/.env", None), ("l", "/etc")],
)
def test_nothing_that_a_container_has_sent_is_trusted(bench, path, target):
    entry = with_content(Entry(path, "link" if target else "file"), (target or "").encode())
    with pytest.raises(Refused, match="Nothing was applied"):
        bench.review_of(with_content(Entry("0-fine", "file"), b""), entry, END)._apply()
    assert bench.state() == {}


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("fault", [OSError, PowerCut])
@pytest.mark.parametrize("opens_folders", [True, False])
def test_a_cut_at_any_step_is_put_back(bench, monkeypatch, fault, opens_folders):
    bench.send(START)
    review, before, rename = bench.review(WORK), bench.state(), os.replace
    root = Folder(bench.host, os.open(bench.host, os.O_RDONLY) if opens_folders else None)
    for step in itertools.count():
        calls = itertools.count()

        def failing(*arguments, step=step, calls=calls, **keywords):
            # After a power cut, nothing more happens.
            if (call := next(calls)) == step or (call > step and fault is PowerCut):
                raise fault
            rename(*arguments, **keywords)

        with monkeypatch.context() as patched:
            patched.setattr(os, "replace", failing)
            try:
                applying.Applier(root).apply(review.changes)
                break
            except fault:
                pass
        if fault is PowerCut:
            applying.Applier(root).put_back()
        assert bench.state() == before, step
    root.close()
    assert step > 15 and bench.state() == bench.state(bench.copy)


def test_nothing_changes_once_the_caller_has_left(bench):
    bench.send(START)
    review, before = bench.review(WORK), bench.state()
    argv = [sys.executable, "-m", applying.__name__, bench.host, str(descriptor := review._file.fileno())]
    assert b"has left" in subprocess.run(argv, input=b"", stdout=subprocess.PIPE, pass_fds=[descriptor]).stdout
    assert bench.state() == before


def test_a_full_disk_changes_nothing(bench):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", bench.host]
    need(os.geteuid() == 0 and not subprocess.run(mount).returncode, "root, to mount a small disk")
    try:
        bench.send(START)
        review, before = bench.review("echo b >edited; head -c 2M /dev/zero >large"), bench.state()
        with pytest.raises(Unavailable, match=r"No space left on device\. Nothing was applied"):
            review._apply()
        assert bench.state() == before
    finally:
        subprocess.run(["umount", "--lazy", bench.host], check=True)
