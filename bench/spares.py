"""Sandboxes, and runs with a gate, that were started early, and the same when no spare is ready."""

import tempfile
import time

import stockade
from bench.peers import DOCKER_RUN, docker_run
from bench.report import CALLS, PAUSE, compared, limited, ok, timed
from stockade.config import Pool
from tests.support.site import Site, eventually

ALLOW = ["example.test"]


def measure(calls=2 * CALLS):
    with tempfile.TemporaryDirectory() as home, Site(home, {"pool": {"sandboxes": Pool().sandboxes}}) as site:
        ok(stockade.run(["true"]))
        peer = docker_run()
        cases = (
            ("A warm `Sandbox.create` to first output", 7, "sandbox", _first_output),
            ("The same, with egress", 7, "sandbox", lambda: _first_output(egress={"allow": ALLOW})),
            ("A warm run with `allow`", 5, "gate", lambda: timed(_run)),
        )
        rows = [_warm(site, *case, peer, calls) for case in cases]
    return rows + unpaced()


def unpaced():
    """With no spares, and with spares but no pause."""
    sides = {
        "`Sandbox.create` to first output": _first_output,
        "The same, with egress": lambda: _first_output(egress={"allow": ALLOW}),
        "A run with `allow`": lambda: timed(_run),
    }
    rows = []
    for how, spares, pause in (("cold", 0, PAUSE), ("with no pause", Pool().sandboxes, 0)):
        with tempfile.TemporaryDirectory() as home, Site(home, {"pool": {"sandboxes": spares}}):
            _run()
            for work, sample in sides.items():
                rows.append(limited(f"{work}, {how}", "ms", None, [time.sleep(pause) or sample() for _ in range(CALLS)]))
    return rows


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
