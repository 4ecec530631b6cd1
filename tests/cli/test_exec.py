"""`stockade exec` and `stockade logs`, on pipes and on a real terminal."""

import contextlib
import fcntl
import os
import select
import signal
import termios

import pytest

from stockade import Sandbox
from tests.support import cluster
from tests.support.commands import client, nap, sleepers
from tests.support.site import eventually

pytestmark = [pytest.mark.docker, pytest.mark.both_transports]


@pytest.fixture(scope="module")
def name(shared):
    script = r"echo first; printf '\033[2Jcaf\303\251\r\377\n'; echo complaint >&2; sleep 0.3;"
    return Sandbox.create(command=["sh", "-c", f"{script} mkfifo /tmp/log; exec cat 0<>/tmp/log"]).name


class Screen:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.seen = b""
        termios.tcsetwinsize(self.master, (30, 100))

    def shows(self, text):
        def read():
            if select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 1 << 16)
            return text in self.seen

        eventually(read, 60, text)

    def start(self, *args):
        def take_terminal():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        own = {"start_new_session": True, "preexec_fn": take_terminal}
        return client(*args, stdin=self.slave, stdout=self.slave, stderr=self.slave, **own)


@pytest.fixture
def screen():
    made = Screen()
    with contextlib.ExitStack() as cleanup:
        for descriptor in (made.master, made.slave):
            cleanup.callback(os.close, descriptor)
        yield made


def test_flags_stand_on_either_side_of_the_name_and_end_at_the_command(shared, name):
    for args in (["-e", "A=1", name, "--cwd", "/tmp", "--"], [name, "--cwd=/tmp", "-eA=1"]):
        done = shared.cli("exec", *args, "sh", "-c", 'echo $A $PWD "$@"; exit 4', "sh", "-t", "--")
        assert (done.stdout, done.returncode) == ("1 /tmp -t --\n", 4)


@pytest.mark.parametrize("args", [["absent", "true"], ["../runs", "true"], ["", "true"], ["absent"], []])
def test_a_bad_name_or_no_command_exits_125(shared, args):
    done = shared.cli("exec", *args)
    assert done.returncode == 125
    assert "Traceback" not in done.stderr
    assert "does not know" not in done.stderr


def test_a_terminal_is_raw_follows_resizes_and_is_restored(name, screen):
    before = termios.tcgetattr(screen.slave)
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; while :; do sleep 0.1; done"
    with screen.start("exec", name, "-it", "--", "sh", "-c", script) as process:
        screen.shows(b"30 100\r\n")
        assert not termios.tcgetattr(screen.slave)[3] & (termios.ICANON | termios.ECHO | termios.ISIG)
        termios.tcsetwinsize(screen.master, (41, 132))
        screen.shows(b"41 132\r\n")
        os.write(screen.master, b"\x03")
        assert process.wait(60) == 9
    assert termios.tcgetattr(screen.slave) == before


def test_term_restores_the_terminal_and_ends_the_command(name, screen):
    before, long = termios.tcgetattr(screen.slave), nap()
    with screen.start("exec", "-it", name, "sleep", long) as process:
        eventually(lambda: sleepers(long))
        process.terminate()
        assert process.wait(60) == 143
    assert termios.tcgetattr(screen.slave) == before
    eventually(lambda: not sleepers(long))


def test_ctrl_c_ends_a_terminals_wait_for_approval(name, screen):
    with screen.start("exec", name, "-it", "--wait-approval", "5m", "--", "git", "push") as process:
        screen.shows(b"Waiting")
        os.write(screen.master, b"\x03")
        assert process.wait(60) == 130


def test_logs_are_exact_in_a_pipe_and_escaped_on_a_terminal(shared, name, screen):
    eventually(lambda: shared.exec(name, "test", "-p", "/tmp/log").exit_code == 0)
    done = shared.cli("logs", name, text=False)
    if cluster.API_ADDRESS:
        # Kubernetes keeps one stream.
        done.stdout, done.stderr = (
            done.stdout.replace(b"complaint\n", b""),
            b"complaint\n" * (b"complaint" in done.stdout),
        )
    assert done.stdout.startswith("first\n\x1b[2Jcafé\r".encode())
    assert done.stderr == b"complaint\n"
    with screen.start("logs", name, "-f"):
        screen.shows("\\x1b[2Jcafé\\r".encode())
        shared.exec(name, "sh", "-c", "echo later > /tmp/log")
        screen.shows(b"later\r\n")
    assert b"\x1b" not in screen.seen
    assert shared.cli("logs", name, "--tail", "1").stdout == "later\n"
    assert "first" not in shared.cli("logs", name, "--gate", check=True).stdout
    assert shared.cli("logs", "absent").returncode == 1
