"""/metrics and the health checks of a real supervisor, which here has no engine."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from stockade.host.monitoring_files import targets_folder
from stockade.outcomes import Isolation, Outcome
from stockade_supervisor.api.requests import Serving
from stockade_supervisor.metrics import server
from tests.support.needs import need
from tests.support.ports import unused_port
from tests.support.prometheus import AS_PROMETHEUS, Scrape, get, metrics_url
from tests.support.site import eventually

pytestmark = pytest.mark.slow


def targets(site):
    return json.loads((targets_folder(site.home) / "supervisor.json").read_text())[0]["targets"]


def test_a_fresh_home_has_zeroes_and_is_healthy_but_not_ready(engineless):
    scrape, url = Scrape(engineless), metrics_url(engineless)
    runs = [each.value for each in scrape.samples if each.name == "stockade_runs_total"]
    assert runs == [0] * len(Outcome) * len(Isolation)
    for name in ("fallbacks_total", "timeouts_total", "ttl_expirations_total", "pool_total", "sandboxes", "engine_up"):
        assert scrape(name) == 0, name
    assert scrape("blocks_total", source="egress", reason="not_allowed") == 0
    assert scrape("drift_total", kind="limits", action="repaired") == 0
    assert "process_resident_memory_bytes" in scrape.text
    assert get(url.replace("metrics", "healthz")) == (200, "ok\n")
    status, text = get(url.replace("metrics", "readyz"))
    assert status == 503 and "Docker" in text
    assert get(f"{url}?home=another")[0] == 404
    assert targets(engineless) == [url.split("/")[2]]


def test_the_first_run_shows_as_an_increase_and_outlives_restarts_and_pruning(engineless):
    began = time.time()
    engineless.run("true", fallback="host")
    assert [Scrape(engineless, AS_PROMETHEUS)("fallbacks_total") for _ in range(2)] == [0, 1]
    engineless.stop()
    assert eventually(lambda: Scrape(engineless)("last_unsandboxed_run_timestamp_seconds")) >= began
    engineless.configure(retention={"age": "1s"})
    eventually(lambda: not engineless.events("run"))
    scrape = Scrape(engineless, AS_PROMETHEUS)
    assert scrape("runs_total", outcome="exited", isolation="none") == scrape("fallbacks_total") == 1
    need(shutil.which("promtool"), "promtool")
    checked = subprocess.run(["promtool", "check", "metrics"], input=scrape.text, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_taken_port_is_reported_and_tried_again(engineless):
    with socket.create_server(("127.0.0.1", unused_port())) as holder:
        address = os.environ["STOCKADE_METRICS"] = f"127.0.0.1:{holder.getsockname()[1]}"
        assert engineless.run("true", fallback="host").exit_code == 0
        assert address in engineless.cli("supervisor", "status").stderr
        assert metrics_url(engineless) is None and targets(engineless) == []
        assert "metrics are not served" in engineless.home.log.read_text()
    assert eventually(lambda: metrics_url(engineless)) == f"http://{address}/metrics"
    assert [event["type"] for event in engineless.events("metrics")] == ["metrics.unavailable", "metrics.available"]
    assert engineless.call("GET", "status")["problems"] == [] and targets(engineless) == [address]


def test_an_on_demand_supervisor_stays_only_while_it_is_scraped(engineless):
    engineless.configure(idle_exit="3s")
    url, until = metrics_url(engineless), time.monotonic() + 6
    while time.monotonic() < until:
        assert get(url)[0] == 200
        time.sleep(0.2)
    eventually(lambda: not engineless.home.socket.exists())


async def test_a_loop_that_dies_is_shown_and_begun_again(monkeypatch):
    monkeypatch.setattr(server, "_REVIVE_SECONDS", 0.01)
    serving, attempts = Serving(), []

    async def loop():
        attempts.append(1)
        if len(attempts) == 1:
            raise RuntimeError

    kept = asyncio.create_task(server._keep("sampling", loop, serving))
    await asyncio.sleep(0)
    assert "sampling failed" in serving.metrics_problem
    await kept
    assert len(attempts) == 2 and serving.metrics_problem is None
