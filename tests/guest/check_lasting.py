"""Work that lasts, where systemd ends a unit's processes and cgroup v2 does the freezing."""

import pytest

FORK = """
import stockade, sys

with stockade.Sandbox.create(profile=sys.argv[1]) as box:
    with box.shell() as shell, box.python() as python:
        shell.run("mkdir made; cd made", timeout=300)
        shell.run("echo prepared >note", timeout=300)
        python.run("text = open('made/note').read().strip()", timeout=300)
        print(box.pause().state, box.resume().state)
        with box.fork()[0] as fork:
            print(fork.read_file("made/note").decode().strip(), python.run("text", timeout=300).text)
"""


@pytest.mark.parametrize("ending", ["restart", "kill --signal KILL --kill-whom main"])
def test_a_background_process_outlives_the_units_supervisor(root, strict, ending):
    process = root.sh("stockade exec strict -d -- sh -c 'echo before; cat'")
    root.sh(f"systemctl {ending} stockade")
    root.until("stockade supervisor status --json | grep -qw $(systemctl show -P MainPID stockade)")
    root.sh(f"stockade write strict {process} --close", "after")
    assert root.sh(f"stockade logs strict --process {process} -f") == "before\nafter"


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_sessions_go_on_after_a_pause_and_a_fork(root, profile):
    printed = root.sh(f"/opt/stockade/bin/python - {profile}", FORK)
    assert printed.splitlines() == ["paused running", "prepared 'prepared'"]
