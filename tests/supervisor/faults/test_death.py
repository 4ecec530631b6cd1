"""What holds while the supervisor is dead, and what its successor makes of the remains."""

import contextlib
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stockade.client.connection import begin
from stockade.errors import Conflict, InvalidInput, Unavailable
from tests.support import chaos
from tests.support.boxes import GATED, PATIENCE, Declared, declared, is_running, on_demand, seconds
from tests.support.deadlines import expire_in
from tests.support.engine_relay import EngineRelay
from tests.support.ports import unused_port
from tests.support.site import Site, docker, eventually, inspect

pytestmark = pytest.mark.docker
HOSTILE = "trap '' TERM HUP INT; while :; do kill -STOP 1; kill -KILL 1; kill -STOP -1; kill -KILL -1; sleep 0.2; done"


def test_an_extended_deadline_holds_against_a_hostile_agent_and_is_journalled_once(site):
    talker = on_demand(site, **GATED)
    box = declared(site, grace=0, command=["sh", "-c", HOSTILE])
    hostile, talking = box.container, talker.container

    def knock(host):
        docker("exec", talking, "curl", "-s", f"http://{host}.test/")

    knock("before")
    expire_in(box, 8)
    deadline = seconds(box.do("extend", by=4)["expires_at"])
    site.kill()
    knock("meanwhile")
    eventually(lambda: not is_running(hostile), PATIENCE)
    assert site.supervisor() is None
    assert 0 <= seconds(inspect(hostile)["State"]["FinishedAt"]) - deadline < 30

    for _ in range(2):
        box.until("ttl.expired")
        talker.until("egress.denied", 2)
        site.kill()
    knock("after")
    denials = talker.until("egress.denied", 3)
    assert [(event["host"], event["count"]) for event in denials] == [
        (f"{host}.test", 1) for host in ("before", "meanwhile", "after")
    ]
    assert (box.state, len(box.events("ttl.expired")), box.events("sandbox.exited")) == ("expired", 1, [])


def test_a_creation_that_is_cut_short_leaves_nothing(tmp_path):
    def is_bare():
        return not site.call("GET", "sandboxes") and not any(map(site.objects, ("container", "network", "volume")))

    with EngineRelay() as relay, Site(tmp_path, DOCKER_HOST=relay.url) as site, ThreadPoolExecutor() as pool:
        for call in ("/networks/create", "/connect", r"/create\?name=\S+-agent"):
            relay.hang, relay.held = f"POST .*{call}", []
            creating = pool.submit(site.create, **GATED)
            eventually(lambda: relay.held, PATIENCE)
            site.kill()
            relay.hang = None
            assert isinstance(creating.exception(), Unavailable)
            eventually(is_bare, PATIENCE, f"nothing is left after a death at {call}")

        with contextlib.closing(begin("POST", "/v1/sandboxes", home=site.home)) as caller:
            caller.send(b'{"spec":{}}')
            eventually(lambda: site.call("GET", "sandboxes"))
        eventually(is_bare, PATIENCE, "nothing is left after the caller has gone")
        assert not list((site.home.path / "gates").iterdir())


def test_keys_that_a_reboot_took_are_asked_for_and_read_again(site, tmp_path):
    route = {"upstream": "https://api.test", "header": "X-Key: {secret}", "secret_env": "API_KEY", "url_env": "API_URL"}
    values = {"secrets": {"API_KEY": "first-key"}, "passed": {"MODEL": "small-model"}}
    keyed, port = on_demand(site, credentials=[route], pass_env=["MODEL"], **values), unused_port()
    plain = on_demand(site, ports=[f"{port}:8000"])
    vault, gates, agent = Path(f"/dev/shm/stockade-{site.home.id}"), (keyed.gate, plain.gate), keyed.container
    site.kill()
    docker("kill", *gates)
    docker("rm", "-f", agent)
    shutil.rmtree(vault)

    with socket.create_server(("127.0.0.1", port)):
        assert f"Port {port} on the host is taken" in plain.until("drift.repair_failed")[0]["reason"]
    plain.until("drift.repaired", field="agent.state")
    assert "Set API_KEY" in keyed.until("sandbox.quarantined")[0]["reason"]
    with pytest.raises(Conflict, match="Set API_KEY"):
        keyed.do("start")
    (tmp_path / ".env").write_text("API_KEY=second-key\nMODEL=large-model\nOTHER=unrelated\n")
    site.cli("start", keyed.name, cwd=tmp_path, check=True)
    assert keyed.sh("echo $MODEL $OTHER") == "large-model"
    assert "second-key" in (vault / keyed.name / "gate/secrets.json").read_text()
    assert not any(b"second-key" in file.read_bytes() for file in site.home.path.rglob("*") if file.is_file())


def test_a_failed_admission_takes_no_room_and_begins_no_ttl(site):
    site.configure(ceilings={"sandboxes": 1})
    broken = Declared(site, command=["/no/such/program"]).create()
    with pytest.raises(InvalidInput, match="'/no/such/program' is not in the image"):
        broken.lease()
    assert (broken.expires_at, is_running(broken.gate)) == (None, False)
    asked = time.time()
    assert on_demand(site, ttl="1h").deadline >= asked + 3600


def test_chaos(site):
    counts = chaos.run(site, faults=12, seed=1)
    assert counts["faults"] >= 12
    assert counts["kills"] and counts["restores"] and counts["copies"]
