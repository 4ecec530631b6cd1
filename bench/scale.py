"""What 10 and 300 sandboxes with gates cost, and how punctually they end."""

import os
import re
import select
import socket
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from ipaddress import ip_network
from itertools import pairwise

import psutil

from bench.report import compared, limited, timed
from tests.support.resolver import RecordingResolver
from tests.support.site import Site, eventually, inspect

MB = 1e6
FEW = 10
IDLE_SECONDS = 40
SCRAPE_SECONDS = 10
SWEEP_SAMPLES = 3
SWEEP_SECONDS = 6
"""Of each sample: several rounds through all sandboxes, so that what is done once a round counts."""
_CONFIG = {"ceilings": {"sandboxes": 1000}, "memory_overcommit": 100}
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


def measure(many=300):
    rows, creation, sweeps = [], {}, {}
    for count in (FEW, many):
        with _fleet(count) as (site, boxes, creation[count]):
            cpu, memory = _idle(site, boxes)
            gates = [_memory(_pid(box["gate"])) for box in boxes]
            sweeps[count] = _sweep_costs(site, boxes)
            rows += [
                limited(f"Idle gate, {count} sandboxes", "MB", 30, gates),
                limited(f"Idle supervisor's memory, {count} sandboxes", "MB", 150, [memory]),
                limited(f"Idle supervisor's CPU, {count} sandboxes", "%", 3, [cpu]),
                limited(f"End after deadline, {count} over a minute", "s", 1, _lateness(site, boxes, 60)),
            ]
        with _fleet(count) as (site, boxes, _):
            rows.append(limited(f"End after deadline, {count} at once", "s", 1, _lateness(site, boxes, 0)))
    return [
        compared(f"Creating one of the last {FEW} of {many}", f"one of {FEW}", 0, creation[many], creation[FEW]),
        compared(f"Sweeping one of {many}, CPU time", f"one of {FEW}", 1 / 1.3, sweeps[many], sweeps[FEW]),
        *rows,
        limited(f"Gate with {TUNNELS} open tunnels", "MB", 30, [_busy_gate()]),
    ]


@contextmanager
def _fleet(count):
    """The last few are created one at a time, and timed."""
    with tempfile.TemporaryDirectory() as folder, Site(folder, _CONFIG) as site, ThreadPoolExecutor(3) as threads:
        site.call("POST", "images", {"prepare": True})
        boxes = []
        while (batch := min(count - FEW - len(boxes), 9)) > 0:
            boxes += threads.map(lambda ttl: site.create(ttl=ttl, **_SPEC), [2 * _margin(boxes)] * batch)
            _keep(site, boxes)
        times = []
        for _ in range(FEW):
            times.append(timed(lambda: boxes.append(site.create(ttl=2 * _margin(boxes), **_SPEC))))
            _keep(site, boxes)
        yield site, boxes, times
        eventually(lambda: not site.objects("volume"), 900)


def _margin(boxes):
    return 15 + len(boxes) / 12


def _keep(site, boxes, seconds=0):
    """See that each outlives these seconds by a margin. Lives are short, as no deadline can be brought forward."""
    margin = _margin(boxes)
    for box in boxes:
        if (left := _deadline(box) - time.time() - seconds) < margin:
            more = max(2 * margin - seconds, margin + 1) - left
            box |= site.call("POST", f"sandboxes/{box['name']}/extend", {"by": more})


def _pid(container):
    return inspect(container)["State"]["Pid"]


def _memory(gate_pid):
    """PSS of the gate's processes: their own pages, and their share of those that they have in common."""
    gate = psutil.Process(gate_pid)
    return sum(process.memory_full_info().pss for process in (gate, *gate.children())) / MB


def _scrape(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read()


def _idle(site, boxes):
    _keep(site, boxes, IDLE_SECONDS)
    supervisor, url = site.supervisor(), site.call("GET", "status")["metrics_url"]
    time.sleep(3)
    supervisor.cpu_percent()
    for _ in range(IDLE_SECONDS // SCRAPE_SECONDS):
        time.sleep(SCRAPE_SECONDS)
        _scrape(url)
    return supervisor.cpu_percent(), supervisor.memory_info().rss / MB


def _restart(site, boxes, **config):
    """A new supervisor asks Docker about every network at once, and extends no sandbox until it has the answer."""
    _keep(site, boxes, len(boxes) / 2)
    site.configure(**_CONFIG, **config)
    site.call("GET", "status")


def _sweep_costs(site, boxes):
    """All CPU time of the supervisor and of dockerd while sweeps follow each other closely, in ms for each check.

    So the search for strays is in it, and so is whatever else the two do meanwhile.
    """
    (engine,) = (each for each in psutil.process_iter(["name"]) if each.info["name"] == "dockerd")
    _restart(site, boxes, sweep_interval=0.001)
    url = site.call("GET", "status")["metrics_url"]
    processes = site.supervisor(), engine

    def checks():
        return float(re.search(rb"^stockade_sweep_checks_total (\S+)", _scrape(url), re.MULTILINE)[1])

    def reading(pause):
        time.sleep(pause)
        return checks(), sum(sum(process.cpu_times()[:2]) for process in processes)

    # The first two looks still ask Docker about each network. An extension waits for one look, and brings the next.
    for box in boxes * 2:
        box |= site.call("POST", f"sandboxes/{box['name']}/extend", {"by": _margin(boxes)})
    _keep(site, boxes, SWEEP_SAMPLES * SWEEP_SECONDS)
    readings = [reading(0), *(reading(SWEEP_SECONDS) for _ in range(SWEEP_SAMPLES))]
    _restart(site, boxes)
    return [(spent - before) * 1000 / (done - begun) for (begun, before), (done, spent) in pairwise(readings)]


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
