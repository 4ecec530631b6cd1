"""The two parsers and stores that a process's output passes through."""

import contextlib
import os
import random

import pytest

from stockade.client.wire import Frame
from stockade_supervisor.backends.docker.execs.detached import KeptProcess
from stockade_supervisor.backends.kept.ring import Ring
from stockade_supervisor.processes.remarks import Remarks


@pytest.mark.parametrize("seed", range(5))
def test_remarks_are_found_however_the_stream_is_cut(seed):
    rng = random.Random(seed)
    parts = rng.choices([b"\x01", b"\x01to", b"\x01token-", b"\n", b"text", "begin 1", "end 1 0 /a b"], k=200)
    stream = b"".join(part if isinstance(part, bytes) else f"\x01token {part}\n".encode() for part in parts) + b"."
    remarks, heard = Remarks("token"), []
    while stream:
        size = rng.choice((1, 2, 7, 50))
        heard, stream = heard + list(remarks.feed(stream[:size])), stream[size:]

    def joined(pieces):
        return b"".join(piece if isinstance(piece, bytes) else f"<{piece}>".encode() for piece in pieces)

    assert joined(heard) == joined(parts) + b"."


def test_a_remark_without_an_end_is_not_held_for_ever():
    remarks = Remarks("token")
    assert any(list(remarks.feed(b"\x01token " + bytes(10_000))))
    assert list(remarks.feed(b"more")) == [b"more"]


def read_all(kept):
    offset, pieces = 0, {}
    while (found := kept.read(Frame.STDOUT, offset))[1]:
        pieces[found[0]], offset = found[1], found[0] + len(found[1])
    return pieces


@pytest.mark.parametrize("seed", range(5))
def test_a_ring_gives_exactly_the_newest_bytes(tmp_path, seed):
    rng, whole = random.Random(seed), b""
    kept = KeptProcess(tmp_path, {"notes": {}, "most": 100}, None)
    with contextlib.chdir(tmp_path):
        ring = Ring("stdout", 100)
        for _ in range(100):
            ring.add(data := rng.randbytes(rng.randrange(1, 30)))
            whole += data
            assert b"".join(read_all(kept).values()) == whole[-100:] and kept.size < 160


def test_a_full_disk_leaves_a_gap_that_a_reader_sees(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError

    with contextlib.chdir(tmp_path):
        ring = Ring("stdout", 100)
        ring.add(b"before")
        with monkeypatch.context() as full:
            full.setattr(os, "write", refuse)
            for _ in range(10):
                ring.add(b"x")
        ring.add(b"after")
    assert ring.lost and len(os.listdir(tmp_path)) == 2
    assert read_all(KeptProcess(tmp_path, {"notes": {}, "most": 100}, None)) == {0: b"before", 16: b"after"}
