"""`policy: unattended` through a real supervisor: its events, its hint, and the operator's ban."""

import json

import pytest

from stockade.errors import Refused
from tests.support.site import Site

pytestmark = [pytest.mark.slow, pytest.mark.docker]
UNREAD = ("sh", "-c", '"$(echo ohce | tr ohce echo)" ran')
CURE = "With `policy: unattended`"


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "home") as site:
        site.home.policy.write_text("rules: [{id: ask, command: [id], verdict: approve}]")
        yield site


def test_a_run_journals_each_waiver_with_secrets_masked(site):
    refused = site.run(*UNREAD)
    assert (refused.outcome, CURE in refused.reason, site.events("policy.waived")) == ("approval_required", True, [])

    script = '"$(echo ohce | tr ohce echo)" "$API_TOKEN"\necho "unclosed'
    token = "made-up-value" + "0" * 100  # longer than a reason's quote
    result = site.run("sh", "-c", script, policy="unattended", env={"API_TOKEN": token})
    assert result.stdout == f"{token}\n"
    events, run = site.events("policy.waived"), site.events("run.finished")[-1]["run"]
    assert sorted((each["rule"], each["run"], each["argv"][2]) for each in events) == [
        ("unknown-code", run, script),
        ("unparsed", run, script),
    ]
    assert "made-up-value" not in json.dumps(events)
    assert any("[masked]" in each["reason"] for each in events)
    assert "unknown-code: sh -c" in site.cli("events", "--type", "policy.waived").stdout


def test_a_waiver_is_journalled_only_once_the_command_may_run(site):
    argv = ("sh", "-c", f"{UNREAD[2]}; id -u")
    assert CURE not in site.run(*argv).reason
    asked = site.run(*argv, policy="unattended")
    assert (asked.outcome, "Rule ask" in asked.reason, site.events("policy.waived")) == ("approval_required", True, [])
    token = site.call("POST", f"approvals/{asked.approval_id}/approve")["token"]
    assert site.run(*argv, policy="unattended", approval=token).stdout.startswith("ran\n")
    assert [each["rule"] for each in site.events("policy.waived")] == ["unknown-code"]


def test_an_exec_has_its_sandboxs_policy_until_the_operator_forbids_it(site):
    standard, unattended = (site.create(policy=each)["name"] for each in ("standard", "unattended"))
    assert CURE in site.exec(standard, *UNREAD).reason
    assert site.exec(unattended, *UNREAD).stdout == "ran\n"

    site.configure(policies=["standard"])
    assert "unattended" not in site.exec(standard, *UNREAD).reason
    refused = site.exec(unattended, *UNREAD)
    assert (refused.outcome, "since forbidden" in refused.reason) == ("approval_required", True)
    assert [each["sandbox"] for each in site.events("policy.waived")] == [unattended]


def test_check_takes_a_policy_and_journals_nothing(site):
    standard, unattended = (site.cli("check", *flags, "--", *UNREAD) for flags in ([], ["--policy", "unattended"]))
    assert (standard.returncode, CURE in standard.stdout) == (126, True)
    assert (unattended.returncode, "waives unknown-code" in unattended.stdout) == (0, True)
    assert not site.events("policy.waived")
    assert "unattended" in site.cli("check", "--policy", "lax", "--", "true").stderr

    site.configure(policies=["standard"])
    with pytest.raises(Refused, match="`policies`"):
        site.call("POST", "check", {"argv": ["true"], "policy": "unattended"})
