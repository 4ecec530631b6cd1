"""A remote client works without Docker, Pulumi, and the calls that macOS or Windows lack."""

import ctypes
import json
import os
import subprocess
import sys
import termios
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from stockade.files import folder
from stockade_cli.tty.console import raw_console
from tests.remote.test_forward import through
from tests.support import systems
from tests.support.commands import client
from tests.support.site import STOCKADE, eventually, unique
from tests.support.startup import at_startup

LIBRARY = """
import asyncio, pathlib, stockade
from stockade import aio

work = pathlib.Path("work")
(work / "old").mkdir(parents=True)
for name in ("edited", "old/deleted"):
    (work / name).write_bytes(b"one\\r\\n")
assert stockade.run(["cat"], stdin=b"in").stdout == "in"
with stockade.Sandbox.create(workspace=work) as box:
    with box.shell() as shell, box.python() as python:
        shell.run("echo two >>edited; rm -r old; mkdir -p new/deep; echo x >new/deep/run; chmod +x new/deep/run")
        shell.run("ln -s deep/run new/link; ln new/deep/run new/twin")
        assert python.run("6 * 7").text == "42"
    changes = box.changes()
    assert "+two" in changes.diff()
    changes.apply()
    assert (work / "edited").read_bytes() == b"one\\r\\ntwo\\n" and not (work / "old").exists()
    assert (work / "new/link").read_text() == "x\\n" and not box.changes().files
    box.copy_in(work, "/data/copy")
    for _ in range(2):
        assert box.copy_out("/workspace/new", ".").skipped == []
    assert pathlib.Path("new/twin").read_text() == pathlib.Path("new/link").read_text() == "x\\n"
    assert box.read_file("/data/copy/edited") == b"one\\r\\ntwo\\n"
    process = box.spawn(["cat"])
    process.write(b"typed", close=True)
    assert process.wait(60).stdout == "typed"

async def main():
    async with aio.Sandbox.create() as box:
        data = bytes(8 << 20)
        results = await asyncio.gather(*(box.exec(["cat"], stdin=data) for _ in range(3)))
        assert [result.stdout_bytes == data for result in results] == [True] * 3
        begun = asyncio.Event()
        task = asyncio.create_task(box.exec(["sh", "-c", "echo; sleep 99"], on_stdout=lambda _: begun.set()))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
        assert not (await box.exec(["pgrep", "-xf", "sleep 99"])).ok

asyncio.run(main())
print("done")
"""


@pytest.fixture(params=["MACOS", "WINDOWS"])
def env(request, server, tmp_path):
    code = getattr(systems, request.param) + systems.NO_SERVER_SIDE
    (tmp_path / "here").mkdir()
    token = server.token(unique())
    return (
        {"PATH": "/absent", "HOME": str(tmp_path / "user")}
        | server.variables_of(token)
        | at_startup(tmp_path / "python", code)
    )


@pytest.mark.docker
def test_the_library(env, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", LIBRARY], env=env, cwd=tmp_path / "here", capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("done\n", "")


@pytest.mark.docker
def test_the_command_line(server, env, tmp_path):
    def cli(*words, **options):
        return server.cli(*words, env=env, cwd=here, check=True, **options).stdout

    here, name = tmp_path / "here", unique()
    (here / "file").write_text("old\n")
    assert "forward" in cli("--help") and "is ready" in cli("doctor")
    cli("up", name, "-w", ".", "--", "python3", "-m", "http.server")
    assert cli("exec", name, "-i", "--", "tee", "file", input="new\n") == "new\n"
    assert cli("python", name, "-", input="6 * 7") == "42\n"
    assert "+new" in cli("diff", name) and cli("apply", name) and (here / "file").read_text() == "new\n"
    cli("cp", f"{name}:/workspace/file", "copy")
    assert (here / "copy").read_text() == "new\n"
    assert [name in cli(*words) for words in (["ls"], ["top"], ["events"], ["inspect", name])] == [True] * 4
    with client("forward", name, "0:8000", "--json", env=env) as forward:
        port = json.loads(forward.stdout.readline())["local"]
        assert eventually(lambda: through(port, b"GET /file HTTP/1.0\r\n\r\n")).endswith(b"new\n")

    master, slave = os.openpty()
    termios.tcsetwinsize(master, (30, 100))
    script = "trap 'stty size; exit 9' WINCH; stty size; while :; do sleep 0.1; done"
    with client("exec", name, "-it", "--", "sh", "-c", script, env=env, stdin=slave) as terminal:
        assert terminal.stdout.readline() == b"30 100\r\n"
        termios.tcsetwinsize(master, (41, 132))
        # The terminal is not its controlling one. Where the signal is unknown, it is ignored.
        terminal.send_signal(28)
        assert (terminal.stdout.readline(), terminal.wait(60)) == (b"41 132\r\n", 9)
    for descriptor in (master, slave):
        os.close(descriptor)
    assert "and its data" in cli("down", name)


@pytest.mark.docker
async def test_mcp(env):
    # The MCP library chooses by `sys.platform` whether it uses this.
    with open(Path(env["PYTHONPATH"].split(os.pathsep)[0], "sitecustomize.py"), "a") as code:
        code.write("sys.modules.pop('fcntl', None)\n")
    async with Client(StdioServerParameters(command=STOCKADE, args=["mcp"], env=env)) as session:
        answer = await session.call_tool("run_command", {"command": "echo $((6 * 7))"})
    assert json.loads(answer.content[0].text)["stdout"] == "42\n"


@pytest.mark.docker
@pytest.mark.parametrize("env", ["WINDOWS"], indirect=True)
def test_a_name_that_windows_would_take_for_another_is_never_written(server, env, tmp_path):
    here, name = tmp_path / "here", unique()
    (here / "outside").mkdir()
    (here / "work").mkdir()
    (here / "work/led").symlink_to("../outside")
    server.cli("up", name, "-w", "work", env=env, cwd=here, check=True)
    server.exec(name, "sh", "-c", r"mkdir /data/led; touch /data/led/a '..\up' /data/fine '/data/C:a' /data/GIT~1")
    assert "Windows would" in server.cli("apply", name, env=env, cwd=here).stderr
    copied = server.cli("cp", f"{name}:/data/.", "copy", env=env, cwd=here)
    assert copied.stderr.count("Windows would") == 2
    assert "is where a folder must go" in server.cli("cp", f"{name}:/data/.", "work", env=env, cwd=here).stderr
    assert [sorted(os.listdir(here / each)) for each in ("copy", "work", "outside")] == [["fine", "led"], ["led"], []]


@pytest.mark.parametrize(
    ("path", "is_unfit"),
    [
        *((path, True) for path in ("a/..\\b", "C:a", "a:stream", ".git./a", ".env ", "a/NUL", "com1.txt", "GIT~1/a")),
        *((path, False) for path in ("a/b.txt", "../a", "console.py", ".gitignore", "notes.txt~", "caf\xe9")),
    ],
)
def test_names_on_windows(monkeypatch, path, is_unfit):
    assert not folder.is_unfit(path)
    monkeypatch.setattr(folder, "CAN_OPEN_FOLDERS", False)
    assert folder.is_unfit(path) == is_unfit


def test_a_console_of_windows_is_made_raw_and_put_back(monkeypatch):
    state = {10: 0x1F7, 11: 0x3, "in": 850, "out": 850}
    before = dict(state)
    kernel = SimpleNamespace(
        GetStdHandle=abs,
        GetConsoleMode=lambda handle, mode: mode.__setitem__(0, state[handle.value]) or 1,
        SetConsoleMode=lambda handle, mode: state.update({handle.value: mode}),
        GetConsoleCP=lambda: state["in"],
        GetConsoleOutputCP=lambda: state["out"],
        SetConsoleCP=lambda page: state.update({"in": page}),
        SetConsoleOutputCP=lambda page: state.update(out=page),
    )
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    with raw_console():
        assert state == {10: 0x3F0, 11: 0x7, "in": 65001, "out": 65001}
    assert state == before
