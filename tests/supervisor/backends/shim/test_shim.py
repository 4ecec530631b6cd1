"""The shim's trailer and quoting, on seeded random input and a real shell."""

import random
import subprocess

import pytest

from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.shim import script as shim_script

TOKEN = b"0123456789abcdef01234567"
MARKER = b"\x01" + TOKEN + b" "


def pieces(rng, data):
    step, start = rng.choice([1, 3, 40, len(data) + 1]), 0
    while start < len(data):
        yield data[start : (start := start + rng.randint(1, step))]


def near_misses(rng):
    parts = [b"\x01", b"\n", b"\xff", b"text", b" 0 0\n", MARKER[: rng.randrange(len(MARKER) - 1)], TOKEN + b"x"]
    return b"".join(rng.choices(parts, k=rng.randrange(12))).replace(MARKER, b"")


def test_output_is_exact_however_it_is_split():
    rng = random.Random(3)
    for _ in range(3000):
        output, trailer = near_misses(rng), TrailerFilter(TOKEN)
        stream = output + MARKER + b"7 1 0\n" + near_misses(rng)
        assert b"".join(map(trailer.feed, pieces(rng, stream))) == output
        assert trailer.fields == [b"7", b"1", b"0"]


def test_a_stream_without_a_trailer_loses_nothing_and_is_barely_held_back():
    rng = random.Random(4)
    for _ in range(3000):
        output, trailer = near_misses(rng), TrailerFilter(TOKEN)
        assert b"".join(map(trailer.feed, pieces(rng, output))) + trailer.rest() == output
        assert MARKER.startswith(trailer.rest())
        assert trailer.fields is None


def test_an_endless_trailer_is_not_kept():
    trailer = TrailerFilter(TOKEN)
    assert trailer.feed(MARKER) + trailer.feed(b"9" * 100) + trailer.feed(b"9" * 100) + trailer.rest() == b""
    assert trailer.fields == [b"9" * 100]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_reads_back_every_word_and_variable(shell):
    rng = random.Random(5)
    alphabet = [*"'\"\\\n\r\t $`*?[]{}()<>&;|#~!=%@a-\x01\x7f\x81é", "$_stockade_nl", "$(echo x)", "\\\n"]
    words = ["".join(rng.choices(alphabet, k=rng.randrange(9))) for _ in range(600)]
    env = {f"V{index}": word for index, word in enumerate(words[:100])}
    lines = {
        shim_script.run_line(["printf", "%s\\0", *words], {}, stdin=False): words,
        shim_script.run_line(["printenv", "-0", *env], env, stdin=False): list(env.values()),
    }
    for line, wanted in lines.items():
        assert "\n" not in line
        script = '_stockade_nl="\n"; IFS= read -r line; eval "$line"'
        done = subprocess.run([shell, "-c", script], input=f"{line}\n".encode(), capture_output=True, env={})
        assert done.stdout.decode().split("\0")[:-1] == wanted
