"""Which sandboxes a spare can stand for."""

import pytest

from stockade.plan import Image
from stockade.plan.objects import Contents
from stockade.spec import SandboxSpec
from stockade_supervisor.backends.docker.spares.kinds import kind_of
from stockade_supervisor.records.record import Terms

ROUTE = {"upstream": "https://api.test", "secret_env": "KEY", "url_env": "API_URL"}


def kind(reference="any", runs=(), **spec):
    image = Image("sha256:1", reference, command=runs, contents=Contents("0:0", "/home/agent", {}))
    return kind_of(Terms(SandboxSpec(**spec), Image("sha256:2", "gate"), image))


@pytest.mark.parametrize(
    "spec",
    [
        {"env": {"A": "1"}},
        {"pass_env": ["A"]},
        {"ports": ["15000:80"]},
        {"limits": {"disk": "64m"}},
        {"workspace": "/project"},
        {"command": ["python3", "job.py"]},
        {"command": ["sleep", "600"]},
        {"runs": ("nginx",)},
        {"reference": "stockade/build:home-digest"},
    ],
    ids=str,
)
def test_cold(spec):
    assert kind(**spec) is None


@pytest.mark.parametrize(
    "spec",
    [
        {"profile": "root"},
        {"limits": {"pids": 50}},
        {"tmp": {"exec": False}},
        {"labels": {"team": "a"}},
        {"mounts": ["/usr/share:/opt/share"]},
        {"command": ["sleep", "infinity"]},
        {"egress": {"allow": ["a.test"]}},
    ],
    ids=str,
)
def test_what_is_fixed_at_creation_makes_another_kind(spec):
    assert kind(**spec).key != kind().key


def test_what_comes_at_the_claim_does_not():
    first = kind(egress={"allow": ["a.test"]}, credentials=[ROUTE], ttl="1m", policy="unattended")
    assert first == kind(credentials=[ROUTE | {"upstream": "https://other.test"}])
    assert not first.terms.spec.needs_network
    assert first.key != kind(credentials=[ROUTE], egress={"resolvers": ["10.0.0.2"]}).key
