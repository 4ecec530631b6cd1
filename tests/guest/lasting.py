"""One job with a workspace, a process, sessions, a pause, a snapshot, a fork and a forwarded port, in the guest."""

_JOB = """
import json, pathlib, socket, stockade, subprocess, sys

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
    python.run("import socket; server = socket.create_server(('127.0.0.1', 7000))", timeout=300)
    argv = [sys.executable, "-m", "stockade_cli", "forward", box.name, "0:7000", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as forward:
        try:
            with socket.create_connection(("127.0.0.1", json.loads(forward.stdout.readline())["local"])) as link:
                link.sendall(b"!")
                print(python.run("server.accept()[0].recv(1)", timeout=120).text)
        finally:
            forward.kill()
    waiting.write("heard", close=True)
    print(waiting.wait(300).stdout, python.run("text", timeout=300).text, pathlib.Path("note").read_text())
with stockade.Sandbox.create(profile=sys.argv[1], snapshot=snapshot.name) as later:
    print(later.read_file("/workspace/note").decode())
stockade.Sandbox.remove_snapshot(snapshot.name)
"""


def check_lasting_job(login, profile):
    printed = login.sh(f"cd $(mktemp -d); /opt/stockade/bin/python - {profile}", _JOB)
    assert printed.splitlines() == ["paused running", "b'!'", "heard 'hostagent' hostagent", "hostagent"]
