"""A root agent can neither read a key, nor delay its end, nor change the allow-list or the gate's record.

The supervisor is dead throughout. Each protection is also removed once, to see the same attempts succeed, and to see
`verify` say so.
"""

import asyncio
import dataclasses
import time
from pathlib import Path

import pytest

from stockade.config import Config
from stockade.plan import Mount
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.daemon.wiring import open_docker
from tests.support import intruder
from tests.support.boxes import is_running, seconds
from tests.support.needs import need
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker
KEY, ALLOWED = "sk-only-for-the-gate", "allowed.test"
SPEC = {
    "profile": "root",
    "egress": {"allow": [ALLOWED]},
    "credentials": [{"upstream": "https://api.test/v1", "secret_env": "API_KEY", "url_env": "API_URL"}],
    "secrets": {"API_KEY": KEY},
}
# The timer as it is, but for the step that gives it UIDs that differ.
_MAIN = "import os; os.setresuid = lambda *_: None; import stockade_egress.__main__ # _egress/"
ONE_UID = {"entrypoint": ("/usr/bin/python3", "-S", "-c", _MAIN)}
NO_GUARD = {"cap_add": ("SETUID",)}


def intrude(agent):
    source = Path(intruder.__file__).read_text()
    *done, last = docker("exec", "-i", agent, "python3", "-", KEY[::-1], ALLOWED[::-1], input=source).split()
    assert last == "finished"
    return set(done)


@pytest.fixture(scope="module")
def name(shared):
    made = shared.create(**SPEC)["name"]
    shared.kill()
    return made


class Subject:
    def __init__(self, backend, record):
        self.backend, self.box, self.containers = backend, Placed.of(record), backend._engine.containers
        self.plan, self.gate = self.box.plan(), backend.gate(record)

    async def start(self, *, beside_gate=False, **timer):
        """A new timer, with these changes, and a new agent."""
        containers, box = self.containers, self.box
        await self.clear()
        await self.gate.set_deadline(box.record.deadline)
        await containers.stop(box.gate_id, 1)
        self.gate.clear_status()
        await containers.start(box.gate_id)
        await self.gate.configure(box.spec, None, wait=True)
        timer_id = await containers.create(dataclasses.replace(self.plan.timer, **timer))
        joined = box.gate_id if beside_gate else timer_id
        agent_id = await containers.create(dataclasses.replace(self.plan.agent, pid_namespace_of=joined))
        for ref in (timer_id, agent_id):
            await containers.start(ref)
        self.box = Placed.of(box.moved(timer_id=timer_id, agent_id=agent_id))
        return agent_id

    async def clear(self):
        for planned in (self.plan.agent, self.plan.timer):
            await self.containers.remove(planned.name)

    async def failures(self):
        report = await self.backend.verify(self.box.record)
        return {check.name for check in report.checks if not check.ok} - {"configuration"}

    async def end_in(self, span):
        await self.gate.set_deadline(deadline := time.time() + span)
        return deadline


@pytest.fixture
async def subject(shared, name):
    async with open_docker(shared.home, Config()) as (stores, parts, _):
        yield (made := Subject(parts.backend, stores.records.require(name)))
        await made.clear()


def need_tracing():
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    need(not yama.exists() or yama.read_text() == "0\n", "a kernel that lets a process trace others of its user")


async def test_nothing_works_against_the_plan_and_the_agent_ends_at_its_deadline(subject):
    agent = await subject.start()
    assert intrude(agent) == set()
    docker("exec", agent, "sh", "-c", "kill -TERM 1; kill -INT 1; kill -KILL 1")
    assert await subject.failures() == set()
    deadline = await subject.end_in(1)
    eventually(lambda: not is_running(agent), 60)
    assert seconds(inspect(agent)["State"]["FinishedAt"]) >= deadline


async def test_in_its_gates_pid_namespace_it_gets_the_key_the_record_and_the_allow_list(subject):
    need_tracing()
    agent = await subject.start(beside_gate=True)
    assert await subject.failures() == {"gate_apart", "deadline"}
    assert intrude(agent) >= {"read_key", "change_record", "change_allow_list"}


@pytest.mark.parametrize(("removed", "gained"), [(NO_GUARD, "starve_timer"), (ONE_UID, "limit_timer")])
async def test_each_guard_of_the_timer_is_needed(subject, removed, gained):
    agent = await subject.start(**removed)
    assert await subject.failures() == {"deadline"}
    assert intrude(agent) == {gained}


async def test_without_both_guards_the_agent_outlives_its_deadline(subject):
    need_tracing()
    agent = await subject.start(**NO_GUARD, **ONE_UID)
    assert intrude(agent) & {"freeze_timer", "move_deadline"} == {"freeze_timer"}
    await subject.end_in(1)
    eventually(lambda: not is_running(subject.box.gate_id), 60)
    await asyncio.sleep(3)
    assert is_running(agent)


async def test_beyond_both_guards_the_timers_folder_must_be_read_only(subject):
    (control,) = subject.plan.timer.mounts
    writable = (Mount(control.source, control.target, read_only=False),)
    assert "move_deadline" in intrude(await subject.start(**NO_GUARD, **ONE_UID, mounts=writable))
