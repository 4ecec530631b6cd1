"""Many runs submitted at once: whether each gets the right outcome, and what that costs the supervisor."""

import asyncio
import hashlib
import re
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import stockade
import stockade.aio
from bench.report import limited
from tests.support.site import Site

MB = 1e6
RUNS = 500
_INPUT = bytes(range(256)) * 8192
_HOG = "x = b'x' * (400 << 20)"


class Case(NamedTuple):
    argv: list
    options: dict
    outcome: str
    exit_code: int
    stdout: bytes = b""

    def is_met_by(self, result):
        return (result.outcome, result.exit_code, result.stdout_bytes, result.truncated) == (*self[2:], False)


def cases(count):
    """Half are short commands. Their timeout is far below the time that most of them wait."""
    large, digest = bytes(5 << 20), hashlib.sha256(_INPUT).hexdigest()
    others = [
        Case(["head", "-c", str(len(large)), "/dev/zero"], {}, "exited", 0, large),
        Case(["sh", "-c", "echo began; sleep 600"], {"timeout": 3}, "timed_out", 124, b"began\n"),
        Case(["mkfs.ext4", "/dev/no-such-disk"], {}, "blocked", 126),
        Case(["sha256sum"], {"stdin": _INPUT}, "exited", 0, f"{digest}  -\n".encode()),
        Case(["python3", "-c", _HOG], {"memory": "64m"}, "out_of_memory", 137),
    ]

    def short(number):
        code = (0, 1, 124, 125, 126, 137, 255)[number % 7]
        return Case(["sh", "-c", f"echo {number}; exit {code}"], {"timeout": 10}, "exited", code, b"%d\n" % number)

    return [others[number // 2 % len(others)] if number % 2 else short(number) for number in range(count)]


def in_threads(asked):
    with ThreadPoolExecutor(len(asked)) as threads:
        return list(threads.map(lambda case: stockade.run(case.argv, **case.options), asked))


def in_asyncio(asked):
    async def all_at_once():
        return await asyncio.gather(*(stockade.aio.run(case.argv, **case.options) for case in asked))

    return asyncio.run(all_at_once())


def wrong_results(submit, count):
    asked = cases(count)
    return [(case.argv, got) for case, got in zip(asked, submit(asked), strict=True) if not case.is_met_by(got)]


def peak_memory(process):
    """The kernel's high-water mark of its RSS, in bytes."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


def measure():
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))
    rows = []
    for name, submit in (("threads", in_threads), ("asyncio", in_asyncio)):
        with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
            site.call("POST", "images", {"prepare": True})
            began = time.monotonic()
            wrong = wrong_results(submit, RUNS)
            seconds, events = time.monotonic() - began, site.events("run.finished")
            for argv, result in wrong:
                print(f"Wrong: {argv} gave {result}")
            waits = [event["queued_ms"] / 1000 for event in events if "queued_ms" in event]
            burst = f"{RUNS} runs at once from {name}"
            rows += [
                limited(f"{burst}: wrong outcomes", "runs", 0, [len(wrong)]),
                limited(f"{burst}: missing from the journal", "runs", 0, [RUNS - len(events)]),
                limited(f"{burst}: supervisor's peak memory", "MB", 200, [peak_memory(site.supervisor()) / MB]),
                limited(f"{burst}: wait in the queue", "s", None, waits),
                limited(f"{burst}: all done after", "s", None, [seconds]),
            ]
    return rows
