"""A journal that is restored, empty or moved deletes no data, shortens no life and removes no sandbox."""

import contextlib
import dataclasses
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from stockade.errors import Conflict
from stockade.outcomes import State
from stockade_egress.contract import CONTROL_DIR, DEADLINE_FILE
from stockade_supervisor.records.copies import RecordCopy
from stockade_supervisor.records.record import ON_DEMAND, Record
from stockade_supervisor.sandboxes.resuming import best_known
from tests.support.boxes import GATED, PATIENCE, Box, declared, is_running, on_demand
from tests.support.drifts import stray
from tests.support.site import Site, docker, eventually, inspect, unique

RUNNING = Record("box", ON_DEMAND, "docker", {}, admitted="terms", leased=True, changed_at=5)
LATER = dataclasses.replace(RUNNING, changed_at=6, deadline=99)
RELEASED = dataclasses.replace(RUNNING, changed_at=0)
KEPT = dataclasses.replace(RELEASED, owner="stack", state=State.EXPIRED)


@pytest.mark.parametrize(
    ("stored", "copies", "has_folder", "expected"),
    [
        (RUNNING, [(RUNNING, True)], True, (RUNNING, True)),
        (RUNNING, [(RUNNING, False), (LATER, True)], True, (LATER, True)),
        (LATER, [(RUNNING, True)], True, (LATER, True)),
        (None, [(LATER, True)], True, (LATER, True)),
        (RELEASED, [(LATER, True)], True, (LATER, True)),
        (RUNNING, [(LATER, False)], True, (LATER, False)),
        (RUNNING, [], True, (RUNNING, False)),
        (RELEASED, [], True, (RELEASED, True)),
        (RELEASED, [], False, (RELEASED, False)),
        (KEPT, [], False, (KEPT, True)),
    ],
)
def test_the_latest_record_wins_and_only_a_current_copy_vouches_for_it(stored, copies, has_folder, expected):
    copies = [RecordCopy(record, "engine", 1, current) for record, current in copies]
    assert best_known(stored, copies, has_folder=has_folder) == expected


def noted(box):
    box.sh("echo kept > /data/note")
    return box


def lose_memory(site):
    """As a reboot does."""
    shutil.rmtree(f"/dev/shm/stockade-{site.home.id}")


def await_orphan_search(site):
    orphan = stray(site)
    eventually(lambda: inspect(orphan) is None, PATIENCE)


def past_its_deadline(site, **spec):
    """A sandbox that is extended, and a backup of the home that has the old deadline, which has passed."""
    box = noted(on_demand(site, ttl="1h", **spec))
    site.stop()
    subprocess.run(["cp", "-a", site.home.path, backup := f"{site.home.path}-backup"], check=True)
    old = box.deadline
    box.do("extend", by=3600)
    # In place of waiting for an hour.
    text = f"UPDATE documents SET body = json_set(body, '$.deadline', {old - 3601}) WHERE kind = 'sandbox'"
    with contextlib.closing(sqlite3.connect(f"{backup}/journal.db")) as database, database:
        database.execute(text)
    return box, Path(backup)


@pytest.mark.docker
@pytest.mark.parametrize(("journal", "rebooted"), [("older", False), ("empty", True)])
def test_a_journal_that_is_behind_catches_up(site, journal, rebooted):
    extended, backup = past_its_deadline(site)
    newer = noted(declared(site, profile="root", **GATED))
    newer.sh("touch /etc/mine")
    docker("rm", "-f", newer.gate)
    newer.until("drift.repaired")
    lives, last = (extended.life, newer.life), site.events()[-1]["id"]
    site.kill()
    site.put_journal(backup / "journal.db" if journal == "older" else None)
    for file in Path(f"/dev/shm/stockade-{site.home.id}").glob("*/record.json") if rebooted else ():
        file.unlink()

    (behind,) = site.events("journal.behind")
    assert behind["id"] > last
    assert behind["missing_events"] > 0
    assert sorted(event["sandbox"] for event in site.events("sandbox.adopted")) == sorted((extended.name, newer.name))
    await_orphan_search(site)
    assert (extended.life, newer.life) == lives
    assert (extended.sh("cat note"), newer.sh("cat note /etc/mine")) == ("kept", "kept")
    assert site.call("GET", "status")["problems"] == []
    site.stop()
    assert (len(site.events("journal.behind")), len(site.events("sandbox.adopted"))) == (1, 2)


@pytest.mark.docker
def test_a_home_that_is_swapped_for_its_backup_keeps_the_later_deadline_and_steers_the_gate(site):
    box, backup = past_its_deadline(site)
    deadline = box.deadline
    site.stop()
    site.home.path.rename(f"{site.home.path}-old")
    backup.rename(site.home.path)

    box.until("drift.repaired")
    assert (box.state, box.deadline, box.sh("cat note")) == ("running", deadline, "kept")
    box.do("extend", by=60)
    assert float(docker("exec", box.gate, "cat", f"{CONTROL_DIR}/{DEADLINE_FILE}")) == pytest.approx(
        deadline + 60, abs=0.01
    )


@pytest.mark.docker
def test_what_nothing_vouches_for_is_set_aside_until_somebody_decides(site):
    box, backup = past_its_deadline(site)
    newer = noted(on_demand(site, **GATED))
    objects = [site.objects(kind) for kind in ("container", "network", "volume")]
    site.stop()
    # A copy counts as restored once it is some seconds younger than what it holds.
    time.sleep(2)
    site.home.path.rename(f"{site.home.path}-old")
    subprocess.run(["cp", "-a", backup, site.home.path], check=True)
    lose_memory(site)

    listing = site.cli("ls", check=True)
    assert (box.state, newer.state) == ("set_aside", "set_aside")
    assert f"`stockade start {box.name}` takes it back" in listing.stderr
    assert f"`stockade down {newer.name}` removes it and keeps its data" in listing.stderr
    await_orphan_search(site)
    assert [site.objects(kind) for kind in ("container", "network", "volume")] == objects
    assert is_running(newer.container)
    with pytest.raises(Conflict, match="set aside"):
        declared(site, newer.name)
    with pytest.raises(Conflict, match="set aside"):
        box.do("extend", by=5)
    site.stop()
    assert sorted(event["sandbox"] for event in site.events("sandbox.set_aside")) == sorted((box.name, newer.name))

    box.do("start")
    assert box.sh("cat note") == "kept"
    assert "Its data is kept" in site.cli("down", newer.name, check=True).stdout
    assert site.objects(sandbox=newer.name) + site.objects("network", sandbox=newer.name) == []
    assert declared(site, newer.name).sh("cat note") == "kept"


@pytest.mark.docker
def test_a_sandbox_that_was_removed_after_the_backup_is_not_started_again(site, tmp_path):
    stays, goes = noted(declared(site)), on_demand(site)
    backup = site.save_journal(tmp_path / "backup.db")
    for box in (stays, goes):
        box.remove()
    site.stop()
    site.put_journal(backup)

    eventually(lambda: not goes.exists, PATIENCE)
    stays.look()
    assert (stays.state, site.objects(), site.objects("volume", role="data")) == ("set_aside", [], [stays.volume])
    stays.do("start")
    assert stays.sh("cat note") == "kept"


@pytest.mark.docker
def test_a_home_that_has_moved_serves_its_sandboxes_without_a_restart(tmp_path):
    with Site(tmp_path / "old") as old:
        name = noted(on_demand(old)).name
        life = Box(old, name).life
        old.stop()
        old.home.path.rename(tmp_path / "new")
        with Site(tmp_path / "new") as new:
            box = Box(new, name)
            box.look()
            assert box.life == life
            box.do("extend", by=60)
            kept = docker("exec", box.gate, "cat", f"{CONTROL_DIR}/{DEADLINE_FILE}")
            assert float(kept) == pytest.approx(box.deadline, abs=0.01)
            for action in ("stop", "start"):
                box.do(action)
            assert (box.sh("cat note"), box.events("drift")) == ("kept", [])
            box.remove()
            assert list(old.home.path.glob("gates/*")) == []


@pytest.mark.slow
def test_a_restored_journal_does_not_bring_an_approval_back(engineless, tmp_path):
    site, argv = engineless, ("git", "push", unique())
    asked = site.run(*argv, fallback="none").approval_id
    token = site.call("POST", f"approvals/{asked}/approve")["token"]
    backup = site.save_journal(tmp_path / "backup.db")
    assert site.run(*argv, approval=token, fallback="none").outcome == "error"
    site.stop()
    site.put_journal(backup)
    assert site.run(*argv, approval=token, fallback="none").outcome in ("approval_required", "blocked")
