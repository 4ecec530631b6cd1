"""How soon drift is seen and mended, and the long chaos run: `python -m bench.faults [chaos [FAULTS [SEED]]]`."""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.report import table
from tests.support import chaos as seeded
from tests.support.boxes import GATED, on_demand, seconds
from tests.support.drifts import DAMAGE, stray, weaknesses
from tests.support.release import Release
from tests.support.site import Site, docker, eventually

SEEN_SECONDS, MENDED_SECONDS = 1.0, 5.0
ROUNDS = 3
ROUND_FAULTS = 100


def measure():
    """Times run from the return of the Docker command to the journal's events. One that came sooner counts as 0."""
    samples = {}
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        for _ in range(ROUNDS):
            # A new sandbox each round keeps the repairs below the rate at which they back off.
            box = on_demand(site, **GATED)
            for name, damage in DAMAGE.items():
                row = site.row(box.name)
                timed = _timed(site, damage.kind, lambda damage=damage, row=row: damage.cause(site, row))
                samples.setdefault(name, []).append(timed)
                eventually(lambda box=box: not weaknesses(site.row(box.name)))
            network = _timed(site, "removed_network", lambda box=box: _remove_network(site, site.row(box.name)))
            samples.setdefault("removed network", []).append(network)
            samples.setdefault("orphan", []).append(_timed(site, "orphan", lambda: stray(site)))
            box.remove()
    return [
        {"work": f"{name}: {stage}", "unit": "s", "ours": list(times), "limit": limit}
        for name, pairs in samples.items()
        for stage, limit, times in zip(
            ("seen", "mended"), (SEEN_SECONDS, MENDED_SECONDS), zip(*pairs, strict=True), strict=True
        )
    ]


def chaos(faults=1000, seed=2):
    """In rounds, since a home can be upgraded only once. Each begins under the supervisor of 0.1.0."""
    totals = Counter()
    with tempfile.TemporaryDirectory() as code:
        with Site(Path(code, "home")) as site:
            release = Release(Path(code), site.call("POST", "images", {"prepare": True})["agent_reference"])
        try:
            while totals["faults"] < faults:
                with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
                    count = min(ROUND_FAULTS, faults - totals["faults"])
                    totals.update(seeded.run(site, count, f"{seed}-{totals['faults']}", release))
                print(f"{totals['faults']} faults survived", file=sys.stderr, flush=True)
        finally:
            release.remove_images()
    return dict(totals)


def _remove_network(site, row):
    """This takes three commands, and a supervisor that is awake undoes the first before the last."""
    supervisor = site.supervisor()
    supervisor.suspend()
    try:
        for member in ("container", "gate"):
            docker("network", "disconnect", row["network"], row[member])
        docker("network", "rm", row["network"])
    finally:
        supervisor.resume()


def _timed(site, kind, cause):
    after = site.events(limit=1)[-1]["id"]
    cause()
    caused = time.time()
    # Asking for events makes the supervisor read the gates' spools, which would flatter it.
    time.sleep(SEEN_SECONDS)

    def first(action):
        return next((event for event in site.events(f"drift.{action}", after=after) if event["kind"] == kind), None)

    mended = eventually(lambda: first("repaired"), what=f"{kind} is mended")
    return tuple(max(seconds(event["time"]) - caused, 0.0) for event in (first("detected"), mended))


if __name__ == "__main__":
    print(chaos(*map(int, sys.argv[2:])) if sys.argv[1:2] == ["chaos"] else table(measure()))
