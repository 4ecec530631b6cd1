"""Snapshots and forks on an engine whose volumes lie on a small XFS disk."""

import shutil
import subprocess

import pytest

from stockade import NoCapacity, Sandbox
from tests.support.needs import need
from tests.support.second_engine import second_engine
from tests.support.site import Site

pytestmark = pytest.mark.docker


@pytest.fixture
def disk(request, tmp_path):
    """Its folder, with or without reflinks. It holds about 230 MB."""
    need(shutil.which("mkfs.xfs"), "mkfs.xfs")
    script = f"""
        mkdir -p data/volumes; truncate -s 300M disk; mkfs.xfs -q -m reflink={request.param} disk
        mount -o loop disk data/volumes
    """
    with second_engine() as engine:
        engine.stop()
        subprocess.run(["sh", "-ec", script], cwd=engine.folder, check=True)
        engine.start()
        with Site(tmp_path, DOCKER_HOST=engine.url):
            yield engine.folder / "data/volumes"


def filled():
    box = Sandbox.create()
    assert box.exec(["sh", "-c", "head -c 150M /dev/urandom >large; cksum large >sum"]).ok
    return box


def is_whole(box):
    return box.exec(["sh", "-c", "cksum large | cmp - sum"]).ok


@pytest.mark.parametrize("disk", [1], indirect=True)
def test_copies_share_their_blocks(disk):
    with filled() as box:
        before = shutil.disk_usage(disk).free
        copies = [*box.fork(2), Sandbox.create(snapshot=box.snapshot().name)]
        assert all(map(is_whole, copies)) and before - shutil.disk_usage(disk).free < 10e6


@pytest.mark.parametrize("disk", [0], indirect=True)
def test_a_full_disk_leaves_all_as_it_was(disk):
    with filled() as box:
        before = sorted(disk.iterdir())
        for copy in (box.snapshot, box.fork):
            with pytest.raises(NoCapacity, match="stockade prune"):
                copy()
            assert sorted(disk.iterdir()) == before
        assert Sandbox.snapshots() == [] and [each.name for each in Sandbox.list()] == [box.name]
        assert is_whole(box)
