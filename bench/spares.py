"""Sandboxes, and runs with a gate, that were started early, and the same when no spare is ready."""

import contextlib
import tempfile
import time

import stockade
from bench.peers import DOCKER_RUN, docker_run
from bench.report import CALLS, PAUSE, compared, limited, ok, timed
from stockade.config import Pool
from tests.support.site import Site, eventually

ALLOW = ["example.test"]


def measure(calls=2 * CALLS):
    with _site(Pool().sandboxes) as site:
        cases = zip(_samples().items(), (7, 7, 5), ("sandbox", "sandbox", "gate"), strict=True)
        peer = docker_run()
        rows = [
            _warm(site, f"{work}, warm", target, pool, sample, peer, calls) for (work, sample), target, pool in cases
        ]
    return rows + without_spares() + without_pauses()


def without_spares():
    with _site(0):
        return [
            limited(f"{work}, cold", "ms", None, [time.sleep(PAUSE) or sample() for _ in range(CALLS)])
            for work, sample in _samples().items()
        ]


def without_pauses():
    """A mean over whole rounds, removal included. Most calls find a spare, and the others wait for all."""
    with _site(Pool().sandboxes):
        return [
            limited(f"{work}, with no pause", "ms", None, [sum(timed(sample) for _ in range(2 * CALLS)) / 2 / CALLS])
            for work, sample in _samples().items()
        ]


@contextlib.contextmanager
def _site(spares):
    with tempfile.TemporaryDirectory() as home, Site(home, {"pool": {"sandboxes": spares}}) as site:
        ok(stockade.run(["true"]))
        yield site


def _samples():
    return {
        "`Sandbox.create` to first output": _first_output,
        "The same, with egress": lambda: _first_output(egress={"allow": ALLOW}),
        "A run with `allow`": lambda: timed(_run),
    }


def _first_output(**spec):
    began = time.perf_counter()
    with stockade.Sandbox.create(**spec) as box:
        ok(box.exec(["echo", "hello"]), "hello\n")
        return (time.perf_counter() - began) * 1000


def _run():
    ok(stockade.run(["true"], allow=ALLOW, fallback="none"))


def _warm(site, work, target, pool, sample, peer, calls):
    """Neither side is measured while a spare starts or a gate is removed."""

    def is_quiet():
        pools = site.call("GET", "pools")
        gates = len(pools["sandbox"]["ready"]) + len(pools["gate"]["ready"])
        return not pools[pool]["starting"] and len(list(site.home.path.glob("gates/*"))) == gates

    def rest():
        time.sleep(PAUSE)
        eventually(is_quiet, 60)
        time.sleep(PAUSE)

    sample()
    ours, theirs = [], []
    for _ in range(calls):
        rest()
        theirs.append(timed(peer))
        time.sleep(PAUSE)
        ours.append(sample())
    return compared(work, DOCKER_RUN, target, ours, theirs)
