"""Spare sandboxes: nobody's while they wait, whole once claimed, and never left behind."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from stockade.errors import NoCapacity
from tests.support.boxes import is_running, seconds
from tests.support.commands import last_finished, small_image, spares
from tests.support.lab import lab
from tests.support.origin import Origin
from tests.support.site import Site, docker, eventually, inspect, unique

pytestmark = pytest.mark.docker
ONE = {"size": 1, "sandboxes": 1}
GATED = {"egress": {"allow": ["first.test"]}}


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("home"), {"pool": ONE}) as site:
        yield site


def remove(site, row):
    site.call("DELETE", f"claims/{row['name']}", {"owner": row["owner"]})


def used_once(site, **spec):
    """The name of the sandbox that a caller got, and has removed."""
    remove(site, row := site.create(**spec))
    return row["name"]


def earned(site, **spec):
    """It may start beside the sandbox that earns it, so the host needs room for both."""
    used_once(site, **spec)
    (spare,) = eventually(lambda: spares(site, "sandbox"), 60)
    return spare


def parts(site, name=None):
    labels = {"sandbox": name} if name else {}
    folders = (site.home.path / "gates", Path(f"/dev/shm/stockade-{site.home.id}"))
    objects = [each for kind in ("container", "network", "volume") for each in site.objects(kind, **labels)]
    return objects + [path for folder in folders for path in folder.glob(name or "*")]


def part(site, name, role):
    return f"stockade-{site.home.id}-{name}-{role}"


def test_a_spare_is_nobodys_until_it_is_claimed_and_then_has_its_callers_rules_and_keys(pooled):
    def spec(host, key):
        route = {"upstream": f"https://api.{host}", "secret_env": "KEY", "url_env": "API_URL"}
        return {"egress": network.egress((host, origin.port)), "credentials": [route], "secrets": {"KEY": key}}

    with lab() as network, Origin(network.address) as origin:
        spare = earned(pooled, **spec("first.test", "made-up-key-1"))
        files = [file for path in parts(pooled, spare) if isinstance(path, Path) for file in path.rglob("*")]
        held = [file.read_text() for file in files if file.is_file()]
        held += [json.dumps(inspect(name)) for name in pooled.objects(sandbox=spare)]
        assert '"allow": []' in "".join(held)
        assert not [text for text in held if "first.test" in text or "made-up-key" in text]

        views = [pooled.call("GET", path) for path in ("sandboxes", "volumes", "backups/volumes", "top", "events")]
        assert spare not in json.dumps(views)

        asked = time.time()
        row = pooled.create(ttl="10m", **spec("second.test", "made-up-key-2"))
        assert row["name"] == spare
        assert asked + 600 - 0.01 <= seconds(row["expires_at"]) <= time.time() + 600.01
        fetch = f"curl -so /dev/null -w '%{{http_code}} ' $h.test:{origin.port}"
        done = pooled.exec(spare, "sh", "-c", f"for h in second first; do {fetch}; done; echo $KEY; ls -A /data")
        assert done.stdout == "200 403 stockade-placeholder\n"
        assert last_finished(pooled)["pool"] == "hit"
        assert "made-up-key-2" in Path(f"/dev/shm/stockade-{pooled.home.id}/{spare}/gate/secrets.json").read_text()
        story = [event["type"] for event in pooled.events(sandbox=spare) if not event["type"].startswith("run.")]
        assert story == ["sandbox.created", "sandbox.started", "egress.allowed", "egress.denied"]
        assert pooled.cli("verify", spare).returncode == 0
    remove(pooled, row)
    assert not parts(pooled, spare)


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_a_claimed_spare_ends_at_its_own_deadline_without_a_supervisor(site, profile):
    site.configure(pool=ONE)
    spare = earned(site, profile=profile)
    assert site.create(profile=profile, ttl=3)["name"] == spare
    assert is_running(part(site, spare, "agent"))
    site.kill()
    eventually(lambda: not is_running(part(site, spare, "agent")))


def test_what_a_spare_cannot_have_is_started_cold(pooled):
    spare = earned(pooled)
    assert used_once(pooled, env={"MINE": "1"}) != spare
    named = pooled.call("POST", "sandboxes", {"spec": {}, "name": (name := unique())})
    remove(pooled, named)
    assert named["name"] == name
    assert spares(pooled, "sandbox") == [spare]
    assert used_once(pooled, policy="unattended", idle_timeout="1h") == spare


MEDDLING = {
    "limits": lambda part: ("update", "--pids-limit", "9999", part("agent")),
    "frozen gate": lambda part: ("pause", part("gate")),
    "death": lambda part: ("kill", part("gate")),
    "another network": lambda part: ("network", "connect", part("outer"), part("agent")),
}


@pytest.mark.parametrize("meddling", MEDDLING)
def test_a_spare_that_was_meddled_with_is_not_handed_out(pooled, meddling):
    spare = earned(pooled, **GATED)
    docker(*MEDDLING[meddling](lambda role: part(pooled, spare, role)))
    assert used_once(pooled, **GATED) != spare
    eventually(lambda: not parts(pooled, spare), 60)
    assert not [event for event in pooled.events() if spare in json.dumps(event)]


@pytest.mark.parametrize("way", ["exec", "cp"])
def test_a_spare_that_was_entered_is_discarded(pooled, way):
    agent = part(pooled, spare := earned(pooled), "agent")
    words = {"exec": (agent, "touch", "/data/planted"), "cp": (__file__, f"{agent}:/data")}
    docker(way, *words[way], check=False)
    eventually(lambda: not parts(pooled, spare))


def test_a_spare_is_discarded_when_its_mounted_folder_is_replaced(pooled, tmp_path):
    (folder := tmp_path / "shared").mkdir()
    mounts = [f"{folder}:/opt/shared"]
    assert earned(pooled, mounts=mounts) == used_once(pooled, mounts=mounts)
    (spare,) = eventually(lambda: spares(pooled, "sandbox"), 60)
    # The file system likes to give the new folder the inode number of the old.
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "new").touch()
    row = pooled.create(mounts=mounts)
    assert pooled.exec(row["name"], "ls", "/opt/shared").stdout == "new\n"
    remove(pooled, row)
    eventually(lambda: not parts(pooled, spare))


def test_a_spare_is_discarded_when_its_tag_names_another_image(pooled):
    programs = ["sh", "printenv"]
    with small_image(programs, "ENV V=old") as old, small_image(programs, "ENV V=new") as new:
        docker("tag", old, tag := f"{old}:moving")
        try:
            spare = earned(pooled, image=tag)
            docker("tag", new, tag)
            row = pooled.create(image=tag)
            assert pooled.exec(row["name"], "printenv", "V").stdout == "new\n"
            remove(pooled, row)
            eventually(lambda: not parts(pooled, spare))
        finally:
            pooled.stop()
            docker("rmi", tag)


def test_a_spare_counts_against_the_ceiling_and_gives_way(site):
    site.configure(pool=ONE, ceilings={"sandboxes": 2})
    spare = earned(site)
    site.create(env={"COLD": "1"})
    assert spares(site, "sandbox") == [spare]
    site.create(limits={"pids": 100})
    eventually(lambda: not parts(site, spare))
    assert not spares(site, "sandbox")
    with pytest.raises(NoCapacity):
        site.create()


def test_a_spare_gives_its_memory_to_a_run(site):
    site.configure(pool=ONE, memory_overcommit=round((3 << 29) / psutil.virtual_memory().total, 4))
    spare = earned(site, limits={"memory": "512m"})
    assert site.run("true", memory="256m").exit_code == 0
    assert spares(site, "sandbox") == [spare]
    assert site.run("true", memory="1200m").exit_code == 0
    assert not last_finished(site).get("queued_ms")
    eventually(lambda: not parts(site, spare))


def test_spares_give_their_subnets_to_a_run_and_to_a_sandbox(site):
    site.configure(pool=ONE, subnets="10.216.7.0/27")
    site.create(**GATED)
    eventually(lambda: spares(site, "sandbox"), 60)
    assert site.run("true", allow=["first.test"]).exit_code == 0
    assert site.run("true", allow=["first.test"]).exit_code == 0
    site.create(env={"COLD": "1"}, **GATED)
    with pytest.raises(NoCapacity):
        site.create(**GATED)


def test_spares_go_when_idle_and_when_the_supervisor_stops(site):
    site.configure(pool=ONE | {"idle": 12})
    earned(site)
    eventually(lambda: not parts(site), 60)
    site.configure(pool=ONE)
    earned(site, **GATED)
    site.stop()
    assert not parts(site)


def test_no_spare_starts_in_a_pool_of_size_0(site):
    site.configure(pool={"size": 0, "sandboxes": 4})
    used_once(site)
    site.run("true", allow=["first.test"])
    assert not (spares(site, "sandbox") or spares(site, "gate"))


def test_a_killed_supervisors_spare_ends_by_itself_and_the_next_removes_it_quietly(site):
    site.configure(pool=ONE | {"idle": 20}, drift="report")
    spare = earned(site, **GATED)
    site.kill()
    assert is_running(part(site, spare, "agent"))
    eventually(lambda: not any(map(is_running, site.objects())), 60)
    assert site.call("GET", "sandboxes") == []
    eventually(lambda: not parts(site))
    assert not [event for event in site.events() if spare in json.dumps(event) or "drift" in event["type"]]


def test_a_home_that_is_restored_from_before_a_claim_does_not_take_the_sandbox_for_a_spare(site, tmp_path):
    site.configure(pool=ONE)
    spare = earned(site)
    journal = site.save_journal(tmp_path / "journal.db")
    subprocess.run(["cp", "-a", site.home.path / "gates", tmp_path], check=True)
    assert site.create()["name"] == spare
    site.exec(spare, "sh", "-c", "echo kept > /data/note")
    (other,) = eventually(lambda: spares(site, "sandbox"), 60)
    site.kill()

    site.put_journal(journal)
    shutil.rmtree(f"/dev/shm/stockade-{site.home.id}")
    shutil.rmtree(site.home.path / "gates")
    subprocess.run(["cp", "-a", tmp_path / "gates", site.home.path], check=True)
    assert [(row["name"], row["state"]) for row in site.call("GET", "sandboxes")] == [(spare, "set_aside")]
    eventually(lambda: not parts(site, other))
    site.cli("down", spare, check=True)
    site.cli("cp", f"{spare}:/data/note", tmp_path / "note", check=True)
    assert (tmp_path / "note").read_text() == "kept\n"
