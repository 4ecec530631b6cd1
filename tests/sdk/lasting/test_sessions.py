"""Shell and Python sessions, as a harness uses them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade import Conflict, InvalidInput, NotFound, Sandbox, aio
from tests.support.commands import nap, sleepers, small_image
from tests.support.site import eventually

pytestmark = pytest.mark.docker


def told(result):
    return result.exit_code, result.stdout, result.stderr


def holds_its_state(shell):
    assert shell.run("cd /tmp; A=1; export B=2; greet() { echo hello $1; }; alias g=greet").ok
    assert told(shell.run("g you; printf '%s' \"$PWD $A\"; sh -c 'echo $B' >&2; false")) == (
        1,
        "hello you\n/tmp 1",
        "2\n",
    )
    assert shell.run("echo $?").stdout == "1\n"
    assert told(shell.run("cat; read -r line; echo 'on!' # remark")) == (0, "on!\n", "")
    assert shell.run("echo ${UNSET?}; echo on", timeout=30).stdout == ""
    assert told(shell.run("exec >/dev/null; set -e; sleep 0 &")) == (0, "", "")
    assert shell.run("false").exit_code == 1
    assert shell.run("cat <<END\n$A\nEND").stdout == "1\n"

    result = shell.run("A=3; spin() { while :; do :; done; }; printf begun; spin; A=4", timeout=0.3)
    assert (result.timed_out, result.stdout, result.warning) == (True, "begun", None)
    assert shell.run("greet $A").stdout == "hello 3\n"


def test_a_shell_keeps_its_state(either):
    with either.shell() as shell:
        holds_its_state(shell)
    with pytest.raises(NotFound, match="was closed"):
        shell.run("true")


@pytest.mark.parametrize("program", ["sh", "busybox"])
def test_an_image_without_bash_or_python(shared, tmp_path, monkeypatch, program):
    (tmp_path / "sh").symlink_to(f"/bin/{program}")
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    with small_image(["sh", "cat", "sleep"]) as image, Sandbox.create(image=image, policy="unattended") as box:
        with box.shell() as shell:
            holds_its_state(shell)
        with pytest.raises(InvalidInput, match=r"needs Python 3\.5"):
            box.python()


def test_a_timeout_ends_that_command_alone(box):
    earlier, own = nap(), nap()
    with box.shell(env={"A": "1"}, cwd="/tmp") as shell:
        shell.run(f"sleep {earlier} >/dev/null 2>&1 &")
        assert shell.run(f"(setsid sleep {own} &); sleep {own}; touch went-on", timeout=0.3).timed_out
        assert not sleepers(own) and sleepers(earlier)
        assert shell.run("kill $!; echo $A $PWD; test -e went-on").stdout == "1 /tmp\n"
        assert shell.run("echo $?").stdout == "1\n"


def test_exit_ends_the_session_with_its_code(box):
    with box.shell() as shell:
        result = shell.run("echo bye; exit 7")
        assert told(result) == (7, "bye\n", "") and "session has ended" in result.warning
        with pytest.raises(Conflict, match=r"exited with code 7\. Open a new one"):
            shell.run("true")


def test_each_command_is_judged_with_what_came_before(shared, box):
    with box.shell() as shell:
        for text in ("TOOL=mkfs.ext4", "SAY=echo", 'tidy() { rm -rf "$1"; }', "alias away='git push'"):
            assert shell.run(text).ok
        assert shell.run("$SAY hello").stdout == "hello\n"
        assert shell.run("$TOOL /dev/no-such-disk").outcome == "blocked"
        assert shell.run("tidy /usr").outcome == "blocked"
        waiting = shell.run("away")
        token = shared.call("POST", f"approvals/{waiting.approval_id}/approve")["token"]
        shell.run("alias away='git push --force'")
        assert shell.run("away", approval=token).outcome == "approval_required"
    events = [event for event in shared.events("run.finished") if event.get("session") == shell.id]
    assert [(event["kind"], event["argv"][-1]) for event in events[4:6]] == [
        ("shell", "$SAY hello"),
        ("shell", "$TOOL /dev/no-such-disk"),
    ]


def test_callers_share_a_named_session_in_turns(box):
    with box.shell("shared") as first, ThreadPoolExecutor(4) as threads:
        first.run("N=0")
        with Sandbox.connect(box.name).shell("shared") as second:
            answers = threads.map(lambda _: second.run("N=$((N + 1)); echo $N").stdout, range(20))
            assert sorted(map(int, answers)) == list(range(1, 21))
        assert first.run("seq 100000", max_output=6).stdout == "1\n2\n3\n"
        with pytest.raises(Conflict, match="is a shell session"):
            box.python("shared")


def test_python_keeps_its_variables(either):
    either.write_file("json.py", "raise SystemExit('not the standard one')")
    either.write_file("mine.py", "NAME = 'mine'")
    with either.python() as python:
        cell = python.run("import mine, os, sys\nx = 6 * 7\nprint('é', end='')\nos.system('echo child >&2')\nx")
        assert (cell.text, cell.stdout, cell.stderr, cell.error, cell.images) == ("42", "é", "child\n", None, [])
        assert (python.run("y = 1").text, python.run("mine.NAME, __name__").text) == (None, "('mine', '__main__')")

        cell = python.run("x += 1\nprint('begun')\nwhile True:\n    try: pass\n    except Exception: pass", timeout=0.3)
        assert (cell.timed_out, cell.stdout, cell.error.name) == (True, "begun\n", "timed_out")
        assert python.run("x").text == "43"
    either.exec(["rm", "json.py"])


def test_pythons_errors_are_data(box):
    with box.python() as python:
        python.run("def half(n):\n    return 1 / n")
        cell = python.run("print('before'); half(0)")
        assert (cell.exit_code, cell.stdout, *cell.error[:2]) == (
            1,
            "before\n",
            "ZeroDivisionError",
            "division by zero",
        )
        assert cell.error.traceback.count("File ") == 2 and "return 1 / n" in cell.error.traceback
        for code, name in [("def", "SyntaxError"), ("input()", "EOFError"), ("exit(3)", "SystemExit")]:
            assert python.run(code).error.name == name
        assert python.run("import sys; sys.stdout.close()").ok
        assert python.run("'x' * 2_000_000").text.endswith("[cut: 2000002 characters in all]")
        assert python.run("class P:\n    def _repr_png_(self): return b'png'\nP()").images == [b"png"]
        with pytest.raises(InvalidInput, match="Put it in a file"):
            python.run("#" * 200_000)

        cell = python.run("b'x' * (1 << 29)")
        assert (cell.outcome, cell.error.name) == ("out_of_memory", "out_of_memory")
        with pytest.raises(Conflict, match="memory limit"):
            python.run("1")


def test_a_cell_that_cannot_be_interrupted_ends_the_session(box):
    with box.python() as python:
        cell = python.run(
            "import signal, time; signal.signal(signal.SIGUSR2, signal.SIG_IGN); time.sleep(200)", timeout=0.2
        )
        assert cell.timed_out and "state is lost" in cell.warning
        with pytest.raises(Conflict, match="did not stop"):
            python.run("1")


async def test_cancelling_a_task_keeps_the_session(box):
    twin, duration = await aio.Sandbox.connect(box.name), nap()
    async with twin.shell() as shell, twin.python() as python:
        running = asyncio.create_task(shell.run(f"A=1; sleep {duration}"))
        await asyncio.to_thread(eventually, lambda: sleepers(duration))
        running.cancel()
        await asyncio.wait([running])
        assert not sleepers(duration)
        assert ((await shell.run("echo $A")).stdout, (await python.run("1 + 1")).text) == ("1\n", "2")


def test_a_session_ends_with_the_supervisor(shared, box):
    shell, duration = box.shell(), nap()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(shell.run, f"sleep {duration}")
        eventually(lambda: sleepers(duration))
        shared.kill()
        assert running.result().outcome == "error"
    with pytest.raises(NotFound, match="ended with the supervisor"):
        shell.run("true")
    eventually(lambda: not sleepers(duration))
