"""Snapshots, forks and pauses, on a real engine."""

import io
import os
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade import Conflict, NoCapacity, NotFound, Refused, Sandbox, aio
from stockade_supervisor.backends.docker.storage import quota
from tests.support.boxes import Box, is_running
from tests.support.commands import small_image
from tests.support.needs import need
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker

FILL = """
mkdir -p tree/empty; cd tree; echo text >file; ln file twin; ln -s /nowhere link; mkfifo pipe; truncate -s 1G sparse
cp file closed; chmod 0 closed; cp file suid; chmod 4755 suid; chown 1234:99 file 2>/dev/null; echo home >~/note
"""
LIST = "find /data/tree ~/note -printf '%p %y %m %U:%G %n %s %l %Ts\\n' | grep -v ' d ' | sort; du -sm /data"


def sh(box, script, **options):
    result = box.exec(["sh", "-c", script], timeout=60, **options)
    assert result.ok, result
    return result.stdout


def leftovers(site):
    return site.objects("volume", role="snapshot") + site.snapshot_images()


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_a_snapshot_holds_all_files_and_outlives_its_sandbox(site, profile):
    with Sandbox.create(profile=profile, env={"OF_THE_SPEC": "1"}, labels={"team": "a"}) as box:
        sh(box, FILL + ("echo new >/etc/added; rm /usr/bin/curl" if profile == "root" else ""))
        listed, snapshot = sh(box, LIST), box.snapshot("prepared")
        with pytest.raises(Conflict, match="exists"):
            box.snapshot("prepared")
    site.stop()
    site.put_journal(None)

    with Sandbox.create(snapshot="prepared", profile=profile) as later:
        assert sh(later, LIST) == listed and sh(later, "echo ${OF_THE_SPEC-unset}; ls /data/tree/empty") == "unset\n"
        if profile == "root":
            assert sh(later, "cat /etc/added; test ! -e /usr/bin/curl") == "new\n"
        assert Sandbox.snapshots() == [snapshot._replace(used_by=(later.name,))] and 0 < snapshot.bytes < 50 << 20
        assert not Sandbox.list({"team": None})
        with pytest.raises(Conflict, match=f"in use by {later.name}"):
            Sandbox.remove_snapshot("prepared")
    if profile == "strict":
        with pytest.raises(Refused, match="strict profile"):
            Sandbox.create(snapshot="prepared", profile="root")
    else:
        with Sandbox.create(snapshot="prepared") as strict:
            assert sh(strict, "id -u; cat /etc/added; echo more >>tree/file") == "1000\nnew\n"
    assert site.events("drift") == []
    Sandbox.remove_snapshot("prepared")
    assert leftovers(site) == []
    with pytest.raises(NotFound, match="stockade snapshots"):
        Sandbox.create(snapshot="prepared")


def test_forks_are_apart_and_were_copied_at_one_moment(shared, transport):
    counter = "i=0; while :; do i=$((i + 1)); echo $i >>~/first; echo $i >>/data/second; done"
    ports = ["0:8000"] if transport == "socket" else []
    with Sandbox.create(ports=ports, labels={"try": "x"}, ttl="1h") as box:
        writer = box.spawn(["sh", "-c", counter])
        eventually(lambda: box.exec(["test", "-s", "second"]).ok)
        forks = box.fork(2, ttl="10m")
        assert writer.running and box.info().state == "running"
        writer.kill()
        for fork in forks:
            first, second = map(int, sh(fork, f"tail -qn1 ~/first second; touch {fork.name}").split())
            assert first - second in (0, 1) and not fork.processes()
        assert sh(forks[0], "ls") == f"{forks[0].name}\nsecond\n"
        infos = Sandbox.list({"try": "x"})
        assert len({url for each in infos for url in each.urls}) == 3 * len(ports)
        assert len({shared.row(each.name)["gate"] for each in infos}) == 3
        assert (box.info().expires_at - forks[0].info().expires_at).total_seconds() > 2000
        with pytest.raises(NoCapacity, match="500 forks"):
            box.fork(500)
    Sandbox.connect(forks[0].name).remove()
    forks[1].close()
    assert Sandbox.list() == [] and leftovers(shared) == []


def saved_texts(tag):
    """All that `docker save` gives, but for the layers."""
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["docker", "save", tag]))) as archive:
        return b"".join(archive.extractfile(each).read() for each in archive if each.isfile() and each.size < 1 << 16)


@pytest.mark.socket_only
def test_no_passed_value_gets_into_a_root_snapshot(site, monkeypatch):
    monkeypatch.setenv("PASSED", value := os.urandom(8).hex())
    with small_image(["sh", "cat"], "VOLUME /kept", "ENV OWN=its") as image:
        with Sandbox.create(image=image, profile="root", pass_env=["PASSED"]) as box:
            sh(box, "echo a >/kept/a; echo b >/b")
            name = box.snapshot().name
            with box.fork()[0] as fork:
                assert sh(fork, "echo $PASSED; cat /kept/a /b") == f"{value}\na\nb\n"
        (tag,) = site.snapshot_images()
        assert value.encode() not in saved_texts(tag) + docker("history", "--no-trunc", tag).encode()
        with Sandbox.create(snapshot=name, profile="root") as later:
            assert sh(later, "echo ${PASSED-unset} $OWN; cat /kept/a /b") == "unset its\na\nb\n"
        Sandbox.remove_snapshot(name)


def test_a_snapshot_that_is_cut_off_leaves_all_as_it_was(site):
    with Sandbox.create() as box, ThreadPoolExecutor(1) as thread:
        sh(box, "seq 20000 | xargs touch")
        taking = thread.submit(box.snapshot, "cut")
        while not (site.objects("volume", role="snapshot") or taking.done()):
            time.sleep(0.005)
        site.kill()
        assert "Lost contact" in str(taking.exception())
        assert Sandbox.snapshots() == []
        eventually(lambda: not leftovers(site), 60)
        assert sh(box, "ls | wc -l") == "20000\n"


def test_an_image_that_docker_finishes_after_the_first_clearing_is_deleted_too(site):
    with Sandbox.create() as box:
        kept = box.snapshot()
        whole, image = site.snapshot_images(), inspect(box.info().container)["Image"]
    site.kill()
    for late in ("before", "after"):
        docker("tag", image, f"stockade/snapshot:{site.home.id}-{late}")
        assert [each.name for each in Sandbox.snapshots()] == [kept.name]
        eventually(lambda: site.snapshot_images() == whole, 90)


def test_files_that_do_not_fit_a_quota_leave_no_sandbox(site):
    need(not quota.obstacle(), "a supervisor that can apply quotas")
    with Sandbox.create(limits={"disk": "64m"}) as box:
        sh(box, "head -c 30M /dev/urandom >large")
        name = box.snapshot().name
    with pytest.raises(NoCapacity, match=r"Raise limits\.disk"):
        Sandbox.create(snapshot=name, limits={"disk": "16m"})
    assert Sandbox.list() == [] and site.objects("volume", role="data") == []


async def test_a_paused_sandbox_stands_still_and_goes_on(shared):
    async with aio.Sandbox.create() as box, box.python() as python:
        await python.run("x = 1")
        await box.write_file("note", "kept")
        assert (await box.pause()).state == (await box.pause()).state == "paused"
        assert "stockade resume" in (await box.exec(["true"])).reason
        assert await box.read_file("note") == b"kept"

        shared.kill()
        held = Box(shared, box.name)
        docker("unpause", held.container)
        held.until("drift.repaired", kind="paused")
        name = (await box.snapshot()).name
        assert inspect(held.container)["State"]["Paused"] and len(held.events("drift.detected")) == 1

        assert (await box.resume()).state == "running"
        assert (await box.exec(["cat", "note"])).stdout == "kept"
    await aio.Sandbox.remove_snapshot(name)


def test_a_pause_keeps_memory_but_not_past_the_deadline(shared):
    box = Sandbox.create(profile="root", ttl="1h", idle_timeout=3)
    with box.python() as python:
        python.run("x = 1")
        box.pause(), box.resume()
        assert python.run("x").text == "1"
        container = box.pause().container
    (expired,) = Box(shared, box.name).until("ttl.expired")
    assert expired["lateness"] < 30 and not is_running(container)
