"""Which files describe an Inspect task's sandbox, and what a Compose file means for it."""

import pytest
from inspect_ai.util import ComposeConfig, ComposeService
from inspect_ai.util._sandbox.compose import COMPOSE_FILES

from stockade import InvalidInput, SandboxSpec
from stockade.integrations.inspect_ai import StockadeEnvironment
from stockade.integrations.inspect_config import describe
from stockade.spec.sandbox import Limits


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def service(keys=""):
    return f"services:\n  default:\n    image: an-image\n    {keys}\n"


def spec_of(folder, keys="", metadata=None, **files):
    write(folder, {"compose.yaml": service(keys), **files})
    return describe(None, folder, metadata or {}).spec()


@pytest.mark.parametrize("name", COMPOSE_FILES)
def test_a_compose_file_comes_before_the_dockerfile(tmp_path, name):
    write(tmp_path, {name: service(), "Dockerfile": "FROM other"})
    assert name in StockadeEnvironment.config_files() and StockadeEnvironment.is_docker_compatible()
    assert describe(None, tmp_path, {}).project.service.image == "an-image"


@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.gpu", "web.Dockerfile"])
def test_a_lone_dockerfile_waits_as_with_docker(tmp_path, name, caplog):
    described = describe(str(tmp_path / name), None, {})
    assert (described.source.folder, str(described.source.dockerfile)) == (tmp_path, name)
    assert described.spec().command == ("tail", "-f", "/dev/null")
    assert not caplog.text


def test_a_compose_file_of_any_name_and_a_spec_that_stands_alone(tmp_path, caplog):
    write(tmp_path, {"env.yml": service(), "stockade.yaml": "{image: own, profile: root}", "Dockerfile": ""})
    alone = describe(str(tmp_path / "stockade.yaml"), tmp_path, {})
    assert (alone.project, alone.spec().image) == (None, "own")
    named = describe(str(tmp_path / "env.yml"), tmp_path, {})
    assert (named.project.service.image, named.spec().profile) == ("an-image", "strict")
    assert "stockade.yaml is not used" in caplog.text
    with pytest.raises(InvalidInput, match="not Limits"):
        describe(Limits(), tmp_path, {})


def test_the_spec_wins_over_the_extension_and_that_over_the_service(tmp_path):
    keys = """mem_limit: 2g
    cpus: 2
    pids_limit: 50
    environment: [A=service, B=service]
    x-stockade: {profile: root, policy: unattended, limits: {cpus: 3, pids: 60}}"""
    spec = spec_of(tmp_path, keys, **{"stockade.yaml": "{profile: strict, limits: {pids: 70}, env: {B: spec}}"})
    assert (spec.profile, spec.policy, spec.env) == ("strict", "unattended", {"A": "service", "B": "spec"})
    assert (spec.limits.memory, spec.limits.cpus, spec.limits.pids) == (2 << 30, 3, 70)


def test_a_spec_from_a_log_leaves_the_services_limits(tmp_path):
    write(tmp_path, {"compose.yaml": service("mem_limit: 2g")})
    logged = StockadeEnvironment.config_deserialize(SandboxSpec(profile="root").model_dump(mode="json"))
    spec = describe(logged, tmp_path, {}).spec()
    assert (spec.profile, spec.limits.memory) == ("root", 2 << 30)


def test_variables(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("BOTH", "shell")
    keys = """env_file: [one.env, {path: absent.env, required: false}]
    environment:
      BOTH:
      NOWHERE:
      OVER: no
      TEXT: ${SAVED} ${BOTH} ${SAMPLE_METADATA_MY_ID} $$HOME ${UNSET:-010}${MISSING}"""
    files = {".env": "SAVED=dotenv\nBOTH=dotenv\n", "one.env": "OVER=file\nRAW='$SAVED'\nMADE=${SAVED}-$OVER\n"}
    assert spec_of(tmp_path, keys, {"my id": 7}, **files).env == {
        "BOTH": "shell",
        "OVER": "no",
        "TEXT": "dotenv shell 7 $HOME 010",
        "RAW": "$SAVED",
        "MADE": "dotenv-file",
    }
    assert "variable MISSING" in caplog.text


@pytest.mark.parametrize(
    ("keys", "key", "value"),
    [
        ("command: sh -c 'a  b'", "command", ("sh", "-c", "a  b")),
        ("command: [sleep, 1e3]", "command", ("sleep", "1e3")),
        ('entrypoint: ""', "entrypoint", ()),
        ("stop_grace_period: 1m30s", "grace", 90),
        ("restart: no", "restart", "never"),
        ("restart: on-failure", "restart", "on-failure"),
        ("labels: [a=b, c]", "labels", {"a": "b", "c": ""}),
    ],
)
def test_keys_of_the_spec(tmp_path, keys, key, value):
    assert getattr(spec_of(tmp_path, keys), key) == value


@pytest.mark.parametrize(
    "keys",
    [
        "init: true\n    tty: true\n    stdin_open: true\n    x-local: true\n    privileged: false\n    volumes: []",
        "read_only: true\n    cap_drop: [ALL]\n    security_opt: [no-new-privileges:true]\n    user: 1000:1000",
        "mem_limit: 1gb\n    memswap_limit: 1024m\n    platform: linux\n    expose: [80]",
    ],
)
def test_keys_that_ask_for_what_strict_gives(tmp_path, keys):
    assert spec_of(tmp_path, keys) == SandboxSpec()


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ("", True),
        ("network_mode: bridge", True),
        ("networks: [a]\nnetworks: {a: }", True),
        ("network_mode: none", False),
        ("networks: [a]\nnetworks: {a: {internal: true}}", False),
        ("x-stockade: {egress: {allow: [mirror.test]}}", False),
    ],
)
def test_the_lack_of_internet_is_said(tmp_path, caplog, keys, warned):
    spec_of(tmp_path, keys)
    assert ("egress.allow" in caplog.text) is warned


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("\n  db: {image: b}", r"line 1: services: Has several services \(default, db\)"),
        ("privileged: true", r"line 4: services.default.privileged: .*`profile: root`"),
        ("volumes: ['./a:/a:ro']", r"line 4: services.default.volumes: .*host mounts"),
        ("network_mode: host", "network_mode: .*cannot honour"),
        ("networks: {a: {aliases: [b]}}", "networks.a.aliases: .*cannot honour"),
        ("build: {context: ., secrets: [a]}", "build.secrets: .*cannot honour"),
        ("build: https://git.test/a.git", "build.context: .*folder"),
        ("deploy: {resources: {reservations: {devices: [{count: 1}]}}}", "reservations: .*no devices"),
        ("security_opt: [seccomp=unconfined]", r"security_opt\[0\]"),
        ("platform: linux/s390x", "platform: .*This host is"),
        ("pids_limit: -1", "pids_limit: .*always has a limit"),
        ("memswap_limit: 4g", "memswap_limit: .*no swap"),
        ("user: root", "user: .*`profile: root`"),
        ("cap_add: [CHOWN]", "cap_add: .*`profile: root`"),
        ("cap_add: [SYS_PTRACE]\n    x-stockade: {profile: root}", "cap_add: .*No profile has SYS_PTRACE"),
        ("cap_drop: [ALL]\n    x-stockade: {profile: root}", "cap_drop: .*root profile has CHOWN"),
        ("read_only: true\nx-stockade: {profile: root}", "read_only: .*writable"),
        ("x-stockade: {profil: root}", "line 4: .*x-stockade.profil: .*Did you mean profile"),
        ("x-stockade: {mounts: ['/a:/a']}", "x-stockade.mounts: Belongs in stockade.yaml"),
        ("comand: a", "line 4: .*Did you mean command"),
        ("command: echo 'a", "line 4: .*command: No closing quotation"),
        ("command: ${UNSET:?say which}", "line 4: .*UNSET must be set. say which"),
        ("env_file: absent.env", "Cannot read .*absent.env"),
        ("shm_size: 2g", "tmp.shm: Must be below limits.memory"),
        ("ports: [80]\n    cpus: many\ninclude: [b.yaml]", "(?s)3 mistakes.*ports.*cpus.*include"),
    ],
)
def test_refusals_name_the_key(tmp_path, keys, message):
    with pytest.raises(InvalidInput, match=message):
        spec_of(tmp_path, keys)


@pytest.mark.parametrize("key", sorted(set(ComposeService.model_fields) - {"x_default", "image"}))
def test_no_key_that_inspect_knows_is_passed_over(tmp_path, key):
    with pytest.raises(InvalidInput, match=rf"services\.default\.{key}\b") as refusal:
        spec_of(tmp_path, f"{key}: [[nonsense]]")
    assert "Unknown key" not in str(refusal.value)


def test_a_compose_config_is_refused_alike(tmp_path):
    config = ComposeConfig(services={"default": {"image": "a", "devices": ["/dev/kvm"]}})
    with pytest.raises(InvalidInput, match=r"ComposeConfig: services\.default\.devices"):
        describe(config, tmp_path, {})
