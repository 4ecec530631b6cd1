"""Whatever archive a sandbox sends, nothing is written outside the destination."""

import io
import os
import random
import tarfile

import pytest

from stockade.files.download import Download
from stockade.files.unpacking import Unpacker, save_file

FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def archive(*members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as out:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode, member.size = kind, target, 0o7777, 4 * (kind == FILE)
            out.addfile(member, io.BytesIO(b"sent"))
    return data.getvalue()


def unpack(folder, data, limit=None):
    unpacker = Unpacker(Download(iter([data]), limit, "source"))
    unpacker.unpack(folder, "copy")
    return unpacker


def assert_contained(folder):
    assert sorted(os.listdir(folder)) == ["copy", "outside"]
    assert os.listdir(folder / "outside") == ["kept"]
    kept = folder / "outside/kept"
    assert (kept.read_text(), kept.stat().st_nlink) == ("mine", 1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").write_text("mine")
    return tmp_path


@pytest.mark.parametrize(
    "member",
    [
        ("../outside/kept", FILE, ""),
        ("a/../../outside/new", FILE, ""),
        ("OUTSIDE/kept", FILE, ""),
        (".", LINK, "a"),
        ("a", LINK, "OUTSIDE"),
        ("a", LINK, "../outside"),
        ("a", LINK, "b/../.."),
        ("a", HARD, "../outside/kept"),
        ("a", HARD, "OUTSIDE/kept"),
        ("a", HARD, "absent"),
        ("a", tarfile.CHRTYPE, ""),
        ("a", tarfile.BLKTYPE, ""),
        ("a", tarfile.FIFOTYPE, ""),
    ],
)
def test_what_could_reach_outside_is_left_out_and_named(folder, member):
    name, target = (text.replace("OUTSIDE", str(folder / "outside")) for text in member[::2])
    done = unpack(folder, archive((name, member[1], target), ("good", FILE, "")))
    assert (len(done.skipped), os.listdir(folder / "copy")) == (1, ["good"])
    assert_contained(folder)


def test_links_inside_are_kept_and_special_bits_are_not(folder):
    done = unpack(folder, archive(("./d", FOLDER, ""), ("./f", FILE, ""), ("d/l", LINK, "../f"), ("d/h", HARD, "./f")))
    assert [(folder / "copy/d" / name).read_text() for name in "lh"] == ["sent", "sent"]
    assert (folder / "copy/f").stat().st_mode & 0o7122 == 0o100
    assert not (folder / "copy/d").stat().st_mode & 0o7000
    assert not done.skipped


def test_links_already_in_the_destination_are_not_followed(folder):
    (copy := folder / "copy").symlink_to("outside")
    with pytest.raises(NotADirectoryError):
        unpack(folder, archive(("kept", FILE, "")))
    copy.unlink()
    copy.mkdir()
    (copy / "soft").symlink_to("../outside/kept")
    (copy / "hard").hardlink_to(folder / "outside/kept")
    (copy / "door").symlink_to("../outside")
    with pytest.raises(OSError, match="is a link"):
        save_file(Download(iter([b"sent"]), None, "source"), copy, "soft", 0o644)
    members = [("soft", FILE, ""), ("hard", FILE, ""), ("h", HARD, "door/kept")]
    with pytest.raises(NotADirectoryError):
        unpack(folder, archive(*members, ("door/x", FILE, "")))
    assert (copy / "soft").is_symlink()
    unpack(folder, archive(*members))
    assert (copy / "soft").read_text() == (copy / "hard").read_text() == "sent"
    assert_contained(folder)


def test_random_archives_stay_inside_and_leave_no_link_that_leads_out(tmp_path):
    chance, links = random.Random(7), 0

    def path(*words):
        return "/".join(chance.choices(words, k=chance.randint(1, 3)))

    for trial in range(300):
        (folder := tmp_path / str(trial)).joinpath("outside").mkdir(parents=True)
        (folder / "outside/kept").write_text("mine")
        kinds = chance.choices([FILE, LINK, LINK, HARD], k=8)
        for kind in kinds:
            member = (path("a", "b", "c", ".", "kept"), kind, path("a", "b", "..", "..", ".", "outside"))
            try:
                unpack(folder, archive(member))
            except (NotADirectoryError, IsADirectoryError):
                continue
        assert_contained(folder)
        for link in filter(os.path.islink, (folder / "copy").rglob("*")):
            links += 1
            assert f"{os.path.realpath(link)}/".startswith(f"{folder}/copy/")
    assert links > 100


def test_a_cut_off_or_oversized_file_replaces_nothing(folder):
    (folder / "copy").mkdir()
    (folder / "copy/f").write_text("good")
    with pytest.raises(OSError, match="damaged"):
        unpack(folder, archive(("f", FILE, ""))[:514])
    with pytest.raises(OSError, match="limit"):
        save_file(Download(iter([b"sent"]), 3, "source"), folder / "copy", "f", 0o644)
    assert {file.name: file.read_text() for file in (folder / "copy").iterdir()} == {"f": "good"}


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.XGLTYPE])
def test_an_endless_header_is_not_read_into_memory(folder, kind):
    def endless():
        member = tarfile.TarInfo("long")
        member.type, member.size = kind, 1 << 32
        yield archive(("first", FILE, ""))[:1024] + member.tobuf(tarfile.GNU_FORMAT)
        yield from [b"a" * (1 << 20)] * 3
        pytest.fail("read on")

    with pytest.raises(OSError, match="header is too long"):
        Unpacker(Download(endless(), None, "source")).unpack(folder, "copy")
