"""Output is whole or says that it is not, and slow readers cost the supervisor no memory."""

import contextlib
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import stockade
from bench.burst import peak_memory
from stockade.client.exchange import Exchange
from stockade.client.wire import Frame
from stockade.config import Config
from stockade.spec.run import ExecSpec
from stockade.spec.units import GIB, MIB
from stockade_supervisor.commands.ceilings import output_caps, within_ceilings
from tests.support.commands import client, last_finished, nap, sleepers
from tests.support.prometheus import Scrape
from tests.support.site import Site, eventually

# Fills every buffer on the way to its reader, takes a little back for its shim to write, and says how much is left.
FILL = """
import os, select, sys
size = 0
while select.select([], [1], [], 3)[1]:
    size += os.write(1, bytes(4096))
size -= len(os.read(os.open("/proc/self/fd/1", os.O_RDONLY), 8192))
open(sys.argv[1], "w").write(str(size))
"""


@pytest.fixture(scope="module")
def box(shared):
    with stockade.Sandbox.create() as made:
        yield made


@pytest.mark.parametrize(
    ("ceiling", "asked", "whole", "caps"),
    [
        (None, {}, [], [10 * MIB, 10 * MIB]),
        (None, {}, ["stdout"], [None, 10 * MIB]),
        (None, {"max_output": "1m"}, ["stdout", "stderr"], [MIB, MIB]),
        (None, {"tty": True}, [], [GIB, GIB]),
        ("1g", {}, ["stdout"], [GIB, 10 * MIB]),
        ("1m", {}, ["stderr"], [MIB, MIB]),
        ("20m", {"tty": True}, [], [20 * MIB, 20 * MIB]),
    ],
)
def test_which_cap_holds(ceiling, asked, whole, caps):
    config = Config(ceilings={"max_output": ceiling})
    found = output_caps(config, within_ceilings(config, ExecSpec(argv=["true"], **asked)), whole)
    assert [found.get(Frame.STDOUT), found.get(Frame.STDERR)] == caps


@pytest.mark.docker
def test_output_to_a_file_or_pipe_is_whole_unless_the_caller_caps_it(shared, box, tmp_path):
    size = 12_000_000
    argv = ("sh", "-c", f"head -c {size} /dev/zero; head -c {size} /dev/zero >&2")
    for command in (["run"], ["exec", box.name]):
        with (tmp_path / "out").open("wb") as file, client(*command, "--", *argv, stdout=file) as process:
            assert (len(process.stderr.read()), process.wait(60), file.tell()) == (size, 0, size)
    done = shared.cli("exec", box.name, "--max-output", "1k", "--", *argv)
    assert (len(done.stdout), "truncated" in done.stderr, last_finished(shared)["truncated"]) == (1024, True, True)
    assert json.loads(shared.cli("exec", box.name, "--json", "--", *argv).stdout)["truncated"]


@pytest.mark.docker
def test_the_operators_cap_binds_pipes_and_terminals_and_they_are_told(tmp_path):
    with Site(tmp_path, {"ceilings": {"max_output": "1k"}}) as site:
        name = site.create()["name"]
        done = site.cli("exec", name, "--", "head", "-c", "5000", "/dev/zero")
        assert (len(done.stdout), "ceilings.max_output" in done.stderr) == (1024, True)
        result = site.exec(name, "head", "-c", "5000", "/dev/zero", tty=True)
        assert (len(result.stdout), result.truncated, "no more is shown" in result.notice) == (1024, True, True)


@pytest.mark.docker
def test_stalled_readers_take_no_memory_block_nobody_and_lose_nothing(shared, box):
    size, supervisor = 8 * MIB, shared.supervisor()
    request = {"argv": ["head", "-c", str(size), "/dev/zero"]}
    assert len(box.exec(request["argv"]).stdout_bytes) == size
    before = peak_memory(supervisor)
    with contextlib.ExitStack() as stack:
        readers = [iter(Exchange(f"/v1/sandboxes/{box.name}/exec", request)) for _ in range(20)]
        first = [len(next(stack.enter_context(contextlib.closing(reader)))[1]) for reader in readers]
        eventually(lambda: Scrape(shared)("output_backlog_bytes") > 20 * (size - MIB), 120)
        assert len(box.exec(request["argv"]).stdout_bytes) == size
        for taken, reader in zip(first[:5], readers, strict=False):
            assert taken + sum(len(data) for _, data in reader) == size
    eventually(lambda: Scrape(shared)("output_backlog_bytes") == 0)
    assert peak_memory(supervisor) - before < 24 * MIB


@pytest.mark.docker
def test_the_end_of_the_output_survives_a_reader_that_is_far_behind_at_the_exit(box):
    def read_late(name, **more):
        request = {"argv": ["python3", "-c", FILL, name], "max_output": "1g", **more}
        exchange = Exchange(f"/v1/sandboxes/{box.name}/exec", request, [b"x"] if more else None)
        frames = iter(exchange)
        size = len(next(frames)[1])
        written = int(eventually(lambda: box.exec(["cat", name]).stdout, 120))
        # Docker waits two seconds for a reader.
        time.sleep(3)
        return written - size - sum(len(data) for _, data in frames), exchange.result["outcome"]

    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(read_late, "/tmp/closed"), threads.submit(read_late, "/tmp/fed", stdin=True)]
        assert [call.result() for call in calls] == [(0, "exited")] * 2


@pytest.mark.docker
def test_a_caller_who_leaves_behind_unread_input_is_noticed(box):
    long = nap()
    with (
        subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source,
        client("exec", "-i", box.name, "--", "sleep", long, stdin=source.stdout),
    ):
        eventually(lambda: sleepers(long))
        time.sleep(0.5)
        source.kill()
    eventually(lambda: not sleepers(long))
