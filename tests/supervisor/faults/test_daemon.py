"""One supervisor for a home: how it starts, who may reach it, and how it leaves. None of this needs Docker."""

import configparser
import contextlib
import grp
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stockade.errors import InvalidInput
from stockade_supervisor.daemon import logs
from stockade_supervisor.journal import Journal
from tests.support.needs import need
from tests.support.site import STOCKADE, eventually

pytestmark = pytest.mark.slow
UNIT = Path(__file__).parents[3] / "packaging/stockade.service"
KNOCK = """
import os, socket, sys
os.setgroups([]); os.setgid(int(sys.argv[1])); os.setuid(54321)
assert not os.access("journal.db", os.R_OK)
sys.exit(socket.socket(socket.AF_UNIX).connect_ex("supervisor.sock"))
"""


def test_racing_clients_and_a_second_supervisor_leave_one(engineless):
    with ThreadPoolExecutor(4) as pool:
        (pid,) = set(pool.map(lambda _: engineless.call("GET", "status")["pid"], range(4)))
    second = engineless.cli("supervisor", "run")
    assert (second.returncode, "already running" in second.stderr) == (1, True)
    assert engineless.supervisor().pid == pid
    assert engineless.home.socket.stat().st_mode & 0o777 == 0o600
    engineless.kill()
    assert engineless.call("GET", "status")["pid"] != pid


def test_one_started_on_demand_prunes_and_leaves_when_idle(engineless):
    with contextlib.closing(Journal(engineless.home.database)) as journal:
        journal.record_at("test.old", time.time() - 7200, None, "test", {})
        journal.record("test.new")
    engineless.configure(idle_exit=2, retention={"age": "1h"})
    eventually(lambda: [event["type"] for event in engineless.events("test")] == ["test.new"])
    eventually(lambda: not engineless.home.socket.exists())


def test_one_in_the_foreground_stays_logs_json_and_ends_on_term(engineless):
    engineless.configure(idle_exit="0.1s")
    with subprocess.Popen([STOCKADE, "supervisor", "run"], stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(engineless.supervisor, 60)
            time.sleep(2.5)
            assert engineless.supervisor().pid == process.pid
        finally:
            process.send_signal(signal.SIGTERM)
        lines = [json.loads(line) for line in process.stderr]
    assert process.returncode == 0
    assert (lines[0]["event"], lines[-1]["event"]) == ("started", "stopped")
    assert all(line.keys() >= {"time", "level", "event"} for line in lines)


def test_a_damaged_journal_is_named_to_the_caller(engineless):
    engineless.home.database.write_text("not a database\n" * 100)
    done = engineless.cli("stop", "box")
    assert (done.returncode, f"{engineless.home.database} is damaged" in done.stderr) == (1, True)
    assert engineless.home.database.read_text() == "not a database\n" * 100


def test_the_socket_is_open_to_its_group_alone(engineless):
    need(os.geteuid() == 0, "root, to knock as another user")
    engineless.configure(socket_group="no-such-group")
    with pytest.raises(InvalidInput, match="there is no group no-such-group"):
        engineless.call("GET", "status")
    group = next(group for group in grp.getgrall() if group.gr_gid)
    engineless.configure(socket_group=group.gr_name)
    engineless.call("GET", "status")

    def knock(gid):
        return subprocess.run([sys.executable, "-c", KNOCK, str(gid)], cwd=engineless.home.path).returncode

    assert (knock(group.gr_gid), os.strerror(knock(54321))) == (0, "Permission denied")


def test_a_long_log_is_rotated(tmp_path):
    log = tmp_path / "supervisor.log"
    log.write_bytes(bytes(logs.LONGEST_LOG + 1))
    script = f"import os, pathlib; from {logs.__name__} import rotate; rotate(pathlib.Path('{log}')); os.write(2, b'x')"
    with log.open("ab") as stderr:
        subprocess.run([sys.executable, "-c", script], stderr=stderr, check=True)
    assert (log.read_text(), log.with_suffix(".log.1").stat().st_size) == ("x", logs.LONGEST_LOG + 1)


def test_the_unit_is_valid_and_hides_nothing_that_docker_must_see(tmp_path):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(UNIT)
    assert not [key for key in unit["Service"] if key.startswith(("private", "protect", "dynamicuser", "removeipc"))]
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace(unit["Service"]["ExecStart"].split()[0], STOCKADE))
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert (done.returncode, UNIT.name in done.stderr) == (0, False), done.stderr
