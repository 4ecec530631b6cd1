"""An engine that goes and comes back, behind a relay of the test's own."""

import contextlib
import json
import socket
import threading

import pytest

from stockade.host.engine_address import resolve_engine
from tests.support.commands import client, nap, settled, sleepers
from tests.support.site import Site, eventually


@contextlib.contextmanager
def relay(path, engine):
    """While this lasts, `path` leads to the engine."""
    links = []

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                links.extend(pair := (listener.accept()[0], socket.socket(socket.AF_UNIX)))
                pair[1].connect(engine)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        path.unlink()
        for link in (listener, *links):
            with link, contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


@pytest.mark.docker
def test_an_engine_that_goes_is_an_error_and_one_that_comes_back_is_used(tmp_path_factory):
    folder, long = tmp_path_factory.mktemp("home"), nap()
    engine, path = resolve_engine(), folder / "e.sock"
    with Site(folder, {"pool": {"size": 1}}, DOCKER_HOST=f"unix://{path}") as site:
        assert site.run("true").isolation == "bubblewrap"
        pid = site.supervisor().pid
        with contextlib.ExitStack() as up:
            up.enter_context(relay(path, engine))
            assert site.run("true").isolation == "docker"
            with client("run", "--json", "--timeout", "150", "--", "sleep", long) as process:
                eventually(lambda: sleepers(long))
                up.close()
                result = json.loads(process.communicate(timeout=60)[0])
        assert (result["outcome"], result["exit_code"], result["isolation"]) == ("error", 125, "docker")
        assert site.run("true").isolation == "bubblewrap"
        with relay(path, engine):
            assert (site.run("echo", "back").stdout, site.supervisor().pid) == ("back\n", pid)
            # What the outage has left goes once the supervisor has noticed the engine's return.
            eventually(lambda: len(settled(site)) == len(site.objects()) and not sleepers(long), 60)
            site.stop()
            eventually(lambda: not site.objects())
