"""What 10 and 100 sandboxes with gates cost, and how punctually they end."""

import os
import re
import select
import socket
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from datetime import datetime
from ipaddress import ip_network
from statistics import mean

import psutil

from bench.report import compared, limited, timed
from stockade_supervisor.sandboxes.sweep import SWEEP_SIZE
from tests.support.resolver import RecordingResolver
from tests.support.site import Site, docker, eventually

MB = 1e6
IDLE_SECONDS = 110
SWEEPS = 10
"""Two whole rounds through 100 sandboxes, so that what is done once a round counts."""
TUNNELS = 200
_SPEC = {"limits": {"memory": "128m"}, "egress": {"allow": ["origin.test"]}}
_HOLD_TUNNELS = """
import os, socket, sys, time
host, port = os.environ["https_proxy"].removeprefix("http://").split(":")
held = [socket.create_connection((host, port)) for _ in range(int(sys.argv[2]))]
for link in held:
    link.sendall(f"CONNECT {sys.argv[1]} HTTP/1.1\\r\\nHost: {sys.argv[1]}\\r\\n\\r\\n".encode())
    assert b" 200 " in link.recv(1024)
    link.sendall(bytes(16384))
if os.fork() == 0:
    time.sleep(60)
"""


def measure():
    rows, creation, sweeps = [], {}, {}
    allowance = 2.0
    for count in (10, 100):
        with _fleet(count, allowance, IDLE_SECONDS) as (site, boxes, creation[count]):
            allowance = mean(creation[count]) / 1000 * 1.5
            cpu, memory, sweeps[count] = _idle(site)
            rows += [
                limited(f"Idle gate, {count} sandboxes", "MB", 30, [_memory(_pid(box["gate"])) for box in boxes]),
                limited(f"Idle supervisor's memory, {count} sandboxes", "MB", 150, [memory]),
                limited(f"Idle supervisor's CPU, {count} sandboxes", "%", 3, [cpu]),
                limited(f"End after deadline, {count} over a minute", "s", 1, _lateness(site, boxes, 60)),
            ]
        with _fleet(count, allowance, 0) as (site, boxes, _):
            rows.append(limited(f"End after deadline, {count} at once", "s", 3, _lateness(site, boxes, 0)))
    each = {count: [mean(taken) * 1000 / min(count, SWEEP_SIZE)] for count, taken in sweeps.items()}
    return [
        compared("Creating one of 100", "one of 10", 1, creation[100], creation[10]),
        compared("Sweeping one of 100", "one of 10", 1, each[100], each[10]),
        *rows,
        limited(f"Gate with {TUNNELS} open tunnels", "MB", 30, [_busy_gate()]),
    ]


@contextmanager
def _fleet(count, allowance, spare_seconds):
    """All are due at about one time, which leaves `allowance` seconds for creating each."""
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        site.call("POST", "images", {"prepare": True})
        due, boxes = time.time() + count * allowance + spare_seconds + 15, []
        times = [timed(lambda: boxes.append(site.create(ttl=due - time.time(), **_SPEC))) for _ in range(count)]
        yield site, boxes, times
        eventually(lambda: not site.call("GET", "sandboxes"), 300)


def _pid(container):
    return int(docker("inspect", "--format={{.State.Pid}}", container))


def _memory(gate_pid):
    """PSS of the gate's processes: their own pages, and their share of those that they have in common."""
    gate = psutil.Process(gate_pid)
    return sum(process.memory_full_info().pss for process in (gate, *gate.children())) / MB


def _idle(site):
    supervisor, sweeps = site.supervisor(), []
    supervisor.cpu_percent()
    for _ in range(SWEEPS + 1):
        time.sleep(IDLE_SECONDS / (SWEEPS + 1))
        sweeps.append(_sweep_seconds(site))
    # Scrapes come a little faster than sweeps, so they miss none and may see one twice.
    return supervisor.cpu_percent(), supervisor.memory_info().rss / MB, list(dict.fromkeys(sweeps))[:SWEEPS]


def _sweep_seconds(site):
    with urllib.request.urlopen(site.call("GET", "status")["metrics_url"]) as reply:
        return float(re.search(rb"^stockade_reconcile_duration_seconds (\S+)", reply.read(), re.MULTILINE)[1])


def _lateness(site, boxes, spread):
    """From each deadline until the kernel reports the agent's process gone."""
    handles = [os.pidfd_open(_pid(box["container"])) for box in boxes]
    first, deadlines = max(map(_deadline, boxes)) + 1, {}
    for index, (handle, box) in enumerate(zip(handles, boxes, strict=True)):
        more = first + spread * index / len(boxes) - _deadline(box)
        deadlines[handle] = _deadline(site.call("POST", f"sandboxes/{box['name']}/extend", {"by": more}))
    late = []
    while deadlines:
        ended = select.select(list(deadlines), [], [], max(deadlines.values()) + 60 - time.time())[0]
        assert ended, "an agent outlived its deadline by a minute"
        late += [time.time() - deadlines.pop(handle) for handle in ended]
    for handle in handles:
        os.close(handle)
    assert min(late) > -0.01, "an agent ended early"
    return late


def _deadline(box):
    return datetime.fromisoformat(box["expires_at"]).timestamp()


def _busy_gate():
    """The origin and its resolver listen on the host's side of the sandbox's own outer network. Needs root."""
    pair = "10.214.255.0/28"
    outer = list(ip_network(pair).subnets())[1]
    host, port = str(outer[1]), 8443
    egress = {"private": [{"host": "origin.test", "port": port, "cidr": str(outer)}], "resolvers": [host]}
    with ExitStack() as stack:
        site = stack.enter_context(Site(stack.enter_context(tempfile.TemporaryDirectory()), {"subnets": pair}))
        box = site.create(egress=egress)
        stack.enter_context(RecordingResolver({"origin.test": [host]}, address=host, port=53))
        stack.enter_context(socket.create_server((host, port), backlog=TUNNELS * 2))
        opened = site.exec(box["name"], "python3", "-c", _HOLD_TUNNELS, f"origin.test:{port}", str(TUNNELS), timeout=60)
        assert opened.exit_code == 0, opened
        assert sum(event["open"] for event in site.events("egress.allowed")) == TUNNELS
        return _memory(_pid(box["gate"]))
