"""What holds for the command line as a whole."""

import os
import subprocess
from importlib import metadata

import pytest

from tests.compatibility.surface import commands
from tests.support.site import STOCKADE


@pytest.mark.parametrize(("path", "command"), [*commands()], ids=lambda value: value if isinstance(value, str) else "")
def test_every_help_has_an_example_of_its_own_command(path, command):
    assert path in command.help.partition("Example")[2]


def test_version():
    shown = subprocess.run([STOCKADE, "--version"], capture_output=True, text=True, check=True).stdout
    assert shown == f"stockade {metadata.version('stockade')}\n"


@pytest.mark.parametrize(("words", "offered"), [("stockade ver", "verify"), ("stockade run --time", "--timeout")])
def test_bash_completes(words, offered):
    script = f"""
        eval "$(stockade completion bash)"
        COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _stockade_completion stockade; echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{os.path.dirname(STOCKADE)}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout == f"{offered}\n"


@pytest.mark.parametrize(("argv", "code"), [(["run", "--nonsense"], 125), (["ls", "--nonsense"], 2), (["nonsense"], 2)])
def test_a_usage_error_cannot_be_taken_for_a_commands_own_exit(argv, code):
    done = subprocess.run([STOCKADE, *argv], capture_output=True, text=True)
    assert (done.returncode, "nonsense" in done.stderr, "Traceback" in done.stderr) == (code, True, False)
