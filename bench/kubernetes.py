"""Fifty sandboxes on a cluster of two nodes, and commands beside kubectl's. It starts that cluster itself."""

import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import stockade
from bench.report import limited, paced, timed
from tests.support import cluster
from tests.support.pods import TO_ORIGIN
from tests.support.site import Site, eventually

ROOT = Path(__file__).parents[1]
SANDBOXES = 50
IDLE_SECONDS = 60
_AT_ONCE = 4


def measure():
    argv = [ROOT / "scripts/with-cluster", sys.executable, "-m", "bench.kubernetes"]
    return json.loads(subprocess.check_output(argv, cwd=ROOT, text=True).splitlines()[-1])


def _in_cluster():
    with tempfile.TemporaryDirectory() as home, Site(home) as site, ThreadPoolExecutor(_AT_ONCE) as threads:
        _count_calls()
        first = stockade.Sandbox.create(**TO_ORIGIN)
        rows, few = _commands(first), _idle(site)
        boxes, creations = [first], []

        def create(_):
            creations.append(timed(lambda: boxes.append(stockade.Sandbox.create(**TO_ORIGIN))) / 1000)

        coming = timed(lambda: list(threads.map(create, range(SANDBOXES - 1)))) / 1000
        assert all(box.exec(["true"]).ok for box in boxes)
        many, pods = _idle(site), _pod_memory()
        site.stop()
        resuming = timed(lambda: _ok(boxes[-1].exec(["true"]))) / 1000
        going = timed(lambda: list(threads.map(stockade.Sandbox.remove, boxes))) / 1000
        rows += _runs(site)
        site.stop()
        left = _left(site)
        drift = len(site.events("drift.detected"))
    return [
        *rows,
        limited(f"Creating one sandbox, {_AT_ONCE} at once", "s", None, creations),
        limited(f"Creating {SANDBOXES}", "s", None, [coming]),
        limited(f"Removing {SANDBOXES}", "s", None, [going]),
        limited("Pods, claims and volumes left", "objects", 0, [left]),
        limited("Drift that was reported", "events", 0, [drift]),
        limited(f"Idle for {IDLE_SECONDS} s: API calls, with 1 sandbox", "calls", None, [few["calls"]]),
        limited(f"The same with {SANDBOXES}", "calls", few["calls"] + 2, [many["calls"]]),
        *(limited(f"Idle: the supervisor's CPU, with {n}", "%", None, [each["cpu"]]) for n, each in _both(few, many)),
        *(limited(f"Idle: its memory, with {n}", "MB", None, [each["memory"]]) for n, each in _both(few, many)),
        *(limited(f"Idle: its open files, with {n}", "files", None, [each["files"]]) for n, each in _both(few, many)),
        limited("A gate's memory", "MB", None, pods),
        limited(f"From a supervisor's start to an `exec`, with {SANDBOXES}", "s", None, [resuming]),
    ]


def _both(few, many):
    return (1, few), (SANDBOXES, many)


def _ok(result):
    assert result.ok, result


def _commands(box):
    pod, data = box.info().container, bytes(100 << 20)

    def ours():
        _ok(box.exec(["true"]))

    def theirs():
        cluster.kubectl("exec", pod, "--container=agent", "--", "true")

    def copy():
        box.write_file("file", data)
        assert box.read_file("file") == data

    return [
        paced("A warm `exec`", "`kubectl exec`", 5, ours, theirs),
        paced("The same, back to back", "`kubectl exec`", 5, ours, theirs, pause=0),
        limited("100 MiB in and out again", "ms", None, [timed(copy) for _ in range(3)]),
    ]


def _runs(site):
    def run():
        _ok(stockade.run(["true"], fallback="none"))

    cold, warm = timed(run), []
    for _ in range(10):
        eventually(lambda: (pool := site.call("GET", "pools")["run"])["ready"] and not pool["starting"], 120)
        warm.append(timed(run))
    return [
        limited("A run, from the pool", "ms", None, warm),
        limited("A run, with no pod waiting", "ms", None, [cold]),
    ]


def _count_calls():
    """A flow schema of its own makes the API server count the supervisor's requests, and no one else's."""
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": cluster.NAMESPACE, "name": "stockade"}}
    rule = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")} | {"clusterScope": True}
    spec = {"priorityLevelConfiguration": {"name": "workload-low"}, "matchingPrecedence": 2}
    spec["rules"] = [{"subjects": [subject], "resourceRules": [rule]}]
    kind = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema"}
    cluster.apply(kind | {"metadata": {"name": "counted"}, "spec": spec})


def _calls():
    """That schema misses execs and logs, which the server counts by their verb. Nobody else makes any meanwhile."""
    metrics = cluster.kubectl("get", "--raw=/metrics")
    counted = re.findall(
        r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="counted".* (\d+)$', metrics, re.M
    )
    streams = re.findall(r'^apiserver_request_total\{.*subresource="(?:exec|log)".* (\d+)$', metrics, re.M)
    assert counted, "the supervisor's calls so far were counted"
    return sum(map(int, (*counted, *streams)))


def _idle(site):
    time.sleep(5)
    supervisor = site.supervisor()
    calls, cpu = _calls(), sum(supervisor.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return {
        "cpu": (sum(supervisor.cpu_times()[:2]) - cpu) / IDLE_SECONDS * 100,
        "calls": _calls() - calls,
        "memory": supervisor.memory_info().rss / 1e6,
        "files": supervisor.num_fds(),
    }


def _pod_memory():
    """The proportional share of each gate's timer, steward and proxy."""
    timers = [
        each
        for each in psutil.process_iter(["cmdline"])
        if each.info["cmdline"][-1:] == ["gate"] and each.parent().cmdline()[-1:] != ["gate"]
    ]
    return [sum(each.memory_full_info().pss for each in (timer, *timer.children())) / 1e6 for timer in timers]


def _left(site):
    def count():
        return len(cluster.objects(site.home.id)) + len(cluster.kubectl_json("get", "pv")["items"])

    give_up = time.monotonic() + 60
    while (left := count()) and time.monotonic() < give_up:
        time.sleep(1)
    return left


if __name__ == "__main__":
    print(json.dumps(_in_cluster()))
