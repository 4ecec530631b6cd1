"""One job with a workspace, a process, sessions, a pause, a snapshot and a fork, done through the SDK in the guest."""

_JOB = """
import pathlib, stockade, sys

pathlib.Path("note").write_text("host")
with stockade.Sandbox.create(profile=sys.argv[1], workspace=".") as box, box.shell() as shell, box.python() as python:
    waiting = box.spawn(["cat"])
    shell.run("cd /workspace; WORD=agent", timeout=300)
    shell.run("printf $WORD >>note", timeout=300)
    python.run("text = open('/workspace/note').read()", timeout=300)
    print(box.pause().state, box.resume().state)
    snapshot = box.snapshot()
    with box.fork()[0] as fork:
        fork.changes().apply()
    waiting.write("heard", close=True)
    print(waiting.wait(300).stdout, python.run("text", timeout=300).text, pathlib.Path("note").read_text())
with stockade.Sandbox.create(profile=sys.argv[1], snapshot=snapshot.name) as later:
    print(later.read_file("/workspace/note").decode())
stockade.Sandbox.remove_snapshot(snapshot.name)
"""


def check_lasting_job(login, profile):
    printed = login.sh(f"cd $(mktemp -d); /opt/stockade/bin/python - {profile}", _JOB)
    assert printed.splitlines() == ["paused running", "heard 'hostagent' hostagent", "hostagent"]
