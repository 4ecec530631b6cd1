"""No remote request names anything of the supervisor's host, and the operator's templates may."""

import json
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel, create_model

import stockade
from stockade import Sandbox
from stockade.config import Listen
from stockade.spec.run import CheckSpec, ExecSpec, RunSpec
from stockade.spec.sandbox import Egress, SandboxSpec
from stockade_supervisor.access import keys
from stockade_supervisor.grants import Token
from tests.support.site import unique

TOKEN = Token(name="a", role="admin", tenant="a.1", digest="", created_by="", created_at=0, expires_at=0)
REGISTRIES = Listen.model_fields["registries"].default
PRIVATE = [{"host": "db.test", "cidr": "10.20.0.0/24"}]
PROXY = "http://127.0.0.1:3128"
ROUTE = {"upstream": "https://api.test", "secret_env": "HOST_KEY", "url_env": "API_URL"}
SANDBOXES = [
    ("build", {"build": "/etc"}),
    ("workspace", {"workspace": "/etc"}),
    ("pass_env", {"pass_env": ["PATH"]}),
    ("mounts", {"mounts": ["/etc:/opt/etc"]}),
    ("mounts", {"mounts": [{"source": "/absent", "target": "/opt/a", "optional": True}]}),
    ("ports", {"ports": ["15173:80"]}),
    ("ports", {"ports": ["0:80"]}),
    ("credentials", {"credentials": [ROUTE]}),
    ("egress.private", {"egress": {"private": PRIVATE}}),
    ("egress.resolvers", {"egress": {"resolvers": ["127.0.0.1"]}}),
    ("egress.upstream_proxy", {"egress": {"upstream_proxy": PROXY}}),
    ("egress.upstream_proxy_secret_env", {"egress": {"upstream_proxy": PROXY, "upstream_proxy_secret_env": "A"}}),
    ("egress.extra_ca", {"egress": {"extra_ca": "/etc/passwd"}}),
    ("image", {"image": "127.0.0.1:5000/a"}),
    ("mounts", {"template": "granted", "mounts": ["/etc:/opt/etc"]}),
]
RUNS = [
    ("workspace", {"workspace": "/etc", "read_only": True}),
    ("unprotect", {"unprotect": [".git"]}),
    ("mounts", {"mounts": ["/etc:/opt/etc"]}),
    ("private", {"private": PRIVATE}),
    ("resolvers", {"resolvers": ["127.0.0.1"]}),
    ("fallback", {"fallback": "host"}),
    ("fallback", {"fallback": "bubblewrap"}),
    ("image", {"image": "localhost/a"}),
]


def models(annotation):
    """It, and those under its open keys."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        for key in keys.OPEN[annotation.__name__]:
            yield from models(annotation.model_fields[key].annotation)
    for inner in typing.get_args(annotation):
        yield from models(inner)


@pytest.mark.parametrize("spec", [SandboxSpec, RunSpec, ExecSpec, CheckSpec])
def test_every_key_is_classed_once(spec):
    for model in models(spec):
        classed = [*keys.OPEN[model.__name__], *keys.OF_THE_HOST.get(model.__name__, ())]
        assert sorted(classed) == sorted(model.model_fields)


def test_every_key_of_the_host_is_tried_below():
    tried = {key.removeprefix("egress.") for key, _ in SANDBOXES}, {key for key, _ in RUNS}
    assert {*keys.OF_THE_HOST["SandboxSpec"], *keys.OF_THE_HOST["Egress"]} <= tried[0]
    assert set(keys.OF_THE_HOST["RunSpec"]) <= tried[1]


@pytest.mark.parametrize(("default", "value"), [(None, "/etc"), (True, False), ((), ("a",))])
def test_a_new_key_is_refused_at_any_depth_until_it_is_classed(default, value):
    egress = create_model("Egress", __base__=Egress, new=(typing.Any, default))
    spec = create_model("SandboxSpec", __base__=SandboxSpec, new=(typing.Any, default), egress=(egress, egress()))
    assert keys.admitted(spec.parse({"new": default}), TOKEN, REGISTRIES)
    for key, values in (("new", {"new": value}), ("egress.new", {"egress": {"new": value}})):
        with pytest.raises(stockade.Refused, match=f"^{key}: A remote caller cannot"):
            keys.admitted(spec.parse(values), TOKEN, REGISTRIES)


@pytest.mark.parametrize("role", ["agent", "admin"])
def test_no_request_names_anything_of_the_host(bare, role):
    token = bare.token("caller", role, templates=["granted"])
    for key, spec in SANDBOXES:
        answer = bare.ask(token, "POST /v1/sandboxes", {"spec": spec})
        assert (answer.status, f"{key}: " in answer.message) == (403, True), (spec, answer)
    for key, spec in RUNS:
        answer = bare.ask(token, "POST /v1/runs", {"argv": ["true"], **spec})
        assert (answer.kind, answer.message.partition(":")[0]) == ("Refused", key), (spec, answer)
    for key in ("secrets", "passed"):
        assert bare.ask(token, "POST /v1/sandboxes", {"spec": {}, key: {"A": "b"}}).message.startswith(f"{key}: ")
    build = {"dockerfile": "FROM scratch", "title": "a", "context": ""}
    assert "--builds" in bare.ask(token, "POST /v1/builds", build).message
    assert not bare.events("run") and not bare.events("sandbox")


def test_a_remote_run_never_falls_back(bare):
    with bare.used_by(bare.token("caller")):
        result = stockade.run(["echo", "ran"])
    assert (result.outcome, result.stdout, bare.events("run.fallback")) == ("error", "", [])


def test_the_client_reads_and_sends_no_secret_and_hears_the_remedy(bare):
    with bare.used_by(bare.token("caller")), pytest.raises(stockade.Refused, match="in a template") as refusal:
        Sandbox.create(credentials=[ROUTE], mounts=["/absent:/opt/a"])
    assert "credentials: " in str(refusal.value) and "mounts: " in str(refusal.value)


@pytest.mark.parametrize(
    ("image", "is_open"),
    [
        *((name, True) for name in ("python:3.12", "stockade/agent", "ghcr.io/a/b:1", "docker.io/library/db", "db:1")),
        (f"stockade/build:0a1b2c3d-{'5e' * 12}", True),
        *((name, False) for name in ("10.0.0.1/a", "[::1]:5000/a", "corp.test/a", "Corp/a", "ghcr.io:8443/a")),
        *(
            (name, False)
            for name in ("ab", "sha256:ab", "stockade/snapshot:a-b", "index.docker.io/stockade/snapshot:a")
        ),
        ("stockade/build:0a1b2c3d-reviewer", False),
    ],
)
def test_images(image, is_open):
    try:
        assert keys.admitted(SandboxSpec(image=image), TOKEN, REGISTRIES).image == image and is_open
    except stockade.Refused:
        assert not is_open


@pytest.mark.docker
def test_a_template_holds_what_its_caller_cannot_name(server, tmp_path):
    (tmp_path / "skill").write_text("from the host")
    (folder := server.home.path / "templates").mkdir()
    (folder / ".env").write_text("HOST_KEY=only-the-gate-has-this\nMODEL=small\n")
    template = {"mounts": [f"{tmp_path}/skill:/opt/skill"], "credentials": [ROUTE], "pass_env": ["MODEL"], "ttl": "10m"}
    for name in ("coder", "other"):
        (folder / f"{name}.yaml").write_text(json.dumps(template | {"env": {"FIXED": "by the operator"}}))
    with server.used_by(server.token("granted", templates=["coder"], ceilings={"hosts": []})):
        with Sandbox.create(template="coder", env={"MINE": "1", "FIXED": "by me"}, ttl="5m") as box:
            said = box.exec(["sh", "-c", "cat /opt/skill; echo; echo $MODEL $MINE $FIXED; env"]).stdout
            assert said.startswith("from the host\nsmall 1 by the operator\n") and "API_URL=http" in said
            shown = json.dumps([server.row(box.name), server.events(), said])
            assert "only-the-gate" not in shown
            with pytest.raises(stockade.Refused, match="max_ttl"):
                box.extend("6m")
            # As after a reboot.
            box.stop()
            for file in ("gate/secrets.json", "passed.json"):
                Path(f"/dev/shm/stockade-{server.home.id}", box.name, file).unlink()
            server.restart()
            box.start()
            assert box.exec(["printenv", "MODEL"]).stdout == "small\n"
        for asked in ({"image": "a:1"}, {"profile": "root"}, {"egress": {"allow": ["a.test"]}}, {"ttl": "11m"}):
            with pytest.raises(stockade.Refused, match=f"^{next(iter(asked))}: "):
                Sandbox.create(template="coder", **asked)
        for name in ("other", "absent"):
            with pytest.raises(stockade.Refused, match="not granted"):
                Sandbox.create(template=name)


@pytest.mark.docker
def test_a_remote_workspace_is_never_applied_on_the_supervisors_host(server, tmp_path):
    (tmp_path / "file").write_text("old\n")
    with server.used_by(server.token("laptop")):
        box = Sandbox.create(name=unique(), workspace=tmp_path)
    box.write_file("file", "new\n")
    from_a_snapshot = Sandbox.create(snapshot=box.snapshot().name)
    for name in (box.name, from_a_snapshot.name, Sandbox.connect(box.name).fork()[0].name):
        assert "+new" in server.cli("diff", name, check=True).stdout
        assert "another caller's folder" in server.cli("apply", name).stderr
    assert (tmp_path / "file").read_text() == "old\n"
    box.changes().apply()
    assert (tmp_path / "file").read_text() == "new\n"


@pytest.mark.docker
def test_a_refusal_confirms_no_guess_at_the_start_of_a_secret(server):
    server.create(credentials=[ROUTE], secrets={"HOST_KEY": "sk-guessed-so-far"})
    with server.used_by(server.token("guesser")):
        assert "sk-guessed..." in stockade.run(["git", "push", "sk-guessed..."]).reason
