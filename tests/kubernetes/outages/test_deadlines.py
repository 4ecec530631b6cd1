"""An extended deadline holds while parts of the cluster are down. The processes are watched from the host."""

import time

import pytest

from tests.support import cluster
from tests.support.boxes import on_demand
from tests.support.commands import nap, sleepers
from tests.support.pods import node_of
from tests.support.site import eventually

TTL, EXTENSION, LATEST = 8, 8, 5
# It tries all that its user may do to the process that is to end it, and then keeps its cores busy.
STUBBORN = """
    trap '' TERM HUP
    renice -n 19 -p 1; chrt --idle -p 0 1
    for signal in STOP KILL CHLD INT; do (while :; do kill -$signal 1; done) & done
    for number in $(seq 100); do (sleep 5; while :; do :; done) & done
    exec sleep {}
"""
AGENTS = pytest.mark.parametrize("script", ["trap '' TERM; exec sleep {}", STUBBORN], ids=["idle", "stubborn"])


def extended(site, script):
    box = on_demand(site, command=["sh", "-c", script.format(long := nap())], ttl=TTL, grace=0)
    first = box.deadline
    box.do("extend", by=EXTENSION)
    assert box.deadline == pytest.approx(first + EXTENSION, abs=0.01)
    eventually(lambda: sleepers(long))
    return box, box.deadline, long


def lateness(long, deadline):
    assert time.time() < deadline - 1, "the fault came too late to show anything"
    while sleepers(long) and time.time() < deadline + 60:
        time.sleep(0.02)
    print(f"It ended {(late := time.time() - deadline):.2f} s after its deadline.")
    return late


@AGENTS
def test_without_the_supervisor_and_the_api_server(site, script):
    box, deadline, long = extended(site, script)
    site.kill()
    with cluster.api_stopped():
        assert 0 <= lateness(long, deadline) < LATEST
    assert box.until("ttl.expired")
    box.until("sandbox.removed")


@AGENTS
def test_without_the_kubelet_either(site, script):
    box, deadline, long = extended(site, script)
    node = node_of(box)
    site.kill()
    with cluster.kubelet_stopped(node), cluster.api_stopped():
        assert 0 <= lateness(long, deadline) < LATEST
    assert box.until("ttl.expired")
