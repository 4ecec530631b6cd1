"""Reading events and scraping metrics, with ten thousand events in the journal and with a million."""

import contextlib
import json
import os
import sqlite3
import tempfile
import time
import urllib.request

from bench.report import compared, timed
from stockade_supervisor.journal import Journal
from tests.support.site import Site

SMALL, LARGE = 10_000, 1_000_000
_TYPES = ("run.finished", "egress.allowed", "egress.allowed", "egress.denied", "run.finished")
_QUERIES = ((), ("--sandbox", "box-7"), ("--type", "ttl.expired"), ("--type", "egress"), ("--since", "10m"))


def measure():
    with contextlib.ExitStack() as stack:
        large, small = (stack.enter_context(_filled(count)) for count in (LARGE, SMALL))

        def row(work, read, calls):
            theirs, ours = zip(
                *([timed(lambda s=s: read(s)) for s in (small, large)] for _ in range(calls)), strict=True
            )
            return compared(f"{work}, a million events", "ten thousand", 0.5, ours, theirs)

        rows = [
            row(f"`{' '.join(('events -n 50', *flags))}`", lambda s, f=flags: _events(s, f), 10) for flags in _QUERIES
        ]
        return [*rows, row("A scrape", _scrape, 50)]


@contextlib.contextmanager
def _filled(count):
    """One event a second up to now, from 100 sandboxes; 20 of them are expiries."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder)
        Journal(site.home.database).close()
        start, details = time.time() - count, json.dumps({"host": "api.example.test", "port": 443, "argv": ["true"]})
        events = (
            (start + n, _TYPES[n % 5] if n % (count // 20) else "ttl.expired", f"box-{n % 101}", "bench", details)
            for n in range(count)
        )
        with contextlib.closing(sqlite3.connect(site.home.database)) as database, database:
            database.executemany("INSERT INTO events (time, type, sandbox, actor, details) VALUES (?,?,?,?,?)", events)
        with site:
            site.metrics_url = site.call("GET", "status")["metrics_url"]
            yield site


def _events(site, flags):
    assert site.cli("events", "-n", "50", *flags, env=os.environ | site.variables, check=True).stdout


def _scrape(site):
    with urllib.request.urlopen(site.metrics_url) as reply:
        assert b"stockade_runs_total" in reply.read()
