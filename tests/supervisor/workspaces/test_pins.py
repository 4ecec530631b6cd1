"""Paths that change between their check and the container's start."""

import contextlib

import pytest

from stockade.plan import Mount
from stockade.plan.run import Workplace
from stockade_supervisor.workspaces.pins import Moved, Pins, identity
from tests.support.site import eventually


@pytest.fixture
def place(tmp_path):
    (git := tmp_path / ".git").mkdir()
    mounts = (Mount(str(tmp_path), "/workspace"), Mount(str(git), "/workspace/.git"))
    return Workplace(mounts=mounts, files=tuple((mount.source, identity(mount.source)) for mount in mounts))


def test_work_in_the_workspace_is_no_move(place, tmp_path):
    pins = Pins(place)
    (tmp_path / "file").touch()
    pins.confirm()
    pins.release()


def test_a_mounted_file_may_be_written_but_a_covered_one_not_linked_anew(tmp_path):
    (file := tmp_path / "file").touch()
    born = file.stat().st_ctime_ns
    mounted, covered = (Workplace(files=((str(file), identity(str(file), covered=c)),)) for c in (False, True))
    eventually(lambda: file.touch() or file.stat().st_ctime_ns != born)
    Pins(mounted).release()
    with pytest.raises(Moved):
        Pins(covered)


def test_a_link_put_in_after_the_check_is_noticed(place, tmp_path):
    (tmp_path / ".git").rename(tmp_path / "aside")
    (tmp_path / ".git").symlink_to("aside")
    with pytest.raises(Moved):
        Pins(place)


def test_a_swap_and_back_while_docker_mounts_is_noticed(place, tmp_path):
    git = tmp_path / ".git"
    born = git.stat().st_ctime_ns
    with contextlib.ExitStack() as cleanup:
        cleanup.callback((pins := Pins(place)).release)
        # File times move in ticks of some milliseconds.
        eventually(lambda: git.rename(tmp_path / "aside").rename(git).stat().st_ctime_ns != born)
        with pytest.raises(Moved):
            pins.confirm()
