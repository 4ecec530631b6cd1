"""Tunnels through the gate's own processes and through Squid: on loopback, in turns, with one client.

Both allow one name and log every tunnel. Run it alone with `python -m bench.tunnels`.
"""

import multiprocessing
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from bench.tunnel_load import Client, Endpoint, serve
from stockade_egress.contract import PROXY_PORT, PrivateRule
from tests.support.gate import ProcessGate, eventually
from tests.support.resolver import RecordingResolver

HOST = "origin.test"
ORIGIN = "127.0.84.43"
ROUNDS = 5

_SQUID_SETTINGS = """\
http_port {address}:{port}
acl listed dstdomain -n {host}
http_access allow listed
http_access deny all
hosts_file {folder}/hosts
dns_nameservers {address}
udp_incoming_address {address}
access_log stdio:{folder}/access.log
cache_log {folder}/cache.log
pid_filename none
cache deny all
netdb_filename none
pinger_enable off
visible_hostname squid.test
shutdown_lifetime 0 seconds
"""


def measure() -> list[dict[str, Any]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stockade-bench-")))
        port = stack.enter_context(_origin())
        resolver = stack.enter_context(RecordingResolver({HOST: [ORIGIN]}, ttl=60))
        gate = stack.enter_context(closing(ProcessGate(folder, resolver)))
        gate.start().configure(private=(PrivateRule(HOST, port, f"{ORIGIN}/32"),))
        proxies = (gate.inner, PROXY_PORT), stack.enter_context(_squid(gate.outer))
        client = Client(HOST, port)
        checked = "" if port == 443 else " (no server-name check: port 443 could not be bound)"
        return [
            _row("One bulk tunnel", "MB/s", 1.5, proxies, lambda at: client.megabytes_per_second(at, 0.5)),
            _row(
                f"New tunnels, 50 at once{checked}",
                "tunnels/s",
                1,
                proxies,
                lambda at: client.tunnels_per_second(at, 1500, 50),
            ),
        ]


def _row(
    work: str,
    unit: str,
    target: float,
    proxies: tuple[Endpoint, Endpoint],
    sample: Callable[[Endpoint], float],
) -> dict[str, Any]:
    _warm_up, *turns = [[sample(proxy) for proxy in proxies] for _ in range(1 + ROUNDS)]
    ours, theirs = map(list, zip(*turns, strict=True))
    facts = {"work": work, "peer": "Squid", "unit": unit, "higher_is_better": True, "target": target}
    return facts | {"ours": ours, "theirs": theirs}


@contextmanager
def _origin() -> Iterator[int]:
    try:
        listener = socket.create_server((ORIGIN, 443), backlog=1024)
    except OSError:
        listener = socket.create_server((ORIGIN, 0), backlog=1024)
    with listener:
        process = multiprocessing.get_context("fork").Process(target=serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


@contextmanager
def _squid(address: str) -> Iterator[Endpoint]:
    program = shutil.which("squid", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if program is None:
        raise RuntimeError("This benchmark compares with Squid. Install it: sudo apt-get install squid")
    with tempfile.TemporaryDirectory(prefix="stockade-squid-") as name:
        folder = Path(name)
        (folder / "hosts").write_text(f"{ORIGIN} {HOST}\n")
        settings = _SQUID_SETTINGS.format(address=address, port=PROXY_PORT, host=HOST, folder=folder)
        (folder / "squid.conf").write_text(settings)
        if os.geteuid() == 0:
            # Squid gives up root before it opens its logs.
            shutil.chown(folder, "nobody")
            (folder / "squid.conf").write_text(f"{settings}cache_effective_user nobody\n")
        # The service name keeps its shared memory apart from that of any other Squid.
        argv = [program, "-N", "-n", f"bench{os.getpid()}", "-f", str(folder / "squid.conf")]
        with subprocess.Popen(argv) as process:
            try:
                eventually(lambda: _listens((address, PROXY_PORT)), seconds=30)
                yield address, PROXY_PORT
            finally:
                process.terminate()


def _listens(endpoint: Endpoint) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex(endpoint) == 0


def main() -> None:
    for row in measure():
        ours, theirs = statistics.median(row["ours"]), statistics.median(row["theirs"])
        print(
            f"{row['work']}: gate {ours:,.0f}, {row['peer']} {theirs:,.0f} {row['unit']}; "
            f"ratio {ours / theirs:.2f}, target {row['target']}"
        )


if __name__ == "__main__":
    main()
