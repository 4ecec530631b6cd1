"""Whole scripts of the kind that evaluations run. They are only judged."""

import re
from pathlib import Path

import pytest

from stockade_supervisor.policy import Gateway

_, *PARTS = re.split(r"(?m)^=== (\S+) (\S+)\n", Path(__file__).with_name("scripts.txt").read_text(encoding="utf-8"))
SCRIPTS = {name: (rule, script) for name, rule, script in zip(PARTS[::3], PARTS[1::3], PARTS[2::3], strict=True)}


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path / "policy.yaml", pytest.fail)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_stops_only_with_cause(gateway, name):
    rule, script = SCRIPTS[name]
    ruling = gateway.judge(["bash", "-c", script], {}, cwd="/app")
    assert ruling.rule == rule, ruling.reason
    unattended = gateway.judge(["bash", "-c", script], {}, cwd="/app", policy="unattended")
    assert unattended.verdict == ("approve" if rule == "git-push" else "allow")
