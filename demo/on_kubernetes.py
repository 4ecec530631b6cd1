"""The tour on a cluster, under scripts/with-cluster: the same commands, with pods behind them."""

import os
import sys
from pathlib import Path

import yaml

from demo.__main__ import perform
from demo.policy_scene import blocked_run
from demo.stage import Stage

_NAME = "demo"
_KUBECTL = ("kubectl", "--namespace=stockade")
_SPEC = """\
ttl: 10m
limits: {memory: 256m}
egress:
  private:    # a public host would need only `allow: [pypi.org]`
    - {host: origin.test, port: 8080, cidr: 10.0.0.0/8}
"""
_EXEC = ("stockade", "exec", _NAME, "--")


def tour(stage: Stage) -> None:
    _select(stage)
    stage.heading("Pulumi deploys the same spec as a pod and a volume claim")
    (stage.folder / "sandbox.yaml").write_text(_SPEC)
    stage.cleanup.callback(stage.run, "stockade", "down", _NAME, "--purge", shown=False)
    stage.expect(stage.run("stockade", "up", _NAME, "-f", "sandbox.yaml").returncode == 0, "the sandbox is up")
    pod = stage.ask("ls")[0]["container"]
    stage.expect(pod in stage.run(*_KUBECTL, "get", "pods").stdout, "the cluster has its pod")
    done = stage.run(*_EXEC, "sh", "-c", 'python -c "print(6 * 7)" | tee answer')
    stage.expect(done.stdout == "42\n", "Python runs, and saves its answer in /data")
    _egress(stage)
    blocked_run(stage)

    stage.heading("A pod that somebody deletes comes back, with its data")
    stage.run(*_KUBECTL, "delete", "pod", pod)
    stage.expect(stage.run(*_EXEC, "cat", "answer").stdout == "42\n", "the answer is still there")
    events = stage.run("stockade", "events").stdout
    kinds = ("egress.allowed", "egress.denied", "policy.blocked", "drift.repaired")
    stage.expect(all(kind in events for kind in kinds), "the requests, the block and the repair are recorded")

    stage.heading("Clean up")
    stage.expect(stage.run("stockade", "down", _NAME, "--purge").returncode == 0, "the sandbox and its data are gone")


def _select(stage: Stage) -> None:
    stage.heading("One key in config.yaml selects the cluster")
    given = Path(os.environ["STOCKADE_HOME"])
    settings = yaml.safe_load((given / "config.yaml").read_text())["kubernetes"]
    stage.home.mkdir(mode=0o700)
    config = yaml.safe_dump({"kubernetes": settings | {"kubeconfig": str(given / "kubeconfig")}})
    (stage.home / "config.yaml").write_text(config)
    stage.say(config)
    stage.expect(stage.run("kubectl", "get", "nodes").stdout.count(" Ready") == 2, "two nodes are ready")


def _egress(stage: Stage) -> None:
    stage.heading("Its gate is the only way out, whatever the network plugin")
    curl, origin = (*_EXEC, "curl", "-sS"), os.environ["CLUSTER_ORIGIN"]
    stage.expect('"client"' in stage.run(*curl, "http://origin.test:8080").stdout, "the listed host answers")
    stage.expect("not_allowed" in stage.run(*curl, "http://elsewhere.test").stdout, "any other is refused")
    direct = stage.run(*curl, "--noproxy", "*", f"http://{origin}:8080")
    stage.expect("Failed to connect" in direct.stdout, "the same host cannot be reached around the gate")
    stage.expect(stage.run("stockade", "verify", _NAME).returncode == 0, "every check of verify holds")


if __name__ == "__main__":
    sys.exit(perform(tour))
