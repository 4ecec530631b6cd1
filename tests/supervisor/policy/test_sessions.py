"""A command of a shell session is judged with what the earlier ones have left."""

import pytest

from stockade_supervisor.policy import Gateway, ShellMemory


@pytest.mark.parametrize(
    ("earlier", "text", "verdict"),
    [
        (["PY=python3"], "$PY job.py", "allow"),
        (["D=/"], "rm -rf $D", "block"),
        (["export D=/"], "sh -c 'rm -rf $D'", "block"),
        (["D=/", "D=build"], "rm -rf $D", "allow"),
        (["D=/", "!sleep 9; D=build"], "rm -rf $D", "block"),
        (['clean() { rm -rf "$1"; }'], "clean build", "allow"),
        (['clean() { rm -rf "$1"; }', "true"], "clean /", "block"),
        (["alias g=git"], "g push", "approve"),
        (["set -- /"], 'rm -rf "$1"', "block"),
        ([], "PROMPT_COMMAND='git push'", "approve"),
        (["?alias ls='mkfs.ext4 /dev/sda'; mkfs.ext4 /dev/sda"], "ls", "allow"),
    ],
)
def test_verdict(tmp_path, earlier, text, verdict):
    """! marks a command that broke off, and ? one that was not let run."""
    gateway, memory = Gateway(tmp_path / "none", print), ShellMemory({})
    for each in earlier:
        ruling = gateway.judge(["sh", "-c", each.lstrip("!?")], {}, memory=memory)
        assert (ruling.verdict == "allow") == (each[0] != "?")
        if each[0] != "?":
            memory.ran(to_its_end=each[0] != "!")
    assert gateway.judge(["sh", "-c", text], {}, memory=memory).verdict == verdict
