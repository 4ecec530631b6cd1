"""When the last session of a user without linger ends, logind deletes that user's files in /dev/shm."""

import json

import pytest

from tests.guest.boxes import ASK_API, Box, spec
from tests.guest.machine import Login
from tests.guest.mock import KEYS

CREATE = "import json, stockade, sys; stockade.Sandbox.create(json.load(sys.stdin), name='left')"


@pytest.fixture(scope="module")
def left(root):
    """A sandbox with a key, whose owner has logged out and left no supervisor."""
    member = Login(root.machine, "member")
    script = f'/opt/stockade/bin/python -c "{CREATE}"; stockade supervisor stop; grep -rqs $API_KEY /dev/shm'
    member.sh(script, json.dumps(spec()), API_KEY=KEYS["first"])
    root.until('test -z "$(find /dev/shm -user member)"')
    yield Box(member, "left")
    member.sh("stockade down left --purge; stockade supervisor stop")


def test_the_first_ls_says_that_the_keys_are_gone(left):
    row = left.row()
    assert row["state"] == "quarantined"
    assert "Set API_KEY, and run `stockade start left`" in row["cause"]


def test_start_brings_the_key_back_and_puts_it_on_no_disk(left):
    left.login.sh("stockade start left", API_KEY=KEYS["second"])
    assert left.sh(ASK_API) == "second"
    assert left.login.attempt(f"grep -rl {KEYS['second']} ~").returncode == 1
