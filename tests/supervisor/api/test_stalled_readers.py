"""A reader that stalls holds little of the supervisor's memory, and gets everything when it goes on."""

import contextlib
import json
import sqlite3
import time

import pytest

from stockade import Sandbox
from stockade.client import connection, wire
from stockade.client.exchange import Exchange
from stockade_supervisor.journal import Journal
from tests.support.site import eventually

READERS = 8
SIZE = 8 << 20


@contextlib.contextmanager
def stalled(site, method, path, payload=b""):
    """Yields one of the readers. Together they would hold 64 MiB, if the supervisor kept their answers."""
    supervisor = site.supervisor()
    before, links = supervisor.memory_info().rss, []
    with contextlib.ExitStack() as stack:
        for _ in range(READERS):
            links.append(stack.enter_context(contextlib.closing(connection.begin(method, path, home=site.home))))
            links[-1].send(payload)
        for link in links:
            assert link.status() == 200
            link._reader.peek(1)

        def is_at_rest():
            used = sum(supervisor.cpu_times()[:2])
            time.sleep(0.5)
            return sum(supervisor.cpu_times()[:2]) - used < 0.03

        eventually(is_at_rest, 120)
        assert supervisor.memory_info().rss - before < 24 << 20
        yield links[0]


def test_events(engineless):
    journal = Journal(engineless.home.database, lambda: ())
    with journal.transaction():
        for number in range(2048):
            journal.record("test.long", number=number, text="é" * 700)
    journal.close()
    whole = engineless.events("test")
    assert [event["number"] for event in whole] == list(range(2048))
    with stalled(engineless, "GET", "/v1/events?type=test&limit=10000") as link:
        assert int(link.headers["content-length"]) > SIZE
        with contextlib.closing(sqlite3.connect(engineless.home.database)) as database, database:
            database.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", (whole[1000]["id"], whole[1999]["id"]))
        assert json.loads(link.body()) == whole[:1000] + whole[2000:]


@pytest.mark.docker
def test_logs_and_downloads(site):
    script = f"yes $(printf %0999d 0) | head -c {SIZE} | tee /data/file; touch /data/done; sleep 999"
    with Sandbox.create(command=["sh", "-c", script], grace=0) as box:
        eventually(lambda: len(box.list_files("/data")) == 2, 120)
        for route, request in (("logs", {"follow": True}), ("files/pack", {"path": "/data"})):
            frame = wire.pack(wire.Frame.REQUEST, json.dumps(request).encode())
            with stalled(site, "POST", f"/v1/sandboxes/{box.name}/{route}", frame):
                pass


@pytest.mark.docker
def test_a_stopped_sandbox_gives_a_slow_reader_the_end_of_a_file(site):
    """Docker drops what is left in the pipe two seconds after an exit. How much fits on the way there varies."""
    with Sandbox.create(grace=0) as box:
        box.write_file("file", bytes(SIZE))
        box.stop()
        sizes = range(1 << 19, 2 << 20, 1 << 17)
        path = f"/v1/sandboxes/{box.name}/files/read"
        readers = [iter(Exchange(path, {"path": "file", "length": size})) for size in sizes]
        firsts = [next(reader) for reader in readers]
        time.sleep(3)
        assert [sum(len(data) for _, data in (first, *rest)) for first, rest in zip(firsts, readers, strict=True)] == [
            *sizes
        ]
