"""A real reboot. Nobody starts Stockade afterwards but systemd."""

import pytest

from tests.guest.boxes import ASK_API
from tests.guest.mock import KEYS


@pytest.fixture(scope="module", autouse=True)
def before(machine, root, strict, rooted):
    """The rows of `ls` before the reboot, by name."""
    strict.sh("echo data >/data/kept; echo home >~/kept")
    rooted.sh("echo data >/data/kept; echo image >/etc/kept")
    rows = {row["name"]: row for row in root.json("stockade extend rooted 10m >&2; stockade ls --json")}
    machine.reboot()
    return rows


def test_the_unit_starts_a_sandbox_again_with_its_files_and_deadline(root, rooted, before):
    root.until("docker ps --quiet --filter name=rooted-agent | grep .")
    assert rooted.sh("cat /data/kept /etc/kept").split() == ["data", "image"]
    row = rooted.row()
    assert (row["state"], row["expires_at"]) == ("running", before["rooted"]["expires_at"])
    assert root.json("stockade supervisor status --json")["pid"] == int(root.sh("systemctl show -P MainPID stockade"))


def test_a_sandbox_with_a_key_is_quarantined(strict):
    row = strict.row()
    assert row["state"] == "quarantined"
    assert "Set API_KEY, and run `stockade start strict`" in row["cause"]


def test_start_ends_the_quarantine_with_its_files_and_deadline(root, strict, before):
    root.sh("stockade start strict", API_KEY=KEYS["second"])
    assert strict.sh(f"cat /data/kept ~/kept; {ASK_API}").split() == ["data", "home", "second"]
    assert strict.row()["expires_at"] == before["strict"]["expires_at"]
