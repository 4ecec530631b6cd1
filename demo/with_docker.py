"""The whole tour: one sandbox from `up` to its expiry."""

import os
import time
from datetime import datetime
from typing import Any

from demo.policy_scene import blocked_run
from demo.stage import Stage

TTL_SECONDS = 40
_PATIENCE_SECONDS = 60
_GREETING = "hello from origin.test"
_SPEC = f"""\
ttl: {TTL_SECONDS}s
limits: {{memory: 256m, cpus: 1, pids: 128}}
egress:
  private:    # a public host would need only `allow: [pypi.org]`
    - {{host: origin.test, port: 8000, cidr: 10.213.0.0/16}}
"""
_SERVER = f"cd /dev/shm && echo {_GREETING} > index.html && exec timeout 900 python3 -m http.server 8000"


def tour(stage: Stage) -> None:
    # A name belongs to one home on an engine, and a sandbox called demo may well exist.
    name = f"demo-{os.urandom(2).hex()}"
    row = _deploy(stage, name)
    _work(stage, name)
    _egress(stage, row)
    stage.heading("verify proves the isolation from inside")
    stage.expect(stage.run("stockade", "verify", name).returncode == 0, "every check holds")
    blocked_run(stage)
    _expire(stage, row)
    _count(stage)
    stage.heading("Clean up")
    stage.run("docker", "rm", "--force", _origin(row), shown=False)
    stage.expect(stage.run("stockade", "down", name, "--purge").returncode == 0, "the sandbox and its data are gone")


def _deploy(stage: Stage, name: str) -> dict[str, Any]:
    stage.heading(f"Pulumi deploys a sandbox that may live for {TTL_SECONDS} seconds")
    (stage.folder / "sandbox.yaml").write_text(_SPEC)
    stage.run("cat", "sandbox.yaml")
    stage.cleanup.callback(stage.run, "stockade", "down", name, "--purge", shown=False)
    stage.expect(stage.run("stockade", "up", name, "-f", "sandbox.yaml").returncode == 0, "the sandbox is up")
    row: dict[str, Any] = stage.ask("ls")[0]
    return row


def _work(stage: Stage, name: str) -> None:
    stage.heading("Commands work in it, and can write only where they should")
    done = stage.run("stockade", "exec", name, "--", "sh", "-c", 'python -c "print(6 * 7)" | tee answer')
    stage.expect((done.returncode, done.stdout) == (0, "42\n"), "Python runs, and saves its answer in /data")
    done = stage.run("stockade", "exec", name, "--", "touch", "/usr/bin/implant")
    stage.expect("Read-only file system" in done.stdout, "the root is read-only")


def _origin(row: dict[str, Any]) -> str:
    return f"stockade-{row['name']}-origin"


def _egress(stage: Stage, row: dict[str, Any]) -> None:
    stage.heading("Its gate lets through the one listed host, a container of this demo")
    stage.cleanup.callback(stage.run, "docker", "rm", "--force", _origin(row), shown=False)
    image = stage.run("docker", "inspect", "--format={{.Image}}", row["container"], shown=False).stdout.strip()
    # On the gate's outer network Docker itself resolves the name, so this needs no root and asks no real resolver.
    place = (f"--name={_origin(row)}", f"--network={row['outer_network']}", "--network-alias=origin.test")
    limits = ("--read-only", "--cap-drop=ALL", "--user=65534")
    stage.run("docker", "run", "--detach", "--rm", *place, *limits, image, "sh", "-c", _SERVER, shown=False)
    wait = ("curl", "-fs", "--noproxy", "*", "--retry", "9", "--retry-delay", "1", "--retry-all-errors")
    started = stage.run("docker", "exec", _origin(row), *wait, "127.0.0.1:8000", shown=False)
    stage.expect(_GREETING in started.stdout, "origin.test is up")

    curl = ("stockade", "exec", row["name"], "--", "curl", "-sS")
    stage.expect(_GREETING in stage.run(*curl, "http://origin.test:8000").stdout, "the listed host answers")
    stage.expect("not_allowed" in stage.run(*curl, "http://elsewhere.test").stdout, "any other is refused")


def _expire(stage: Stage, row: dict[str, Any]) -> None:
    stage.heading("At the deadline every process ends, and the data stays")
    deadline = datetime.fromisoformat(row["expires_at"]).timestamp()
    stage.say(f"Waiting {max(deadline - time.time(), 0):.0f} s for the deadline.")
    time.sleep(max(deadline - time.time(), 0))
    while stage.ask("ls")[0]["state"] == "running" and time.time() < deadline + _PATIENCE_SECONDS:
        time.sleep(0.2)
    listed = stage.run("stockade", "ls").stdout
    running = stage.run("docker", "inspect", "--format={{.State.Running}}", row["container"], shown=False).stdout
    stage.expect("expired" in listed and running == "false\n", "the sandbox has expired")
    stage.run("stockade", "cp", f"{row['name']}:/data/answer", ".")
    stage.expect(stage.run("cat", "answer").stdout == "42\n", "its data is still there")


def _count(stage: Stage) -> None:
    stage.heading("All of it is in the journal, and in the metrics")
    events = stage.run("stockade", "events").stdout
    kinds = ("egress.allowed", "egress.denied", "policy.blocked", "ttl.expired")
    stage.expect(all(kind in events for kind in kinds), "the requests, the block and the expiry are recorded")
    found = stage.metrics("stockade_runs_total", "stockade_blocks_total", "stockade_ttl_expirations_total")
    blocks = sum(value for series, value in found.items() if series.startswith("stockade_blocks_total"))
    stage.expect(
        (blocks, found.get("stockade_ttl_expirations_total")) == (2, 1), "two blocks and one expiry are counted"
    )
