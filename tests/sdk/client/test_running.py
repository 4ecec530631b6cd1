"""`stockade.run` and `stockade.check`."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import stockade
from stockade.client import routes
from stockade.client.collecting import collect
from stockade.client.command_requests import run_request
from stockade.client.connection import Connection
from stockade.client.transport import Transport, finish
from stockade.options import RunOptions, SpecKeys
from stockade.spec.run import RunSpec
from tests.support.site import eventually

KEYS = {"outcome", "exit_code", "stdout", "stderr", "truncated", "duration_ms", "timed_out", "signal"}
KEYS |= {"sandboxed", "isolation", "profile", "warning", "reason", "approval_id"}
HANG = ["sh", "-c", "echo started; sleep 120"]


def ending(site, marker):
    """How the journal says that the run with this context ended."""
    found = eventually(lambda: [e for e in site.events("run.finished") if e.get("context") == {"test": marker}])
    return found[0]["outcome"], found[0]["exit_code"]


def test_importing_starts_nothing_and_loads_nothing_heavy(tmp_path):
    code = "import sys, stockade; stockade.run, stockade.check, stockade.Sandbox; print(*sys.modules)"
    env = {**os.environ, "STOCKADE_HOME": str(tmp_path / "home")}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()
    assert "stockade.running" in loaded
    assert not {"pydantic", "asyncio", "yaml", "dataclasses"} & set(loaded)
    assert not (tmp_path / "home").exists()


def test_every_public_name_loads():
    assert all(getattr(stockade, name) for name in stockade.__all__)
    assert not hasattr(stockade, "Sandbax")


def test_the_typed_keywords_cover_the_specs():
    assert set(RunSpec.model_fields) - set(RunOptions.__annotations__) == {"argv"}
    assert set(stockade.SandboxSpec.model_fields) == set(SpecKeys.__annotations__)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"memory": None, "workspace": None}, {}),
        ({"workspace": Path("a/../b")}, {"workspace": "/usr/a/../b"}),
        ({"workspace": ""}, {"workspace": ""}),
        ({"mounts": "a:b:/opt/a:ro"}, {"mounts": ["/usr/a:b:/opt/a:ro"]}),
        ({"mounts": [":/opt/a"]}, {"mounts": [":/opt/a"]}),
        ({"mounts": [(Path("a"), "/opt/a")]}, {"mounts": [{"source": "/usr/a", "target": "/opt/a"}]}),
        ({"env": ["A=b=c", "EMPTY=", "MINE"]}, {"env": {"A": "b=c", "EMPTY": "", "MINE": "1"}}),
    ],
)
def test_requests(given, sent, monkeypatch):
    monkeypatch.chdir("/usr")
    monkeypatch.setenv("MINE", "1")
    assert run_request(["true"], **given) == {"argv": ["true"], **sent}


@pytest.mark.slow
@pytest.mark.docker_only
class TestWithoutDocker:
    def test_the_bare_host_warns_in_the_result_and_on_stderr_every_time(self, engineless, capsys):
        for _ in range(2):
            result = stockade.run(["echo", "hi"], fallback="host")
            assert (result.stdout, result.sandboxed, result.isolation) == ("hi\n", False, "none")
            assert "UNSANDBOXED" in result.warning
            assert "UNSANDBOXED" in capsys.readouterr().err

    def test_a_failure_of_stockade_is_a_result(self, engineless):
        result = stockade.run(["true"], fallback="none")
        assert (result.outcome, result.exit_code, result.ok) == ("error", 125, False)
        assert "Docker" in result.reason

    def test_a_lost_supervisor_is_a_result_that_still_tells_of_the_bare_host(self, engineless):
        argv = ["sh", "-c", "echo started; sleep 3"]
        result = stockade.run(argv, fallback="host", on_stdout=lambda _: engineless.kill())
        assert (result.outcome, result.exit_code, result.stdout, result.sandboxed) == ("error", 125, "started\n", False)
        assert "Lost contact" in result.reason

    def test_mistakes_raise(self, engineless, tmp_path):
        for argv, options, words in [
            ([], {}, "no program"),
            ("ls -l", {}, "No shell"),
            ([b"ls"], {}, "bytes"),
            (["ls"], {"workspace": tmp_path / "absent"}, "absent"),
            (["ls"], {"workspace": ""}, "workspace"),
            (["ls"], {"timeout": -1}, "timeout"),
            (["ls"], {"timeuot": 1}, "timeuot"),
            (["ls"], {"stdin": 5}, "stdin"),
            (["ls"], {"on_stdout": "no"}, "on_stdout"),
            (["ls"], {"env": ["STOCKADE_NOT_SET"]}, "STOCKADE_NOT_SET"),
        ]:
            with pytest.raises(stockade.InvalidInput, match=words):
                stockade.run(argv, **options)

    def test_check(self, engineless):
        assert stockade.check(["ls"]).verdict == "allow"
        verdict = stockade.check(["git", "push"])
        assert (verdict.verdict, verdict.rule) == ("approve", "git-push")
        assert not engineless.events("run.finished")


@pytest.mark.docker
class TestOnDocker:
    @pytest.mark.socket_only
    @pytest.mark.docker_only
    def test_a_result_has_every_key(self, shared, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path("work").mkdir()
        Path("work/in").write_bytes(b"a\xff")
        Path("note").write_text("mounted")
        script = 'cat in; cat /opt/note - >&2; printf "$A" >out; exit 3'
        options = {"env": {"A": "b"}, "stdin": io.BytesIO(b"!"), "timeout": timedelta(minutes=1)}
        result = stockade.run(["sh", "-c", script], workspace=Path("work"), mount="note:/opt/note", **options)
        assert (result.stdout_bytes, result.stdout, result.stderr) == (b"a\xff", "a\ufffd", "mounted!")
        assert (result.outcome, result.exit_code, result.sandboxed, result.ok) == ("exited", 3, True, False)
        assert json.loads(json.dumps(result.to_json())) == {key: getattr(result, key) for key in KEYS}
        assert Path("work/out").read_text() == "b"

    def test_a_timeout_and_a_refusal_are_results(self, shared):
        late = stockade.run(HANG, timeout=2)
        assert (late.timed_out, late.exit_code, late.stdout) == (True, 124, "started\n")
        waiting = stockade.run(["git", "push"])
        assert (waiting.outcome, waiting.exit_code) == ("approval_required", 126)
        token = shared.call("POST", f"approvals/{waiting.approval_id}/approve")["token"]
        assert "not a git repository" in stockade.run(["git", "push"], approval=token).stderr

    def test_output_streams_and_need_not_be_kept(self, shared):
        answered, seen = threading.Event(), []

        def conversation():
            assert answered.wait(60)
            yield "second\n"

        def listen(data):
            seen.append(data)
            answered.set()

        result = stockade.run(
            ["sh", "-c", "echo first; cat"], stdin=conversation(), on_stdout=listen, keep_output=False
        )
        assert (seen, result.stdout, result.ok) == ([b"first\n", b"second\n"], "", True)

    def test_a_failing_listener_cancels_the_command(self, shared):
        with pytest.raises(ZeroDivisionError):
            stockade.run(HANG, timeout=120, context={"test": "listener"}, on_stdout=lambda _: 1 / 0)
        assert ending(shared, "listener") == ("error", 130)

    def test_ctrl_c_cancels_the_command(self, shared):
        code = "import signal, stockade; signal.signal(2, signal.default_int_handler)\n"
        code += f"stockade.run({HANG}, timeout=120, context={{'test': 'ctrl-c'}}, on_stdout=print)"
        with subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as caller:
            caller.stdout.readline()
            caller.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in caller.stderr.read()
        assert ending(shared, "ctrl-c") == ("error", 130)

    @pytest.mark.parametrize("way", ["cancel", "interrupt"])
    def test_a_cancel_that_overtakes_the_request_holds(self, shared, monkeypatch, way):
        """The request is held back in the client until after the cancel."""
        exchange = routes.run(run_request(HANG, timeout=120, context={"test": way}))
        send = Connection.send

        def overtaken(connection, body, **options):
            monkeypatch.setattr(Connection, "send", send)
            if way == "cancel":
                assert not finish(exchange.cancel(Transport()))
                return send(connection, body, **options)
            threading.Timer(0.5, send, [connection, body], options).start()
            raise KeyboardInterrupt

        shared.call("GET", "status")
        monkeypatch.setattr(Connection, "send", overtaken)
        if way == "cancel":
            assert finish(collect(exchange, Transport())).exit_code == 130
        else:
            with pytest.raises(KeyboardInterrupt):
                finish(collect(exchange, Transport()))
        assert ending(shared, way) == ("error", 130)
