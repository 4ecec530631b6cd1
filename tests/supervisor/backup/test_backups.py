"""`stockade backup` and `stockade restore`."""

import json
import os
import shutil
import zipfile

import pytest

from stockade_supervisor.backends.docker.storage import quota
from tests.support.boxes import Box, declared, on_demand
from tests.support.deployments import up
from tests.support.needs import need
from tests.support.site import Site, docker, unique

FILL = """
cd /data && head -c 3000000 /dev/urandom > big && ln big hard && mkdir -m 700 'é x' && echo a > 'é x/file' &&
chmod 600 'é x/file' && ln -s ../../../usr/bin/env up && ln -s /etc/passwd absolute && mkfifo pipe &&
touch -d 2020-01-01 big
"""
LIST = "cd /data && find . -printf '%p %y %m %U:%G %n %l\\n' | sort && sha256sum big && stat -c %Y big"


def files(home):
    return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}


def lose_everything(site):
    site.stop()
    site._remove_objects()
    shutil.rmtree(f"/dev/shm/stockade-{site.home.id}")
    shutil.rmtree(site.home.path)


@pytest.mark.docker
def test_a_lost_host_comes_back_in_another_folder_with_its_data(site, tmp_path):
    need(not quota.obstacle(), "root and loop devices")
    made, file = unique(), tmp_path / "home.zip"
    up(site, made, "--ttl", "1h")
    boxes = [Box(site, made), on_demand(site, profile="root"), declared(site, limits={"disk": "32m"})]
    for box in boxes:
        box.sh(FILL)
    boxes[0].sh("echo mine > ~/note")
    boxes[1].sh("chown 123:456 /data/big")
    listings = [box.sh(LIST) for box in boxes]
    boxes[2].remove()
    site.home.policy.write_text("rules:\n  - {id: no-db, command: [psql], verdict: block, reason: No.}\n")
    events = site.events()
    saved = json.loads(site.cli("backup", file, "--volumes", "--json", check=True).stdout)
    assert (file.stat().st_mode & 0o777, site.objects(role="helper")) == (0o600, [])
    lose_everything(site)

    with Site(tmp_path / "new") as new:
        done = json.loads(new.cli("restore", file, "--volumes", "--json", check=True).stdout)
        assert done["volumes_restored"] == saved["volumes"] == sorted(new.objects("volume"))
        assert new.events()[: len(events)] == events
        assert new.call("POST", "check", {"argv": ["psql"]})["rule"] == "no-db"
        back = [Box(new, box.name) for box in boxes[:2]]
        assert ([box.state for box in back], new.objects()) == (["set_aside"] * 2, [])
        for box in back:
            box.do("start")
        up(new, made, "--ttl", "1h")
        back.append(declared(new, boxes[2].name, limits={"disk": "32m"}))
        assert [box.sh(LIST) for box in back] == listings
        assert back[0].sh("cat ~/note") == "mine"
        new.cli("down", made, "--purge", check=True)


@pytest.mark.docker
def test_a_restore_beside_live_sandboxes_overwrites_nothing(site, tmp_path):
    box, file = on_demand(site), tmp_path / "home.zip"
    box.sh("echo old > note")
    site.cli("backup", file, "--volumes", check=True)
    box.sh("echo new > note")
    box.do("extend", by=3600)
    life = box.life
    assert "`stockade supervisor stop`" in site.cli("restore", file).stderr
    site.stop()
    journal = site.home.database.read_bytes()

    said = site.cli("restore", file, "--volumes", check=True).stdout
    assert f"Kept the volume {box.volume} as it is" in said
    assert [path.read_bytes() for path in site.home.path.glob("replaced-*/journal.db")] == [journal]
    assert (box.life, box.sh("cat note")) == (life, "new")

    other = tmp_path / "other"
    done = site.cli("restore", file, "--volumes", env=os.environ | {"STOCKADE_HOME": str(other)})
    assert (done.returncode, f"is a copy of the home {site.home.path}" in done.stderr) == (1, True)
    assert docker("exec", box.container, "cat", "/data/note") == "new"


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name, data in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, data)


@pytest.mark.slow
def test_a_bad_backup_or_a_bad_target_changes_nothing(engineless, tmp_path):
    site, good, bad = engineless, tmp_path / "good.zip", tmp_path / "bad.zip"
    assert "nothing to back up" in site.cli("backup", good).stderr
    site.run("true", fallback="none")
    site.stop()
    site.cli("backup", good, check=True)
    data = good.read_bytes()
    assert "--force" in site.cli("backup", good).stderr
    assert "Check its folder" in site.cli("backup", tmp_path / "missing/file").stderr
    assert "No answer from Docker" in site.cli("backup", good, "--force", "--volumes").stderr
    assert (good.read_bytes(), os.listdir(tmp_path)) == (data, ["good.zip"])
    site.stop()

    before = files(site.home)
    newer = json.dumps({"version": 2, "home_id": "a", "made_at": "b"})
    for damage, expected in (
        (lambda: None, "Cannot read"),
        (lambda: bad.write_bytes(data[: len(data) // 2]), "cut short"),
        (lambda: bad.write_bytes(data[:200] + bytes(20) + data[220:]), "damaged"),
        (lambda: shutil.copy(site.home.database, bad), "not from `stockade backup`"),
        (lambda: rewritten(good, bad, lambda members: members | {"manifest.json": newer}), "newer Stockade"),
        (lambda: rewritten(good, bad, lambda members: members | {"home/journal.db": b"junk" * 999}), "is damaged"),
    ):
        damage()
        done = site.cli("restore", bad)
        assert (done.returncode, expected in done.stderr) == (1, True), done.stderr
    assert "has no volumes" in site.cli("restore", good, "--volumes").stderr
    assert files(site.home) == before

    escapes = dict.fromkeys(("home/../escaped", "home/pulumi/state/../../../../escaped", "home/gates/x"), b"")
    rewritten(good, bad, lambda members: members | escapes)
    site.cli("restore", bad, check=True)
    assert [
        *site.home.path.parent.glob("escaped"),
        *site.home.path.rglob("escaped"),
        *site.home.path.glob("gates/*"),
    ] == []


@pytest.mark.slow
def test_a_damaged_journal_is_replaced_and_kept(engineless, tmp_path):
    site = engineless
    site.run("true", fallback="none")
    events = site.events()
    site.cli("backup", tmp_path / "home.zip", check=True)
    site.kill()
    site.home.database.write_text("junk" * 999)
    site.cli("restore", tmp_path / "home.zip", check=True)
    assert site.events() == events
    assert [path.read_text() for path in site.home.path.glob("replaced-*/journal.db")] == ["junk" * 999]
