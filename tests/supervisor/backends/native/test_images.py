"""The cache of unpacked images, fed archives that no engine would send."""

import io
import os
import stat
import tarfile
from pathlib import Path

import pytest

from stockade.errors import NoCapacity, Refused
from stockade_supervisor.backends.native.images.cache import ImageCache

KIB = 1 << 10


def archive(*members):
    """Each is a name, and then a file's content or a member's fields."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, what in members:
            member, content = tarfile.TarInfo(name), what if isinstance(what, bytes) else b""
            member.size, member.uid = len(content), 1000
            for field, value in ({} if isinstance(what, bytes) else what).items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(content))
    return io.BytesIO(data.getvalue())


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": str(target)}


def hard_link(target):
    return {"type": tarfile.LNKTYPE, "linkname": str(target)}


FOLDER = {"type": tarfile.DIRTYPE, "mode": 0o777}
HOSTILE = {
    "a name that climbs": lambda out: [("../../../outside/new", b"x")],
    "a file through a link": lambda out: [("a", link(out)), ("a/new", b"x")],
    "a file through a relative link": lambda out: [("a", link("../../../outside")), ("a/b/new", b"x")],
    "a file over a link": lambda out: [("a", link(out / "kept")), ("a", b"x")],
    "a folder over a link": lambda out: [("a", link(out)), ("a", FOLDER)],
    "a hard link that climbs": lambda out: [("a", hard_link("../../../outside/kept"))],
    "a hard link through a link": lambda out: [("a", link(out)), ("b", hard_link("a/kept"))],
    "a file over a hard link to a link": lambda out: [("a", link(out / "kept")), ("b", hard_link("a")), ("b", b"x")],
    "a hard link to nothing": lambda out: [("a", hard_link("/"))],
    "endless depth": lambda out: [("a/" * 2000 + "b", b"")],
    "an endless header": lambda out: [("a", {"pax_headers": {"comment": "x" * (3 << 20)}})],
    "a sparse file": lambda out: [("a", {"pax_headers": {"GNU.sparse.map": "0,0", "GNU.sparse.size": "99999999"}})],
    "too many bytes": lambda out: [("a", bytes(200 * KIB))],
    "too many files": lambda out: [(f"f{number}", b"") for number in range(100)],
    "too many unnamed folders": lambda out: [(f"{number}/" + "a/" * 9 + "b", b"") for number in range(5)],
}


@pytest.fixture
def cache(tmp_path):
    return ImageCache(tmp_path / "cache", 100 * KIB)


def entries(tmp_path):
    return sorted(os.listdir(tmp_path / "cache"))


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_archive_is_refused_and_changes_nothing(cache, tmp_path, case):
    (outside := tmp_path / "outside").mkdir(mode=0o700)
    (outside / "kept").write_text("kept")
    before = [path.stat()[:7] for path in (outside, outside / "kept")]
    with pytest.raises(Refused, match="runtime: docker"):
        cache.add("sha256:a", archive(*HOSTILE[case](outside)))
    assert [path.stat()[:7] for path in (outside, outside / "kept")] == before
    assert (os.listdir(outside), entries(tmp_path)) == (["kept"], [])


@pytest.mark.parametrize("length", [0, 100, 512, 700, 512 + 3072, 512 + 3072 + 100])
def test_an_archive_that_is_cut_off_leaves_no_image(cache, tmp_path, length):
    with pytest.raises(Refused):
        cache.add("sha256:a", io.BytesIO(archive(("a", bytes(3072)), ("b", b"b")).read(length)))
    assert entries(tmp_path) == []


def test_files_and_links_arrive_without_devices_or_set_id_bits(cache, tmp_path):
    members = [
        *(("/bin/tool", b"tool"), ("bin/twin", hard_link("bin/tool")), ("sbin", link("/bin"))),
        *(("su", {"mode": 0o6755, "mtime": 7}), ("tmp", FOLDER | {"mode": 0o1777}), ("caf\udce9", b"")),
        *(("disk", {"type": tarfile.BLKTYPE}), ("whiteout", {"type": tarfile.CHRTYPE}), ("again", hard_link("disk"))),
    ]
    files = Path(cache.add("sha256:a", archive(*members)).files)
    assert sorted(os.listdir(files)) == ["bin", "caf\udce9", "sbin", "su", "tmp"]
    assert ((files / "bin/twin").read_text(), os.readlink(files / "sbin")) == ("tool", "/bin")
    assert [stat.S_IMODE((files / name).stat().st_mode) for name in ("su", "tmp", "bin")] == [0o755, 0o1777, 0o755]
    assert ((files / "su").stat().st_mtime, stat.S_IMODE((tmp_path / "cache").stat().st_mode)) == (7, 0o700)


def test_the_image_that_was_used_longest_ago_gives_way_unless_it_is_held(cache, tmp_path):
    def add(name):
        return cache.add(name, archive(("file", bytes(40 * KIB))))

    add("a").release()
    add("b").release()
    os.utime(tmp_path / "cache/b", (1, 1))
    add("c").release()
    assert entries(tmp_path) == ["a", "c"]

    held = [cache.hold("a"), cache.hold("c")]
    with pytest.raises(NoCapacity, match="image_cache"):
        add("d")
    held[1].release()
    add("d").release()
    assert (entries(tmp_path), cache.hold("c")) == (["a", "d"], None)
    held[0].release()


def test_what_a_killed_supervisor_left_half_unpacked_goes(cache, tmp_path):
    (tmp_path / "cache/draft-old/files/a").mkdir(parents=True)
    cache.add("a", archive(("file", b""))).release()
    assert entries(tmp_path) == ["a"]
