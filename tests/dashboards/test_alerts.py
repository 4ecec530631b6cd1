"""Shows each alert firing and silent, with promtool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from stockade_supervisor.metrics.catalogue import METRICS
from tests.support.needs import need

ROOT = Path(__file__).parents[2]
FILE = ROOT / "dashboards/prometheus/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(FILE.read_text())["groups"][0]["rules"]}
UP, SWEEP = 'up{job="stockade"}', "stockade_last_reconcile_timestamp_seconds"
RUN, EXPIRY = (
    "stockade_last_unsandboxed_run_timestamp_seconds",
    'stockade_sandbox_expiry_timestamp_seconds{sandbox="a"}',
)
RUNNING, QUARANTINED = (
    f'stockade_sandbox_state{{sandbox="a",state="{state}"}}' for state in ("running", "quarantined")
)
BLOCKS = [f'stockade_blocks_total{{source="egress",reason="{reason}"}}' for reason in ("not_allowed", "ip_literal")]
USED, QUOTA = (f'stockade_sandbox_disk_{name}{{sandbox="a"}}' for name in ("bytes", "limit_bytes"))
FREE, SIZE = (f'stockade_disk_{name}_bytes{{disk="home"}}' for name in ("free", "size"))
INTERVAL = {"stockade_reconcile_interval_seconds": "10x120"}

# Samples are a minute apart, and each case is judged at the second hour: 7,200 s. Firing cases, then silent ones.
CASES = {
    "UnsandboxedRun": (
        [{RUN: "_x119 7150x1"}, {RUN: "0x89 5400 stale"}],
        [{RUN: "0x120"}, {RUN: "3000x120"}],
    ),
    "SupervisorDown": ([{UP: "1x110 0x9"}, {}], [{UP: "1x120"}, {UP: "1x119 0"}]),
    "EngineDown": ([{"stockade_engine_up": "1x110 0x9"}], [{"stockade_engine_up": "1x119 0"}]),
    "JournalFailing": ([{"stockade_journal_up": "1x110 0x9"}], [{"stockade_journal_up": "1x120"}]),
    "ReconcilerStalled": (
        [{SWEEP: "6000x120", **INTERVAL}],
        [{SWEEP: "0+60x120", **INTERVAL}, {SWEEP: "6000x120", **dict.fromkeys(INTERVAL, "3600x120")}],
    ),
    "SandboxOverdue": (
        [{EXPIRY: "7100x120", RUNNING: "1x120"}],
        [{EXPIRY: "7100x120", RUNNING: "0x120"}, {EXPIRY: "9000x120", RUNNING: "1x120"}],
    ),
    "SandboxQuarantined": ([{QUARANTINED: "1x120"}], [{QUARANTINED: "0x120", RUNNING: "1x120"}]),
    "BlockSurge": ([dict.fromkeys(BLOCKS, "0+6x120")], [dict.fromkeys(BLOCKS, "9000+1x120")]),
    "TimeoutSurge": ([{"stockade_timeouts_total": "0+2x120"}], [{"stockade_timeouts_total": "500x115 503x4"}]),
    "SandboxDiskNearlyFull": (
        [{USED: "95x120", QUOTA: "100x120"}],
        [{USED: "85x120", QUOTA: "100x120"}, {USED: "95x120"}],
    ),
    "HostDiskNearlyFull": ([{FREE: "5x120", SIZE: "100x120"}], [{FREE: "15x120", SIZE: "100x120"}]),
    "ApprovalWaiting": (
        [{"stockade_approval_wait_seconds": "0x113 0+60x6"}],
        [{"stockade_approval_wait_seconds": "60x120"}],
    ),
}


def test_every_alert_has_cases_a_runbook_entry_and_real_metrics():
    assert {f"Stockade{name}" for name in CASES} == RULES.keys()
    assert set(re.findall(r"^## (Stockade\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)) == RULES.keys()
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert set(re.findall(r"stockade_\w+", rule["expr"])) <= {metric.name for metric in METRICS}


@pytest.mark.slow
def test_each_alert_fires_and_stays_silent(tmp_path):
    need(shutil.which("promtool"), "promtool")
    tests = [
        {
            "name": f"{name} {series}",
            "interval": "1m",
            "input_series": [{"series": key, "values": values} for key, values in series.items()],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Stockade{name}", alertstate="firing"}})',
                    "eval_time": "2h",
                    "exp_samples": [{"labels": "{}", "value": 1}] if series in firing else [],
                }
            ],
        }
        for name, (firing, silent) in CASES.items()
        for series in (*firing, *silent)
    ]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
