"""How the flags of `stockade up` become a spec."""

import pytest

from stockade.errors import InvalidInput
from stockade.spec.sandbox import SandboxSpec
from stockade_cli.commands import up
from stockade_cli.main import cli


def spec_of(*arguments):
    # click keeps the help option of a command's first context, and other tests read that.
    flags = up.command.make_context("up", ["demo", *arguments], **cli.context_settings).params
    return up.build_spec(flags.pop("file"), flags)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_flags_give_the_defaults():
    assert spec_of() == SandboxSpec()


def test_every_flag_reaches_its_key(tmp_path):
    words = "--build agent --ttl 90 --max-ttl 2h --idle-timeout 5m --allow A.test --port 8000:80 --memory 512m"
    words += " --cpus 0.5 --pids 64 --disk 1g -e A=b=c -e EMPTY= -e B --pass-env C --mount s:/opt/s"
    words += " --restart on-failure -- node --ttl"
    assert spec_of(*words.split()) == SandboxSpec(
        build=tmp_path / "agent",
        ttl="90s",
        max_ttl="2h",
        idle_timeout="5m",
        egress={"allow": ["a.test:443"]},
        ports=["8000:80"],
        limits={"memory": "512m", "cpus": 0.5, "pids": 64, "disk": "1g"},
        env={"A": "b=c", "EMPTY": ""},
        pass_env=["C", "B"],
        mounts=[{"source": tmp_path / "s", "target": "/opt/s"}],
        restart="on-failure",
        command=["node", "--ttl"],
    )


def test_flags_replace_a_files_values_and_add_to_its_lists(tmp_path):
    (tmp_path / "spec.yaml").write_text(
        "build: .\nttl: 2h\nlimits: {memory: 256m, pids: 9}\nenv: {A: x, B: y}\negress: {allow: [a.test]}"
    )
    assert spec_of("-f", "spec.yaml", "--image", "i", "--pids", "20", "-e", "B=z", "--allow", "b.test") == (
        SandboxSpec(
            image="i",
            ttl="2h",
            limits={"memory": "256m", "pids": 20},
            env={"A": "x", "B": "z"},
            egress={"allow": ["a.test", "b.test"]},
        )
    )


def test_every_bad_flag_is_listed_by_key():
    with pytest.raises(InvalidInput) as caught:
        spec_of("--ttl", "soon", "--memory", "lots", "--allow", "*.test", "--image", "i", "--build", ".")
    for key in ("ttl:", "limits.memory:", "egress.allow[0]:", "build:"):
        assert key in str(caught.value)


def test_each_option_has_an_example():
    options = [option for option in up.command.params if option.param_type_name == "option"]
    assert [option.name for option in options if not option.is_flag and " like " not in option.help] == []
