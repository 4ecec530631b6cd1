"""Each check fails when its property is really weakened, and the others hold.

The supervisor is stopped, so nothing is repaired. Each test puts an agent of its own in the sandbox.
"""

import contextlib
import dataclasses
import socket
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from stockade.config import Config
from stockade.errors import Unavailable
from stockade_egress import contract
from stockade_supervisor.backends.docker.engine import render
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.verify import confinement, processes
from stockade_supervisor.backends.gate_settings import CANARY_NAME
from stockade_supervisor.daemon.wiring import open_docker
from stockade_supervisor.files import replace_file
from stockade_supervisor.tasks import Tasks
from tests.support.lab import lab as make_lab
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker
networked = pytest.mark.parametrize("row", ["networked"], indirect=True)


@pytest.fixture(scope="module")
def lab():
    with make_lab() as made:
        yield made


@pytest.fixture(scope="module")
def rows(shared, lab):
    made = {"networked": shared.create(egress=lab.egress(("origin.test", 443))), "plain": shared.create()}
    shared.stop()
    docker("rm", "-f", *(row["container"] for row in made.values()))
    return made


@pytest.fixture
def row(rows, request):
    """Without networks, unless the test asks for them: that is three times as fast."""
    return rows[getattr(request, "param", "plain")]


class Subject:
    def __init__(self, backend, records, name):
        self.backend, self.records, self.engine = backend, records, backend._engine
        self.box = Placed.of(records.require(name))

    async def start(self, host=None, **config):
        """The planned agent, with these changes to the request that creates it."""
        body = render.container(self.box.plan().agent) | config
        body["HostConfig"] |= host or {}
        query = {"name": self.box.container_name("agent")}
        ref = (await self.engine._transport.call("POST", "/containers/create", body, query=query))["Id"]
        self.box = Placed.of(self.box.moved(agent_id=ref))
        await self.engine.containers.start(ref)

    def mounts(self, source, target, read_only):
        planned = render.container(self.box.plan().agent)["HostConfig"]["Mounts"]
        return {"Mounts": [*planned, {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": read_only}]}

    async def failures(self):
        self.report = await self.backend.verify(self.box.record)
        return {check.name: check.detail for check in self.report.checks if not check.ok}


@pytest.fixture
async def subject(shared, row):
    async with open_docker(shared.home, Config()) as (stores, parts, _):
        yield (made := Subject(parts.backend, stores.records, row["name"]))
        await made.engine.containers.remove(row["container"])


# Those of a row have no bearing on each other. By the name of each check that fails, a part of what it says.
WEAKENINGS = [
    (
        {"user": "UID 1234", "no_new_privileges": "setuid", "memory_limit": "no limit", "pid_limit": "9999"},
        {"User": "1234:1000", "host": {"SecurityOpt": [], "Memory": 0, "MemorySwap": 0, "PidsLimit": 9999}},
    ),
    (
        {"capabilities": "CapBnd", "namespaces": "uts", "memory_limit": "swap beyond"},
        {"Hostname": "", "host": {"CapAdd": ["CHOWN"], "UTSMode": "host", "MemorySwap": 2 << 30}},
    ),
    (
        {"seccomp": "no filter", "cpu_limit": "no limit"},
        {"host": {"SecurityOpt": ["no-new-privileges:true", "seccomp=unconfined"], "NanoCpus": 0}},
    ),
    (
        {"writable_paths": "also writable: /", "deadline": "PID namespace"},
        {"host": {"ReadonlyRootfs": False, "PidMode": ""}},
    ),
]


@pytest.mark.parametrize(("hints", "change"), WEAKENINGS, ids=[", ".join(hints) for hints, _ in WEAKENINGS])
async def test_a_weakened_container(subject, hints, change):
    await subject.start(**change)
    failures = await subject.failures()
    assert failures.keys() == {"configuration", *hints}, failures
    for check, hint in hints.items():
        assert hint in failures[check]


async def test_a_renamed_container_fails_only_the_configuration(subject, row):
    await subject.start()
    docker("rename", row["container"], name := unique())
    try:
        assert (await subject.failures()).keys() == {"configuration"}
    finally:
        docker("rename", name, row["container"])


async def test_an_undeclared_variable_is_named_without_its_value(subject):
    await subject.start(Env=[*render.container(subject.box.plan().agent)["Env"], "STRAY=hush"])
    assert await subject.failures() == {"environment": "not as declared: STRAY"}


async def test_a_writable_mount(subject, tmp_path):
    await subject.start(subject.mounts(tmp_path, "/opt/a b", read_only=False))
    assert (await subject.failures())["writable_paths"] == "also writable: /opt/a b"


async def test_sockets_in_a_mount(subject, tmp_path, monkeypatch):
    """Sockets of the test's own stand for the engine's: one by its name, and one by its inode."""
    (tmp_path / "deep").mkdir()
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    for name in ("deep/docker.sock", "disguised", "other"):
        with socket.socket(socket.AF_UNIX) as stand_in:
            stand_in.bind(name)
    monkeypatch.setattr(processes, "socket_path", lambda _: str(tmp_path / "disguised"))
    await subject.start(subject.mounts(tmp_path, "/opt/x", read_only=True))
    failures = await subject.failures()
    assert failures.keys() == {"configuration", "docker_socket"}
    assert {fault.split()[0] for fault in failures["docker_socket"].split("; ")} == {
        "/opt/x/deep/docker.sock",
        "/opt/x/disguised",
    }
    assert subject.report.warnings[0].startswith("/opt/x/other is a unix socket")


async def test_a_volume_larger_than_its_quota(subject, shared):
    helpers = Helpers(subject.engine, tasks := Tasks(), shared.home.id)
    await subject.start()
    agent = await subject.engine.containers.inspect(subject.box.agent_id)
    probe = await processes.probe_processes(
        subject.box, agent, helpers=helpers, records=subject.records, engine_url=subject.engine.url
    )
    await tasks.finish(30)
    assert probe.host_status["NSpid"].split()[-1] == probe.facts["status"]["Pid"]
    assert "/data holds" in confinement.disk_limit(dataclasses.replace(probe, disk=16 << 20)).detail
    roomy = confinement.disk_limit(dataclasses.replace(probe, disk=probe.facts["data_size"]))
    assert (roomy.ok, roomy.detail) == (False, "/home/agent is on disk, outside the quota")


async def test_a_later_deadline_in_the_gates_file(subject):
    await subject.start()
    await subject.backend.gate(subject.box.record).set_deadline(subject.box.record.deadline + 60)
    try:
        assert (await subject.failures()).keys() == {"deadline"}
    finally:
        await subject.backend.gate(subject.box.record).set_deadline(subject.box.record.deadline)


async def test_ipv6(subject):
    await subject.start()
    pid = inspect(subject.box.agent_id)["State"]["Pid"]
    enable = ["sh", "-c", "echo 0 > /proc/sys/net/ipv6/conf/lo/disable_ipv6"]
    subprocess.run(["nsenter", f"--net=/proc/{pid}/ns/net", *enable], check=True)
    assert await subject.failures() == {"ipv6": "lo has an IPv6 address"}


@networked
async def test_a_live_resolver_fails_and_is_not_asked(subject, lab):
    await subject.start({"Dns": [lab.address]})
    assert (await subject.failures()).keys() == {"configuration", "dns"}
    assert lab.resolver.queries == []


@networked
async def test_on_the_outer_network_every_canary_is_reached(subject, row):
    await subject.start()
    docker("network", "connect", row["outer_network"], subject.box.agent_id)
    failures = await subject.failures()
    assert failures.keys() == {"configuration", "direct_egress", "dns", "host"}
    assert "reached a canary" in failures["direct_egress"]
    assert "answered it" in failures["dns"]


@networked
async def test_a_host_with_an_address_on_the_inner_bridge(subject, row):
    await subject.start()
    said = mock.AsyncMock(return_value=dataclasses.replace(await subject.engine.host(), rootless=True))
    rootless = mock.patch.object(subject.engine, "host", said)
    with rootless:
        assert await subject.failures() == {}
    gateway = subject.box.plan().networks[0].gateway
    place = [f"{gateway}/29", "dev", f"br-{inspect(row['network'], 'network')['Id'][:12]}"]
    subprocess.run(["ip", "address", "add", *place], check=True)
    try:
        found = [await subject.failures()]
        with rootless:
            found.append(await subject.failures())
    finally:
        subprocess.run(["ip", "address", "del", *place], check=True)
    for failures in found:
        assert failures.keys() == {"direct_egress", "host"}
        assert f"the router {gateway} answers" in failures["direct_egress"]
        assert gateway in failures["host"]


@contextlib.contextmanager
def _gate_allowing(box, name):
    file = Path(box.claim.folder, "control", contract.CONFIG_FILE)
    sound = contract.GateConfig.from_json(file.read_bytes())

    def put(config):
        replace_file(file, config.to_json())
        eventually(lambda: config.revision in Path(box.claim.folder, "spool", contract.STATUS_FILE).read_text())

    put(dataclasses.replace(sound, revision="weakened", allow=(contract.Target(name, 443),)))
    try:
        yield
    finally:
        put(sound)


@networked
@pytest.mark.parametrize(
    ("name", "failing"), [("other.test", {"gate_rules"}), (CANARY_NAME, {"gate_rules", "gate_refusals"})]
)
async def test_a_gate_that_allows_more(subject, name, failing):
    await subject.start()
    with _gate_allowing(subject.box, name):
        assert (await subject.failures()).keys() == failing


async def test_checks_whose_helper_fails_are_reported_as_not_run(subject, monkeypatch):
    async def fail(helpers, planned, seconds, run=Helpers.run):
        if planned.pid_namespace_of:
            raise Unavailable("no room")
        return await run(helpers, planned, seconds)

    await subject.start()
    monkeypatch.setattr(Helpers, "run", fail)
    failures = await subject.failures()
    assert failures == {judge.__name__: "could not run: no room" for judge in confinement.judges(subject.box.spec)}
    assert not subject.report.ok
