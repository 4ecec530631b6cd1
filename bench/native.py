"""Native runs beside their peers, in turns: with no pause, warm and cold. The policy and the journal are on."""

import functools
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stockade
from bench.peers import DOCKER_RUN, bare_bubblewrap, docker_run, sandlock
from bench.report import CALLS, PAUSE, TURNS, compared, limited, timed
from tests.support.site import Site

_RUNS = 500
_DOCKER_RUNS = 40
"""In a turn. Its rate does not change with their number."""
_SUSTAINED_TURNS = 3
_FLOOR = "bare bubblewrap"


def measure():
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as cache,
        Site(home, XDG_CACHE_HOME=cache) as site,
    ):
        stockade.run(["true"], fallback="none")
        rows = [limited("The first native run of an image, which unpacks it", "s", None, [timed(_run) / 1000])]
        (files,) = Path(cache).glob("stockade/images/*/files")
        peers = {DOCKER_RUN: docker_run(), "sandlock": sandlock(), _FLOOR: bare_bubblewrap(files)}
        for width, how in ((1, "one at a time"), (4, "four at once")):
            ours, *theirs = _in_turns([_run, *peers.values()], _SUSTAINED_TURNS, functools.partial(_rate, width, peers))
            for peer, rates, target in zip(peers, theirs, (15, 0, 0), strict=True):
                row = compared(f"{_RUNS} native runs, {how}", peer, target, ours, rates, "a second")
                rows.append(row | {"higher_is_better": True})

        # A kind of run that the pool has not seen is a real miss.
        pids = itertools.count(300)
        sides = [lambda: _run(pids=next(pids)), _run, *peers.values()]
        cold, warm, *theirs = _in_turns(sides, TURNS, _paced)
        for peer, times, target in zip(peers, theirs, (60, 1, 0), strict=True):
            rows.append(compared("One warm native run", peer, target, warm, times))
        rows.append(compared("One native run with no spare", DOCKER_RUN, 0, cold, theirs[0]))
        paths = [event["pool"] for event in site.events("run.finished", limit=2 * CALLS + 1)]
        assert (paths[:CALLS], paths[-CALLS:]) == (["miss"] * CALLS, ["hit"] * CALLS), paths
        return rows


def _run(**options):
    result = stockade.run(["true"], runtime="native", **options)
    assert (result.exit_code, result.isolation) == (0, "native"), result


def _in_turns(sides, turns, sample):
    samples = [[] for _ in sides]
    for _ in range(turns):
        for side, taken in zip(sides, samples, strict=True):
            taken += sample(side)
    return samples


def _rate(width, peers, side):
    count = _DOCKER_RUNS if side is peers[DOCKER_RUN] else _RUNS
    time.sleep(2)
    with ThreadPoolExecutor(width) as threads:
        return [count * 1000 / timed(lambda: list(threads.map(lambda _: side(), range(count))))]


def _paced(side):
    side()
    return [time.sleep(PAUSE) or timed(side) for _ in range(CALLS)]
