"""What is refused because of the host: its ceilings, its room, its engine, and an unsafe folder for keys."""

import dataclasses

import pytest

from stockade.config import Config
from stockade.errors import EngineUnavailable, NoCapacity, Refused
from stockade.host.home import Home
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor import capacity, vault
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.engine.transport import choose_version

HOST = Host("28.0", 2, 4 << 30, "/", (), False, "2", ())


def test_ceilings_bind_also_a_request_without_a_limit():
    config = Config(ceilings={"disk": "1g", "ttl": "1h"})
    capacity.check_ceilings(config, disk=1 << 30, ttl=3600, memory=None)
    for asked, said in (({"ttl": 3601}, "ceiling of 1h"), ({"disk": None}, "disk without a limit")):
        with pytest.raises(Refused, match=said):
            capacity.check_ceilings(config, **asked)


@pytest.mark.parametrize(
    ("host", "memory", "cpus", "said"),
    [
        (dataclasses.replace(HOST, lacks=("PID limits",)), 1, 1, "cannot enforce PID limits"),
        (HOST, 5 << 30, 1, "more than this host has"),
        (HOST, 1, 3, "has 2 CPUs"),
    ],
)
def test_what_the_host_can_never_give(host, memory, cpus, said):
    assert said in host.obstacle(memory, cpus)


@pytest.mark.parametrize(
    ("config", "said"),
    [({"ceilings": {"sandboxes": 2}}, "2 sandboxes are running"), ({"memory_overcommit": 0.001}, "would add up")],
)
def test_a_full_host(config, said):
    with pytest.raises(NoCapacity, match=said):
        capacity.check_room(Config(**config), SandboxSpec(), [SandboxSpec()] * 2)


def test_the_api_version_is_negotiated():
    engines = (("1.41", "1.12"), ("1.52", "1.44"), ("1.60", "1.50"))
    assert [choose_version(*engine) for engine in engines] == ["1.41", "1.47", "1.50"]
    with pytest.raises(EngineUnavailable, match="too old"):
        choose_version("1.40", "1.12")


def test_keys_survive_the_supervisor_but_only_in_a_private_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(vault, "MEMORY_FOLDER", tmp_path)
    home = Home(tmp_path / "home")
    vault.Vault(home).store("box", {"KEY": "the-key"}, {"MODEL": "the-model"})
    reopened = vault.Vault(home)
    assert reopened.known() == {"the-key", "the-model"}
    reopened.root.chmod(0o755)
    with pytest.raises(Refused, match="not this user's private folder"):
        reopened.store("box", {"KEY": "another-key"})
    assert reopened.secrets("box") == {"KEY": "the-key"}
