"""Making, replacing and revoking tokens, their expiry and their ceilings."""

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stockade
from stockade import Sandbox
from stockade.config import Config
from stockade.host.home import Home
from stockade_supervisor.access.tokens import Tokens
from stockade_supervisor.actors import Actor
from stockade_supervisor.grants import Grants
from tests.support.commands import client, nap, sleepers
from tests.support.site import eventually, unique


def test_a_token_is_printed_once_and_stored_nowhere(bare):
    flags = ["--ttl", "2h", "--max-sandboxes", 3, "--max-memory", "2g", "--profile", "strict", "--no-egress"]
    made = bare.cli("token", "create", "ci", "--role", "agent", *flags, check=True)
    (token,) = made.stdout.split()
    bare.restart()
    assert bare.ask(token, "GET /v1/status").json["token"] == "ci"
    assert "sandboxes=3 memory=2g profiles=strict hosts=none" in bare.cli("token", "ls").stdout
    assert token[4:] not in bare.cli("token", "ls", "--json").stdout
    assert not [
        file for file in bare.home.path.rglob("*") if file.is_file() and token[4:].encode() in file.read_bytes()
    ]
    assert json.loads(bare.cli("supervisor", "status", "--json").stdout)["api_url"] == bare.url
    assert "--replace" in bare.cli("token", "create", "ci", "--role", "admin").stderr
    assert bare.cli("token", "revoke", "ci").stdout == "Revoked ci.\n"
    assert "no token named" in bare.cli("token", "revoke", "ci").stderr
    assert [event["type"] for event in bare.events("token")] == ["token.created", "token.revoked"]


@pytest.mark.parametrize(
    ("request_keys", "words"),
    [
        ({"name": "../x"}, "not a token name"),
        ({"role": "root"}, "role: "),
        ({"ttl": 0}, "ttl: "),
        ({"ceilings": {"sandboxs": 1}}, "Did you mean sandboxes"),
        ({"ceiling": {"sandboxes": 1}}, "Did you mean ceilings"),
        ({"role": "admin", "ceilings": {"sandboxes": 1}}, "Only an agent"),
        ({"role": "viewer", "builds": True}, "starts nothing"),
    ],
)
def test_mistakes(bare, request_keys, words):
    with pytest.raises(stockade.InvalidInput, match=words):
        bare.call("POST", "tokens", {"name": "a", "role": "agent"} | request_keys)


def test_no_restore_or_stray_copy_brings_a_revoked_token_back(bare, tmp_path):
    gone, kept = bare.token("gone"), bare.token("kept")
    (bare.home.path / "tokens/copy.json").write_bytes((bare.home.path / "tokens/gone.json").read_bytes())
    (bare.home.path / "tokens/damaged.json").write_text("{")
    bare.cli("backup", tmp_path / "home.zip", check=True)
    bare.call("DELETE", "tokens/gone")
    bare.cli("supervisor", "stop", check=True)
    bare.cli("restore", tmp_path / "home.zip", check=True)
    bare.start()
    assert [bare.ask(token, "GET /v1/status").status for token in (gone, kept)] == [401, 200]


def test_an_admin_hands_on_only_the_grants_that_it_has(bare):
    admin = bare.token("admin", "admin", templates=["coder"])

    def status(**grants):
        return bare.ask(admin, "POST /v1/tokens", {"name": unique(), "role": "agent", **grants}).status

    assert [status(templates=["coder"]), status(templates=["other"]), status(builds=True)] == [200, 403, 403]
    renewed = bare.ask(admin, "POST /v1/tokens", {"name": "admin", "role": "admin", "replace": True}).json["token"]
    assert [bare.ask(token, "DELETE /v1/tokens/admin").status for token in (admin, renewed, renewed)] == [401, 200, 401]


def test_a_member_who_may_not_approve_makes_no_token_that_may(tmp_path):
    tokens, member = Tokens(Home(tmp_path), Config(approvers=["alice"]), None), Actor(os.geteuid() + 1, 1, "bob")
    for role in ("approver", "admin"):
        with pytest.raises(stockade.Refused, match="may not decide"):
            tokens.create(Grants(name="a", role=role), 60, member, replace=False)


@pytest.mark.docker
def test_only_a_replacement_inherits(server):
    old = server.token("renewed")
    name = server.ask(old, "POST /v1/sandboxes", {"spec": {}}).json["name"]
    new = server.token("renewed", replace=True)
    assert [server.ask(token, f"GET /v1/sandboxes/{name}").status for token in (old, new)] == [401, 200]
    assert name in server.cli("token", "revoke", "renewed").stdout
    namesake = server.token("renewed")
    assert [server.ask(namesake, f"GET /v1/{route}").json for route in ("sandboxes", "events")] == [[], []]
    assert server.row(name)["state"] == "running"


@pytest.mark.docker
def test_revoking_ends_every_open_stream(server):
    token, long, begun = server.token("busy"), nap(), threading.Semaphore(0)
    with server.used_by(token), ThreadPoolExecutor() as threads:
        box = Sandbox.create(command=["sh", "-c", "echo up; exec python3 -m http.server 8000"])
        options = {"timeout": 300, "on_stdout": lambda _: begun.release()}
        script = f"echo begun; sleep {long}"
        commands = [
            threads.submit(box.exec, ["sh", "-c", script], **options),
            threads.submit(stockade.run, ["sh", "-c", script], **options),
            threads.submit(box.shell().run, script, **options),
        ]
        with (
            client("logs", box.name, "-f") as logs,
            client("events", "-f") as events,
            client("forward", box.name, "0:8000", "--json") as forward,
        ):
            assert all(begun.acquire(timeout=60) for _ in commands)
            assert logs.stdout.readline() and events.stdout.readline()
            port = json.loads(forward.stdout.readline())["local"]
            eventually(lambda: box.exec(["curl", "-s", "127.0.0.1:8000"]).ok)
            with socket.create_connection(("127.0.0.1", port), 60) as tunnel:
                eventually(lambda: server.events("port.forwarded"))
                server.call("DELETE", "tokens/busy")
                assert tunnel.recv(1) == b""
            assert [each.wait(30) for each in (logs, events, forward)] == [1, 1, 1]
        for command in commands:
            assert (command.result(30).outcome, "was revoked" in command.result().reason) == ("error", True)
        with pytest.raises(stockade.Refused, match="revoked"):
            box.exec(["true"])
    eventually(lambda: not sleepers(long))


@pytest.mark.docker
def test_an_expiry_ends_an_open_command(server):
    with server.used_by(server.token("brief", ttl=6)):
        result = stockade.run(["sleep", "120"], timeout=120)
        assert (result.outcome, "has expired" in result.reason) == ("error", True)
        assert "has expired" in server.cli("ls").stderr


@pytest.mark.docker
def test_ceilings(server):
    most = {"sandboxes": 2, "memory": "256m", "ttl": "10m", "profiles": ["strict"], "hosts": ["allowed.test"]}
    with server.used_by(server.token("small", ceilings=most)):
        for asked, ceiling in [
            ({"limits": {"memory": "1g"}}, "memory"),
            ({"ttl": "1h"}, "ttl"),
            ({"ttl": "1m", "max_ttl": "11m"}, "ttl"),
            ({"profile": "root"}, "profiles"),
            ({"egress": {"allow": ["allowed.test:22"]}}, "hosts"),
        ]:
            with pytest.raises(stockade.Refused, match=f"ceiling for {ceiling}"):
                Sandbox.create(**asked)
        for asked in ({"memory": "1g"}, {"timeout": "11m"}, {"profile": "root"}, {"allow": ["other.test"]}):
            with pytest.raises(stockade.Refused, match="beyond the token small"):
                stockade.run(["true"], **asked)
        with pytest.raises(stockade.InvalidInput, match=r"tmp\.size"):
            Sandbox.create(tmp={"size": "300m"})
        assert stockade.run(["true"]).ok

        box = Sandbox.create(egress={"allow": ["allowed.test"]})
        spec = server.row(box.name)["spec"]
        assert (spec["ttl"], spec["limits"]["memory"]) == (600, 256 << 20)
        for beyond in (lambda: box.extend("1m"), lambda: box.fork(ttl="1h")):
            with pytest.raises(stockade.Refused, match="token"):
                beyond()
        with pytest.raises(stockade.NoCapacity, match="ceiling of 2"):
            box.fork(2)
        with ThreadPoolExecutor(4) as threads:
            racing = [threads.submit(Sandbox.create, wait=0) for _ in range(4)]
        assert sorted(type(each.exception()).__name__ for each in racing) == [*["NoCapacity"] * 3, "NoneType"]


def test_one_token_cannot_fill_the_list_of_approvals(bare):
    flooder, other = bare.token("flooder"), bare.token("other")
    outcomes = [
        bare.ask(flooder, "POST /v1/runs", {"argv": ["git", "push", str(n)]}).json["outcome"] for n in range(21)
    ]
    assert outcomes == [*["approval_required"] * 20, "error"]
    assert bare.ask(other, "POST /v1/runs", {"argv": ["git", "push"]}).json["outcome"] == "approval_required"
