"""Specs of single commands, and the limits on their arguments."""

import os
import subprocess

import pytest

from stockade.errors import InvalidInput
from stockade.spec.argv import ARGUMENT_OVERHEAD
from stockade.spec.run import MAX_ARGUMENT_BYTES, MAX_ARGV_BYTES, ExecSpec, RunSpec
from stockade.spec.sandbox import Limits


def test_defaults_and_what_the_caller_asked_for():
    spec = RunSpec(argv=["ls"], memory="256m", timeout=None, image=None)
    assert (spec.timeout, spec.max_output, spec.fallback) == (30, 10 << 20, "bubblewrap")
    assert spec.limits == Limits(memory="256m")
    assert spec.model_fields_set == {"argv", "memory"}
    assert ExecSpec(argv=["ls"]).timeout is None


def test_specs_survive_json(tmp_path):
    run = RunSpec(argv=[b"ls", "", tmp_path], workspace=tmp_path, mounts=["/a:/b"], allow=["A.test"])
    assert (run.argv, run.egress.allow) == (("ls", "", str(tmp_path)), ("a.test:443",))
    for spec in (run, ExecSpec(argv=["sh"], tty=True, size=[24, 80], context={"phase": 1})):
        assert type(spec).parse(spec.model_dump(mode="json")) == spec


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"argv": None}, "argv: This key is required"),
        ({"argv": []}, "argv: Names no program"),
        ({"argv": [""]}, "argv: Names no program"),
        ({"argv": "ls -l"}, "argv: .*No shell is implied"),
        ({"argv": {"ls", "-l"}}, "argv: Expected a list"),
        ({"argv": ["ls", "a\0"]}, r"argv\[1\]: .*NUL"),
        ({"argv": ["ls", os.fsdecode(b"caf\xe9")]}, r"argv\[1\]: .*not UTF-8"),
        ({"argv": ["ls", "é" * 65536]}, r"argv\[1\]: .*stdin or in a file"),
        ({"argv": ["x"] * 200_000}, "argv: .*1.5m"),
        ({"argv": ["x" * 100_000] * 15, "env": {"A": "x" * 100_000}}, "env: .*1.5m"),
        ({"env": {"A": "x" * (MAX_ARGUMENT_BYTES - 1)}}, "env.A: .*stdin or in a file"),
        ({"env": {"A": "\udcff"}}, "env.A: .*not UTF-8"),
        ({"env": {"A-B": "x"}}, "env.A-B: "),
        ({"context": {"a": "\0"}}, "context.a: .*NUL"),
        ({"workspace": ""}, "workspace: Is empty"),
        ({"timeout": 0}, "timeout: "),
        ({"approval": "t", "wait_approval": "1m"}, "wait_approval: .*not both"),
        ({"runtime": "runsc", "allow": ["a.test"]}, "runtime: .*no network"),
        (
            {"runtime": "runsc", "private": [{"host": "a.test", "cidr": "10.0.0.0/8"}]},
            "runtime: .*no network",
        ),
        ({"mounts": ["/a:/workspace"]}, r"mounts\[0\].target: .*overlaps /workspace"),
        ({"mounts": ["/a:/workspace/a"]}, r"mounts\[0\].target: .*overlaps /workspace"),
        ({"unprotect": [".ssh"]}, r"unprotect\[0\]: Expected '.git' or '.env'"),
    ],
)
def test_mistakes(values, message):
    with pytest.raises(InvalidInput, match=f"^{message}"):
        RunSpec(**{"argv": ["ls"]} | values)


@pytest.mark.parametrize("length", [19, 1024, 65536, MAX_ARGUMENT_BYTES])
def test_a_mebibyte_of_arguments_is_admitted(length):
    argv = ["true", *["x" * length] * -(-(1 << 20) // length)]
    assert RunSpec(argv=argv).argv == tuple(argv)


@pytest.mark.parametrize("length", [1, MAX_ARGUMENT_BYTES])
def test_the_kernel_takes_the_largest_admitted_command(length):
    room = MAX_ARGV_BYTES - len("true") - 2 * ARGUMENT_OVERHEAD
    count, rest = divmod(room, length + ARGUMENT_OVERHEAD)
    argv = ["true", *["x" * length] * count, "x" * rest]
    assert subprocess.run(RunSpec(argv=argv).argv).returncode == 0
    with pytest.raises(InvalidInput, match="together"):
        RunSpec(argv=[*argv[:-1], argv[-1] + "x"])
