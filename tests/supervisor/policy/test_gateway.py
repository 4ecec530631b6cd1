"""policy.yaml, its reloading, and the limits on a command."""

from pathlib import Path

import pytest

from stockade.schema import render
from stockade_supervisor.policy import Gateway
from stockade_supervisor.policy.rules.policy_file import Policy

RULES = """rules:
  - {id: db, command: [psql], verdict: block, reason: Use the replica.}
  - {id: plan, command: [make, deploy], when: {phase: plan}, verdict: approve}
"""
STRICT = """default: block
rules:
  - {id: ls, command: [ls], verdict: allow}
  - {id: git, command: [git], verdict: allow}
  - {id: test, command: [make, test], verdict: allow}
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.yaml"


@pytest.mark.parametrize(
    ("policy", "script", "phase", "expected"),
    [
        (RULES, "ls | sudo /usr/bin/psql -c x", "", "block db"),
        (RULES, "echo psql", "", "allow default"),
        (RULES, "make -C app build deploy", "plan", "approve plan"),
        (RULES, "make deploy", "act", "allow default"),
        (RULES, "make deploy-docs", "plan", "allow default"),
        (RULES, 'make "$goal"', "plan", "approve unknown-code"),
        (RULES, "$PG/bin/psql", "", "block db"),
        (RULES, "tools/ps?l", "", "approve unknown-code"),
        (RULES, 'for t in t/*.sh; do "$t"; done', "", "allow default"),
        (STRICT, "$X/ls", "", "block default"),
        (STRICT, "t/*.sh", "", "block default"),
        ("rules: [{id: never, command: [git, push], verdict: block}]", "git push -n", "", "block never"),
        (STRICT, "cd src && timeout 5 ls", "", "allow ls"),
        (STRICT, "ls; id", "", "block default"),
        (STRICT, "./ls", "", "block default"),
        (STRICT, "make -f test deploy", "", "block default"),
        (STRICT, "bash script.sh", "", "block default"),
        (STRICT, "git push", "", "approve git-push"),
    ],
)
def test_operator_rules(path, policy, script, phase, expected):
    path.write_text(policy)
    ruling = Gateway(path, pytest.fail).judge(["sh", "-c", script], {"phase": phase})
    assert f"{ruling.verdict} {ruling.rule}" == expected


def test_reloading_keeps_the_last_good_policy(path):
    reports = []
    gateway = Gateway(path, reports.append)
    for text in (RULES, RULES.replace("id: plan", "id: db")):
        path.write_text(text)
        gateway.refresh()
        gateway.refresh()
        assert gateway.judge(["psql"], {}).reason == "Use the replica."
    assert reports == [None, gateway.problem]
    assert "line 3" in gateway.problem
    assert "db" in gateway.rule_ids()
    path.unlink()
    gateway.refresh()
    assert (gateway.judge(["psql"], {}).verdict, gateway.problem) == ("allow", None)


@pytest.mark.parametrize("spoil", [Path.mkdir, lambda p: p.symlink_to("gone"), lambda p: p.write_text("rules: [")])
def test_a_bad_file_at_start_up_blocks_everything(path, spoil):
    spoil(path)
    reports = []
    ruling = Gateway(path, reports.append).judge(["true"], {})
    assert (ruling.verdict, ruling.rule, len(reports)) == ("block", "invalid-policy", 1)
    assert reports[0] in ruling.reason


@pytest.mark.parametrize("opener", ["$(", "( ", "{ ", '"${x:-', "if ", "$((", "eval ", "env ", "f() ", "<("])
def test_deep_nesting_is_refused(path, opener):
    ruling = Gateway(path, pytest.fail).judge(["bash", "-c", opener * 5000 + "true"], {})
    assert (ruling.verdict, ruling.rule) == ("block", "too-complex")
    assert "48 levels" in ruling.reason


def test_large_commands_pass_up_to_the_limit(path):
    judge = Gateway(path, pytest.fail).judge
    assert judge(["echo", *["1234567"] * 131072], {}).verdict == "allow"
    assert judge(["sh", "-c", 'grep -n "$x" a.txt | sort > out\n' * 4096], {}).verdict == "allow"
    assert judge(["echo", "x" * 2**21], {}).rule == "too-complex"


def test_a_file_caught_in_the_middle_of_a_save_drops_no_rule(path):
    path.write_text(RULES)
    gateway = Gateway(path, lambda problem: None)
    path.write_text("")
    gateway.refresh()
    assert gateway.judge(["psql"], {}).verdict == "block"
    assert "is empty" in gateway.problem


def test_the_schema_is_current():
    assert (Path(__file__).parents[3] / "docs/schema/policy.json").read_text() == render(Policy)
