"""Background processes, as a harness uses them."""

import asyncio
import pickle
import signal
import urllib.request

import psutil
import pytest

import stockade
from stockade import Conflict, NotFound, NotStarted, Refused, Sandbox, aio
from tests.support.commands import nap, sleepers
from tests.support.site import eventually

pytestmark = pytest.mark.docker

ECHO = ["sh", "-c", 'echo ready; while read -r line; do echo "got $line"; echo seen >&2; done; exit 3']


def keepers(process):
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[-1] == process.id]


def finished(site, process):
    return [event for event in site.events("run.finished") if event["run"] == process.id]


def test_another_client_reads_writes_and_waits(shared, either):
    started = either.spawn(ECHO)
    process = Sandbox.connect(either.name).process(started.id)
    assert process.running and process.id in [each.id for each in either.processes()]
    process.write(b"one\n")
    first = eventually(lambda: (output := process.output()).stderr and "got" in output.stdout and output)
    assert (first.stdout, first.stderr, first.truncated) == ("ready\ngot one\n", "seen\n", False)
    with pytest.raises(TimeoutError, match="still running"):
        process.wait(timeout=0.1)

    process.write("two\n", close=True)
    result = started.wait(30)
    assert (result.outcome, result.exit_code, result.stdout) == ("exited", 3, "ready\ngot one\ngot two\n")
    assert result.profile == either.exec(["true"]).profile
    assert process.output(after=first).stdout == "got two\n" and not process.running
    with pytest.raises(Conflict, match="has ended"):
        process.write("three")
    assert [(event["kind"], event["exit_code"]) for event in finished(shared, process)] == [("process", 3)]
    eventually(lambda: not keepers(process))


def test_a_listener_follows_from_the_start(box):
    process, heard = box.spawn(ECHO), []

    def answer(data):
        heard.append(data)
        if data == b"ready\n":
            process.write("back\n", close=True)

    assert process.wait(30, on_stdout=answer).exit_code == 3
    assert b"".join(heard) == b"ready\ngot back\n"


def test_kill_ends_the_whole_tree_and_no_other(either):
    mine, others = nap(), nap()
    other = either.spawn(["sleep", others])
    process = either.spawn(["sh", "-c", f"(setsid env -i sleep {mine} &); trap '' TERM; sleep {mine}"])
    eventually(lambda: len(sleepers(mine)) == 2)
    process.kill()
    assert not (sleepers(mine) or process.running) and other.running and sleepers(others)
    assert (process.wait().exit_code, process.wait().signal) == (137, "SIGKILL")


def test_only_the_newest_output_is_kept(shared, box):
    process = box.spawn(["sh", "-c", "echo early >&2; seq 1000000"], max_output="100k")
    result, whole = process.wait(60), "".join(f"{number}\n" for number in range(1, 1_000_001))
    assert result.ok and result.truncated
    assert (result.stdout, result.stderr) == (whole[-102400:], "early\n")
    assert process.output().dropped == len(whole) - 102400
    kept = (shared.home.path / "gates" / box.name / "processes" / process.id).glob("stdout.*")
    assert sum(file.stat().st_size for file in kept) < 400_000


def test_each_way_of_ending_is_told(box):
    duration = nap()
    assert box.spawn(["sleep", duration], timeout=0.2).wait(60).timed_out
    eventually(lambda: not sleepers(duration))
    assert box.spawn(["no-such-program"]).wait(30).exit_code == 127
    assert box.spawn(["cat"], stdin=False).wait(30).ok
    assert box.spawn(["python3", "-c", "b'x' * (1 << 29)"]).wait(60).outcome == "out_of_memory"
    with pytest.raises(NotStarted, match="working folder"):
        box.spawn(["true"], cwd="/absent")
    with pytest.raises(NotFound, match="stockade ps"):
        box.process("../0")


def test_the_policy_judges_it(shared, box):
    before, evaluator = len(box.processes()), ["sh", "-c", 'read -r line; eval "$line"']
    with pytest.raises(NotStarted, match="Blocked by rule") as blocked:
        box.spawn(["mkfs.ext4", "/dev/no-such-disk"])
    assert pickle.loads(pickle.dumps(blocked.value)).result.outcome == "blocked"
    with pytest.raises(NotStarted) as waiting:
        box.spawn(evaluator)
    assert len(box.processes()) == before

    token = shared.call("POST", f"approvals/{waiting.value.result.approval_id}/approve")["token"]
    assert box.exec(evaluator, stdin="true", approval=token).outcome == "approval_required"
    shell = box.spawn(evaluator, approval=token)
    shell.write("exit 4\n")
    assert shell.wait(30).exit_code == 4


async def test_the_asyncio_form(box):
    twin = await aio.Sandbox.connect(box.name)
    process = await twin.spawn(ECHO)
    waiting = asyncio.create_task(process.wait())
    await process.write("x\n")
    waiting.cancel()
    await asyncio.wait([waiting])
    assert process.running and await process.is_running()
    await (await twin.process(process.id)).kill()
    assert (await process.wait()).stdout == (await process.output()).stdout == "ready\ngot x\n"
    assert not (await twin.processes())[-1].running


@pytest.mark.socket_only
@pytest.mark.docker_only
def test_a_server_and_its_output_outlive_the_supervisor(site):
    site.configure(pool={"size": 0}, ceilings={"processes": 4})
    box, duration = Sandbox.create(ports=["0:8000"]), nap()
    server = box.spawn(["python3", "-u", "-m", "http.server"])
    late = box.spawn(["sh", "-c", f"sleep {duration}; echo late; exit 5"])
    echo, orphan = box.spawn(ECHO), box.spawn(["sleep", orphans := nap()])
    with pytest.raises(Refused, match=r"ceilings\.processes"):
        box.shell()
    (url,) = box.info().urls
    eventually(lambda: "Serving" in server.output().stdout)

    site.kill()
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/?away").status == 200
    eventually(lambda: sleepers(duration))[0].send_signal(signal.SIGTERM)
    eventually(lambda: not keepers(late))
    keepers(orphan)[0].kill()
    result = late.wait(30)
    assert (result.exit_code, result.stdout) == (5, "late\n")
    assert "keeper was killed" in orphan.wait(30).reason and not sleepers(orphans)
    assert server.running and "?away" in server.output().stderr

    site.stop()
    echo.write("again\n")
    eventually(lambda: "got again" in echo.output().stdout)
    assert late.wait().exit_code == 5 and len(finished(site, late)) == 1

    box.stop()
    assert "ended while the process ran" in echo.wait(30).reason and "got again" in echo.output().stdout
    with pytest.raises(Conflict, match="stockade start"):
        box.spawn(["true"])
    box.close()
    with pytest.raises(stockade.NotFound):
        server.output()
    eventually(lambda: not (keepers(server) or keepers(echo)))
