"""The one-line summaries of events."""

import pytest

from stockade_cli.views.events import summary

RAN = {"type": "run.finished", "outcome": "exited", "exit_code": 0, "isolation": "docker", "duration_ms": 1}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"type": "policy.waived", "rule": "unparsed"}, "unparsed: id"),
        ({"type": "policy.blocked", "rule": "r", "profile": "root"}, "r (root): id"),
        (RAN | {"profile": "strict"}, "exit 0: id"),
        (RAN | {"outcome": "error", "isolation": "none", "duration_ms": 0}, "error UNSANDBOXED: id"),
        (RAN | {"profile": "root", "user": "nobody"}, "exit 0 (root) as nobody: id"),
        ({"type": "sandbox.created", "spec": {"image": "app", "ttl": 60}}, "app, ttl 1m"),
        ({"type": "sandbox.created", "spec": {"image": "app", "ttl": 60, "profile": "root"}}, "app (root), ttl 1m"),
    ],
)
def test_a_summary_shows_waivers_the_root_profile_and_the_user(event, expected):
    assert summary(event | {"argv": ["id"]}) == expected
