"""Ten thousand native runs, with kills among them, and what they leave on the host."""

import tempfile
import time

from bench.report import limited
from tests.support.site import Site
from tests.support.soak import Soak


def measure():
    with tempfile.TemporaryDirectory() as home, Site(home) as site:
        soak = Soak(site, runs=10_000, kills=40)
        time.sleep(2)
        rows = [limited(f"Runs that ended as `{name}`", "", None, [count]) for name, count in soak.outcomes.items()]
        rows += [limited(f"Kills: {name}", "", None, [count]) for name, count in soak.kills.items()]
        return rows + [limited(f"Left: {name}", "", 0, [len(found)]) for name, found in soak.left().items()]
