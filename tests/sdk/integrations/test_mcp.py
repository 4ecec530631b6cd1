"""`stockade mcp`, driven over stdio by the official client."""

import base64
import json
import os
import re
import signal
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from stockade import Sandbox
from stockade.integrations.mcp.excerpt import Excerpt
from tests.support.mirrors import agent_packages
from tests.support.site import STOCKADE, eventually


def client(*flags):
    return Client(StdioServerParameters(command=STOCKADE, args=["mcp", *map(str, flags)], env=dict(os.environ)))


async def call(session, tool, *, fails=False, **arguments):
    answer = await session.call_tool(tool, arguments)
    assert answer.is_error == fails, answer
    return answer.content[0].text


@pytest.mark.parametrize("step", [1, 3, 100])
def test_an_excerpt_keeps_both_ends(step):
    whole, cut, data = Excerpt(10), Excerpt(4), b"0123456789"
    for start in range(0, len(data), step):
        whole.add(data[start : start + step])
        cut.add(data[start : start + step])
    assert whole.text() == "0123456789"
    assert re.fullmatch(r"01\n\[truncated: 6 bytes.*\]\n89", cut.text())


@pytest.mark.docker
async def test_a_model_writes_runs_reads_and_is_refused(shared, tmp_path):
    shared.home.policy.write_text("rules: [{id: no-db, command: [psql], verdict: block, reason: Use the replica.}]")
    (tmp_path / "spec.yaml").write_text("env: {FIXED: by the operator}")
    async with client("-f", tmp_path / "spec.yaml", "--max-output", 1001) as session:
        tools = {tool.name: set(tool.input_schema["properties"]) for tool in (await session.list_tools()).tools}
        assert tools == {
            "run_command": {"command", "cwd", "stdin", "timeout"},
            "read_file": {"path", "offset"},
            "write_file": {"path", "content"},
            "list_files": {"path"},
            "run_python": {"code", "timeout"},
            "start_process": {"command", "cwd"},
            "read_process": {"id", "wait"},
            "write_process": {"id", "text", "close"},
            "kill_process": {"id"},
            "list_processes": set(),
        }
        job = "import os; open('out', 'w').write(os.environ['FIXED'])"
        await call(session, "write_file", path="job.py", content=job)
        assert json.loads(await call(session, "run_command", command=["python3", "job.py"]))["exit_code"] == 0
        assert await call(session, "read_file", path="out") == "by the operator"
        assert await call(session, "list_files") == f"file {len(job)} job.py\nfile 15 out"

        assert "no-db: Use the replica." in await call(session, "run_command", command="psql", fails=True)
        waiting = await call(session, "run_command", command="git push", approval="x", fallback="host", fails=True)
        assert "You cannot approve" in waiting and "token" not in waiting
        assert "No such file" in await call(session, "read_file", path="absent", fails=True)
        assert "not text" in await call(session, "read_file", path="/bin/sh", fails=True)

        long = json.loads(await call(session, "run_command", command="seq 100000"))
        assert long["truncated"] and len(long["stdout"]) < 1200
        assert re.fullmatch(r"1\n.*\[truncated.*\n100000\n", long["stdout"], re.S)
        assert "more entries" in await call(session, "list_files", path="/usr/bin")
        await call(session, "write_file", path="long", content="é" * 800)
        first, note = (await call(session, "read_file", path="long")).split("\n")
        assert (
            first + await call(session, "read_file", path="long", offset=int(re.findall(r"\d+", note)[0])) == "é" * 800
        )
    eventually(lambda: not shared.objects("volume"))


@pytest.mark.docker
@pytest.mark.socket_only
async def test_a_model_plots_and_runs_a_background_process(shared, tmp_path):
    async def data(tool, **arguments):
        return json.loads(await call(session, tool, **arguments))

    spec = {"mounts": [f"{agent_packages()}:/opt/packages"], "env": {"PYTHONPATH": "/opt/packages"}}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    async with client("-f", tmp_path / "spec.yaml") as session:
        assert (await data("run_python", code="ys = [1, 4, 9]; len(ys)"))["value"] == "3"
        code = "import matplotlib.pyplot as plt\nplt.plot(ys); plt.show()\nplt.figure(figsize=(2, 2)); plt.plot(ys)"
        text, *images = (await session.call_tool("run_python", {"code": code})).content
        assert [(each.type, each.mime_type) for each in images] == [("image", "image/png")] * 2, text
        files = [base64.b64decode(each.data) for each in images]
        assert all(file.startswith(b"\x89PNG\r\n\x1a\n") for file in files)
        assert int.from_bytes(files[0][16:20]) > 400 > int.from_bytes(files[1][16:20]) > 100
        assert "NameError" in (await data("run_python", code="absent", fails=True))["error"]
        await data("run_python", code="import os; os._exit(0)")
        assert "new one" in (await data("run_python", code="1"))["warning"]

        process = await data("start_process", command='echo ready; read -r line; echo "got $line"')
        assert (await data("read_process", **process, wait=0.5)) == {"running": True, "stdout": "ready\n", "stderr": ""}
        await call(session, "write_process", **process, text="it\n")
        ended = await data("read_process", **process, wait=60)
        assert (ended["stdout"], ended["exit_code"]) == ("got it\n", 0)
        await call(session, "kill_process", **await data("start_process", command=["sleep", "200"]))
        assert [each["running"] for each in (await data("list_processes"))["processes"]] == [False, False]
        assert "no process" in await call(session, "read_process", id="absent", fails=True)
        assert "You cannot approve" in await call(session, "start_process", command="git push", fails=True)


@pytest.mark.docker
async def test_an_existing_sandbox_and_the_operators_timeout(shared):
    with Sandbox.create() as box:
        async with client("--sandbox", box.name, "--timeout", 1) as session:
            assert "timed_out" in await call(session, "run_command", command="sleep 100", timeout=1000, fails=True)
            box.close()
            assert "are gone" in await call(session, "run_command", command="true", fails=True)


@pytest.mark.docker
def test_a_signal_removes_the_sandbox(shared):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen([STOCKADE, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "list_files", "arguments": {}}},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            assert "id" not in message or "result" in json.loads(server.stdout.readline())
        assert shared.objects("volume")
        server.terminate()
        assert server.wait(60) == 128 + signal.SIGTERM
    assert not shared.objects("volume")


@pytest.mark.slow
def test_the_operators_mistakes_show_at_the_start(engineless):
    for flags, words in [(["--ttl", "soon"], "ttl"), (["--sandbox", "a", "--ttl", "1h"], "has its spec")]:
        done = engineless.cli("mcp", *flags)
        assert (done.returncode, done.stdout) == (1, "")
        assert words in done.stderr
