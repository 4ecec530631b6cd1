"""`events` against a journal that the test fills."""

import json
import subprocess
import time

import pytest

from stockade_cli.commands.events import GLANCE, PAGE
from stockade_supervisor.journal import Journal
from tests.support.site import STOCKADE

pytestmark = pytest.mark.slow
MANY = 2 * PAGE + 5


@pytest.fixture
def filled(engineless):
    journal = Journal(engineless.home.database)
    with journal.transaction():
        journal.revise("old", "test.old", time.time() - 7200, "a", "someone", {})
        for number in range(MANY):
            journal.record("test.new", sandbox="ab"[number % 2], number=number)
    journal.close()
    return engineless


def numbers(site, *flags):
    return [
        json.loads(line).get("number") for line in site.cli("events", "--json", *flags, check=True).stdout.splitlines()
    ]


def test_filters_and_json_give_every_match(filled):
    assert numbers(filled) == [None, *range(MANY)]
    assert numbers(filled, "--since", "1h") == numbers(filled, "--type", "test.new") == list(range(MANY))
    assert numbers(filled, "--sandbox", "b", "--type", "test.*") == list(range(1, MANY, 2))
    assert numbers(filled, "-n", 2) == [MANY - 2, MANY - 1]
    assert numbers(filled, "-n", PAGE + 1) == list(range(MANY))[-PAGE - 1 :]
    assert numbers(filled, "--since", "2999-01-01T00:00Z") == []
    assert len(filled.cli("events", "--sandbox", "b").stdout.splitlines()) == MANY // 2
    glance = filled.cli("events")
    assert len(glance.stdout.splitlines()) == GLANCE and f"last {GLANCE}" in glance.stderr


@pytest.mark.parametrize("since", ["yesterday", "2030-13-01", "-1h", ""])
def test_a_bad_time_is_explained(engineless, since):
    done = engineless.cli("events", f"--since={since}")
    assert done.returncode == 2 and "--since" in done.stderr and "Traceback" not in done.stderr


def test_following_outlasts_the_supervisor_and_repeats_nothing(engineless):
    engineless.run("echo", "0", fallback="host")
    argv = [STOCKADE, "events", "-f", "--json", "--type", "run.finished"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
        try:
            assert json.loads(follower.stdout.readline())["argv"] == ["echo", "0"]
            engineless.stop()
            assert "waiting" in follower.stderr.readline() and engineless.supervisor() is None
            engineless.run("echo", "1", fallback="host")
            assert json.loads(follower.stdout.readline())["argv"] == ["echo", "1"]
        finally:
            follower.kill()
