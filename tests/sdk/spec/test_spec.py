"""Sandbox specs from Python and from JSON: their values, their mistakes and what messages keep quiet."""

import json
import pickle
import random
import subprocess
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import pytest

from stockade.errors import InvalidInput
from stockade.spec.sandbox import Limits, Mount, Port, SandboxSpec, check_name

ROUTE = {"upstream": "https://api.test/v1", "secret_env": "KEY", "url_env": "URL"}
PROXY = {"upstream_proxy": "http://proxy.test:3128", "upstream_proxy_secret_env": "LOGIN"}
FULL = {
    "image": "registry.test:5000/team/agent:1.4",
    "command": ["node", "server.js"],
    "restart": "on-failure",
    "ttl": "1h30m",
    "max_ttl": "1d",
    "idle_timeout": "5 min",
    "grace": 0,
    "limits": {"memory": "2g", "cpus": 0.5, "pids": 64, "disk": "5g"},
    "tmp": {"size": "1g", "exec": False},
    "labels": {"team": "search"},
    "env": {"LOG_LEVEL": "info"},
    "pass_env": ["MODEL"],
    "mounts": ["./skills:/opt/skills/", {"source": "${SLIDES}", "target": "/opt/slides", "optional": True}],
    "ports": ["15173:5173"],
    "egress": {
        "allow": ["API.test.", "api.test:443", "bücher.test:8443"],
        "private": [{"host": "Models.test", "port": 8000, "cidr": "10.20.0.0/24"}],
        "resolvers": ["10.20.0.2"],
        "extra_ca": "ca.pem",
        **PROXY,
    },
    "credentials": [ROUTE | {"header": "x-api-key:{secret}", "methods": ["post"], "paths": ["/a/*"]}],
}


def route(**changes):
    return {"credentials": [ROUTE | changes]}


def mistakes(values):
    with pytest.raises(InvalidInput) as caught:
        SandboxSpec(**values)
    return [str(mistake) for mistake in caught.value.mistakes]


def test_defaults():
    spec = SandboxSpec()
    assert (spec.ttl, spec.limits) == (3600, Limits(memory="1g", cpus=1, pids=256))
    assert (spec.tmp_size, spec.needs_network, spec.secret_names) == (512 << 20, False, ())
    assert SandboxSpec(limits={"memory": "64m"}).tmp_size == 32 << 20
    assert SandboxSpec.parse(None) == SandboxSpec(ttl=None, env=None) == spec


def test_values_are_normalised_and_survive_json():
    spec = SandboxSpec.parse(FULL)
    assert spec.egress.allow == ("api.test:443", "xn--bcher-kva.test:8443")
    assert spec.egress.private[0].host == "models.test"
    assert spec.mounts[0] == Mount(source="./skills", target="/opt/skills")
    assert spec.ports == (Port(host=15173, agent=5173),)
    assert (spec.credentials[0].header, spec.credentials[0].methods) == ("x-api-key: {secret}", ("POST",))
    assert (spec.tmp_size, spec.secret_names) == (1 << 30, ("KEY", "LOGIN"))
    # Pulumi turns every number into a float.
    assert SandboxSpec.parse(json.loads(json.dumps(spec.model_dump(mode="json")), parse_int=float)) == spec


@pytest.mark.parametrize(
    "values",
    [
        {"ports": ["1:2"]},
        {"egress": {"allow": "a.test"}},
        {"egress": {"private": [{"host": "a.test", "cidr": "10.0.0.0/8"}]}},
        route(),
    ],
)
def test_needs_network(values):
    assert SandboxSpec(**values).needs_network


def test_values_from_stack_config_and_python():
    spec = SandboxSpec(
        ttl=timedelta(hours=2),
        build=Path("agent"),
        command=["sleep", 5.0, Path("/x")],
        env={"PORT": 8080.0, "RATE": 1.5, "ON": True},
        tmp={"exec": "false"},
        limits={"pids": "64"},
    )
    assert (spec.ttl, spec.build, spec.command) == (7200, "agent", ("sleep", "5", "/x"))
    assert spec.env == {"PORT": "8080", "RATE": "1.5", "ON": "true"}
    assert (spec.tmp.exec, spec.limits.pids) == (False, 64)


@pytest.mark.parametrize(
    ("values", "key", "cause"),
    [
        ({"tll": 1}, "tll", "Did you mean ttl?"),
        ({"environment": {}}, "environment", "Did you mean env?"),
        ({"limits": {"memroy": 1}}, "limits.memroy", "Did you mean memory?"),
        ({"allow": []}, "allow", "belongs under egress"),
        ({"privileged": True}, "privileged", "The keys here are image, build"),
        ({"image": "a", "build": "b"}, "build", "not both"),
        ({"image": "./agent"}, "image", "goes in `build`"),
        ({"command": "ls -l"}, "command", '["sh", "-c"'),
        ({"command": []}, "command", "no program"),
        ({"ttl": 0}, "ttl", "at least"),
        ({"max_ttl": "30m"}, "max_ttl", "less than ttl (1h)"),
        ({"ttl": "soon", "max_ttl": "30m"}, "ttl", "not a duration"),
        ({"limits": {"memory": 512}}, "limits.memory", "512m"),
        ({"limits": {"memory": "5m"}}, "limits.memory", "at least 6m"),
        ({"limits": {"disk": "5"}}, "limits.disk", "5g"),
        *[({"limits": {"cpus": bad}}, "limits.cpus", "0.01") for bad in (0, "nan", 1e999, "1,5", True, "500m")],
        *[({"limits": {"pids": bad}}, "limits.pids", "whole") for bad in (0, -1, 1.5, True, 10**9)],
        ({"tmp": {"size": "1g"}}, "tmp.size", "below limits.memory (1g)"),
        ({"labels": {"stockade.home": "x"}}, "labels.stockade.home", "Stockade's own"),
        ({"env": {"1A": "x"}}, "env.1A", "name of a variable"),
        ({"env": {"A": None}}, "env.A", "Expected text"),
        ({"ports": [1342]}, "ports[0]", "in quotes"),
        ({"ports": ["8080"]}, "ports[0]", "HOST:AGENT"),
        ({"ports": ["0.0.0.0:80:80"]}, "ports[0]", "loopback only"),
        ({"ports": ["70000:80"]}, "ports[0].host", "65535"),
        ({"ports": ["80:1", "80:2"]}, "ports[1]", "twice"),
        ({"mounts": ["a:/opt/a", "b:/opt//a/"]}, "mounts[1].target", "already"),
        ({"mounts": ["a:opt"]}, "mounts[0].target", "absolute"),
        ({"mounts": ["a:/opt/a:rw"]}, "mounts[0]", "read-only"),
        ({"mounts": [{"source": "a"}]}, "mounts[0].target", "required"),
        ({"egress": {"allow": ["https://a.test/"]}}, "egress.allow[0]", "URL"),
        ({"egress": {"allow": ["*.a.test"]}}, "egress.allow[0]", "wildcard"),
        ({"egress": {"allow": ["10.0.0.1"]}}, "egress.allow[0]", "IP address"),
        (
            {"egress": {"private": [{"host": "a.test", "cidr": "0.0.0.0/0"}]}},
            "egress.private[0].cidr",
            "never",
        ),
        ({"egress": {"resolvers": ["dns.test"]}}, "egress.resolvers[0]", "IPv4"),
        ({"egress": {"resolvers": ["fd00::1"]}}, "egress.resolvers[0]", "IPv4"),
        ({"egress": {"upstream_proxy": "https://p.test"}}, "egress.upstream_proxy", "http://"),
        ({"egress": {"upstream_proxy": "http://p.test/x"}}, "egress.upstream_proxy", "no path"),
        ({"egress": {"upstream_proxy_secret_env": "A"}}, "egress.upstream_proxy_secret_env", "without"),
        ({"egress": PROXY, "pass_env": ["LOGIN"]}, "egress.upstream_proxy_secret_env", "to the agent"),
        (route() | {"pass_env": ["KEY"]}, "credentials[0].secret_env", "to the agent"),
        (route() | {"env": {"KEY": "x"}}, "credentials[0].secret_env", "to the agent"),
        (route() | {"env": {"URL": "x"}}, "credentials[0].url_env", "also in env"),
        (route(url_env="KEY"), "credentials[0].url_env", "of its own"),
        ({"credentials": [ROUTE, ROUTE]}, "credentials[1].url_env", "already"),
        (route(upstream="http://api.test"), "credentials[0].upstream", "https://"),
        (route(upstream="https://10.0.0.1/"), "credentials[0].upstream", "IP address"),
        (route(upstream="https://api.test:0"), "credentials[0].upstream", "port"),
        (route(upstream="https://api.test/#x"), "credentials[0].upstream", "fragment"),
        (route(upstream="https://api.test/v1/../x"), "credentials[0].upstream", "dot parts"),
        (route(header="A: {secret}{secret}"), "credentials[0].header", "once"),
        (route(header="A: {secret}\r\nB: c"), "credentials[0].header", "one ASCII header line"),
        (route(header="Bearer {secret}"), "credentials[0].header", "header line"),
        (route(header="Host: {secret}"), "credentials[0].header", "sets Host itself"),
        (route(methods=["GET, POST"]), "credentials[0].methods[0]", "one HTTP method"),
        (route(paths=["chat"]), "credentials[0].paths[0]", "plain URL path"),
        (route(upstream="https://api.test/*"), "credentials[0].upstream", "wildcards"),
    ],
)
def test_one_mistake(values, key, cause):
    [message] = mistakes(values)
    assert message.startswith(f"{key}: ")
    assert cause in message


@pytest.mark.parametrize(
    "target",
    [
        "/",
        "/data",
        "//data",
        "/data/x",
        "/opt/../tmp",
        "/home",
        "/home/agent/.ssh",
        "/proc/1",
        "/sys",
        "/dev",
        "/etc",
        "/etc/group",
    ],
)
def test_reserved_mount_targets(target):
    assert "overlaps" in mistakes({"mounts": [f"a:{target}"]})[0]


@pytest.mark.parametrize("target", ["/database", "/home/agent2", "/etc/ssl/certs", "/workspace"])
def test_targets_that_only_look_reserved(target):
    assert SandboxSpec(mounts=[f"a:b:{target}:ro"]).mounts == (Mount(source="a:b", target=target),)


def test_mistakes_within_and_between_keys_come_in_one_report():
    found = mistakes({"image": "a", "build": "b", "ttl": "x", "limits": {"cpus": 0, "pids": 0}, "prots": []})
    assert [line.partition(":")[0] for line in found] == [
        "build",
        "ttl",
        "limits.cpus",
        "limits.pids",
        "prots",
    ]


SECRET = "sk-hunter2"


@pytest.mark.parametrize(
    "values",
    [
        {"env": {"A": SECRET + "\0"}},
        {"env": {"A": [SECRET]}},
        {"env": [f"A={SECRET}"]},
        {"env": {f"A={SECRET}": ""}},
        {f"A={SECRET}": ""},
        {"pass_env": [f"A={SECRET}"]},
        {"command": f"login {SECRET}"},
        {"egress": {"upstream_proxy": f"http://me:{SECRET}@p.test"}},
        {"egress": {"upstream_proxy": f"http://me:{SECRET}/x@p.test"}},
        route(secret_env=SECRET),
        route(header=f"Authorization: Bearer {SECRET}"),
        route(upstream=f"https://api.test/?key={SECRET}"),
        route(upstream=f"https://{SECRET}@api.test/"),
    ],
)
def test_errors_hold_no_secret(values):
    with pytest.raises(InvalidInput) as caught:
        SandboxSpec.parse(values)
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)


def test_errors_can_cross_processes():
    with pytest.raises(InvalidInput) as caught:
        Limits(cpus=0)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_any_value_at_any_key_is_accepted_or_refused_cleanly():
    junk = [None, True, -1, 1e999, 10**400, "", " ", "\udcff", "\0", b"\xff", [], [[]], {}, {1: 2}, object()]
    junk += [{"\udcff": "x"}, {None: None}, {"self": 1}, ["\udcff"], "http://[", "https://a.test:\u00b2"]
    chance, accepted = random.Random(1), 0
    for _ in range(1500):
        holder = values = json.loads(json.dumps(FULL))
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or chance.random() < 0.3:
                break
            holder = holder[key]
        holder[key] = chance.choice(junk)
        try:
            spec = SandboxSpec.parse(values)
        except InvalidInput as error:
            assert str(error).encode()
        else:
            accepted += 1
            assert SandboxSpec.parse(json.loads(spec.model_dump_json())) == spec
    assert 0 < accepted < 500


def test_names():
    assert check_name("web_2-a") == "web_2-a"
    for name in ["", "Web", "-a", "a/b", "..", "a\n", "a" * 41, None]:
        with pytest.raises(InvalidInput, match="lower-case"):
            check_name(name)


@pytest.mark.slow
def test_typed_user_code(tmp_path):
    every_key = ", ".join(f"{key}=spec.{key}" for key in SandboxSpec.model_fields)
    (tmp_path / "user.py").write_text(
        "from stockade.spec import Limits, SandboxSpec\n"
        'spec = SandboxSpec(ttl="2h", limits={"memory": "512m"}, ports=["1:2"])\n'
        'seconds: float = SandboxSpec(limits=Limits(memory="1g")).ttl\n'
        f"SandboxSpec({every_key})\n"
        'SandboxSpec(tll="2h")\n'
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    [error] = [line for line in report.splitlines() if ": error:" in line]
    assert error.startswith('user.py:5: error: Unexpected keyword argument "tll"')
