"""The pure decisions, as tables: what the clock asks for, what a state asks for, and what counts as drift."""

import dataclasses

import pytest

from stockade.outcomes import State
from stockade.plan import Claim, Contents, Image
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine import SeenContainer, SeenNetwork, SeenVolume, render
from stockade_supervisor.backends.docker.sandboxes.drift import compare
from stockade_supervisor.backends.docker.sandboxes.observation import Observation
from stockade_supervisor.backends.docker.sandboxes.placement import Placed, placement_of
from stockade_supervisor.backends.docker.sandboxes.status import status_of
from stockade_supervisor.records.record import Record, Terms
from stockade_supervisor.sandboxes import steps
from stockade_supervisor.sandboxes.repairs import pause_after

CLAIM = Claim("box", "sdk", "home", "/folder", "/secrets", "/quota", "10.213.0.0/29", "10.213.0.8/29")
INNER = CLAIM.docker_name("inner")
NEVER = "0001-01-01T00:00:00Z"


def record(spec=(), **changes):
    """Started at 0, with an hour to live."""
    terms = Terms(
        SandboxSpec(**{"command": ["agent"], **dict(spec)}),
        Image("g", "gate"),
        Image("a", "agent", contents=Contents("0:0", "/home/agent", {})),
    )
    facts = {"leased": True, "started_at": 0.0, "deadline": 3600.0}
    placement = placement_of(CLAIM) | {"gate_id": "gate", "agent_id": "agent"}
    return Record(CLAIM.name, CLAIM.owner, "docker", placement, admitted=terms, **facts | changes)


def container(role, changes):
    planned = getattr(Placed.of(record()).plan(), role)
    body = render.container(planned)
    state = {"Status": "running", "Pid": 1, "ExitCode": 0, "OOMKilled": False, "StartedAt": NEVER, "FinishedAt": NEVER}
    links = {name: render.endpoint(address) for name, address in planned.networks.items()}
    data = {"Id": role, "Name": planned.name, "Image": planned.image, "State": state, "Config": body}
    data |= {"HostConfig": body["HostConfig"] | changes.get("host", {}), "NetworkSettings": {"Networks": links}}
    return dataclasses.replace(SeenContainer.parse(data), **{key: changes[key] for key in changes.keys() - {"host"}})


def seen(gate=(), agent=(), inner=(), volume=()):
    """As planned but for these changes. None is an object that is gone."""
    plan = Placed.of(record()).plan()
    networks = {each.name: SeenNetwork.parse(render.network(each) | {"Id": each.name}) for each in plan.networks}
    networks[INNER] = None if inner is None else dataclasses.replace(networks[INNER], **dict(inner))
    data = SeenVolume(plan.volume.name, {}, plan.volume.labels, "/path")
    return Observation(
        None if gate is None else container("gate", dict(gate)),
        None if agent is None else container("agent", dict(agent)),
        networks,
        None if volume is None else dataclasses.replace(data, **dict(volume)),
    )


def ended(at, code=0):
    return {"status": "exited", "finished_at": at, "exit_code": code}


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({"ttl": "1h"}, 10),
        ({"ttl": 50}, 5),
        ({"ttl": 8}, 1),
        ({"ttl": 2}, 0.5),
        ({"ttl": "1h", "grace": 90}, 90),
        ({"ttl": 60, "grace": 90}, 30),
        ({"ttl": "1h", "command": None}, 0),
    ],
)
def test_grace(spec, seconds):
    assert steps.grace(record(spec).spec) == seconds


def test_back_offs():
    assert [steps.back_off(failures) for failures in (0, 1, 2, 5, 6, 10**6)] == [1, 2, 4, 32, 60, 60]
    assert [pause_after(repairs) for repairs in (1, 5, 6, 7, 10, 100)] == [0, 0, 1, 2, 16, 16]


@pytest.mark.parametrize(
    ("made", "now", "step"),
    [
        (record(), 3289.9, None),
        (record(), 3290, steps.Warn()),
        (record(), 3595, steps.Warn()),
        (record(warned=True), 3589.9, None),
        (record(warned=True), 3590, steps.Terminate()),
        (record(warned=True, ending=True), 3599.9, None),
        (record(), 3600, steps.Expire()),
        (record(state=State.STOPPED), 3599, None),
        (record(state=State.STOPPED), 3600, steps.Expire()),
        (record(leased=False), 3600, steps.Expire()),
        (record(state=State.EXPIRED), 9999, None),
        (record(state=State.QUARANTINED), 9999, None),
        (record(started_at=None), 9999, None),
        (record({"idle_timeout": 60}), 159.9, None),
        (record({"idle_timeout": 60}), 160, steps.EndIdle()),
        (record({"idle_timeout": 60}, state=State.STOPPED), 999, None),
        (record(restart_at=50.0), 49, None),
        (record(restart_at=50.0), 50, steps.Restart()),
        (record(restart_at=50.0, ending=True), 3595, None),
    ],
)
def test_what_the_clock_asks_for(made, now, step):
    assert steps.due_step(made, 100.0, now) == step


@pytest.mark.parametrize(
    ("made", "found", "kind"),
    [
        (record(), seen(), type(None)),
        (record(), seen(agent=ended(99)), steps.Exited),
        (record(), seen(agent=ended(99.9)), steps.Wait),
        (record(), seen(agent=ended(99, 137)), steps.Wait),
        (record(), seen(agent=ended(90, 137)), steps.Exited),
        (record(), seen(gate=ended(90), agent=ended(90, 137)), steps.Mend),
        (record(), seen(gate=ended(90), agent=ended(10)), steps.Exited),
        (record(), seen(gate={"started_at": 95}, agent=ended(90, 137)), steps.Mend),
        (record(restart_at=101.0), seen(agent=ended(90, 1)), type(None)),
        (record(ending=True), seen(agent=ended(99.9)), steps.Expire),
        (record(state=State.EXPIRED), seen(agent=ended(1)), steps.Halt),
        (record(state=State.EXPIRED), seen(gate=None, agent=None, volume=None), type(None)),
        (record(state=State.STOPPED), seen(gate=ended(1), agent=ended(1), volume=None), steps.Quarantine),
        (record(), seen(volume={"labels": {}}), steps.Quarantine),
    ],
)
def test_what_a_state_asks_for(made, found, kind):
    assert type(steps.step_for(made, status_of(Placed.of(made), found), 100.0)) is kind


@pytest.mark.parametrize(
    ("changes", "drift"),
    [
        ({"agent": {"host": {"PidsLimit": None}}}, ("limits", "agent.pids", 256, None)),
        ({"agent": {"host": {"MemorySwap": -1}}}, ("limits", "agent.memory_swap", 1 << 30, -1)),
        ({"agent": {"host": {"Privileged": True}}}, ("settings", "agent.privileged", False, True)),
        ({"agent": {"host": {"PidMode": "host"}}}, ("settings", "agent.pid_namespace", "container:gate", "host")),
        ({"gate": {"host": {"ReadonlyRootfs": False}}}, ("settings", "gate.read_only", True, False)),
        ({"agent": {"networks": {INNER: "10.213.0.3", "x": ""}}}, ("extra_network", "agent.networks", [INNER], "x")),
        (
            {"agent": {"networks": {INNER: "10.213.0.4"}}},
            ("missing_network", f"agent.networks.{INNER}", "10.213.0.3", "10.213.0.4"),
        ),
        ({"inner": {"internal": False}}, ("settings", "inner network.internal", True, False)),
        ({"inner": None}, ("removed_network", "inner network", INNER, "missing")),
        (
            {"inner": {"members": {"gate": "g", "x": "other"}}},
            ("intruder", "inner network.members", "the gate and the agent", "other"),
        ),
        ({"gate": None}, ("removed_gate", "gate", "running", "missing")),
        ({"volume": {"labels": {}}}, ("lost_volume", "volume", CLAIM.docker_name("data"), "another volume")),
    ],
)
def test_what_counts_as_drift(changes, drift):
    assert compare(Placed.of(record()), seen(**changes)) == [drift]


def test_the_endpoint_of_an_agent_that_is_being_removed_is_no_intruder():
    leaving = seen(agent=None, inner={"members": {"gate": "g", "ep-a3c1af3b": "the-agent"}})
    assert [drift.kind for drift in compare(Placed.of(record()), leaving)] == ["removed_agent"]
