"""A sandbox in the guest, used through the command line. Each start of that takes seconds there."""

import json
import shlex

from tests.guest.mock import KEYS, SITE, SPEC, UNLISTED

ASK_API = 'curl -sS "$API_URL/"'
LIMIT_FILES = "cd /sys/fs/cgroup && cat memory.max memory.swap.max pids.max cpu.max"


def spec(*, keyed=True):
    return SPEC if keyed else {"egress": SPEC["egress"]}


class Box:
    def __init__(self, login, name):
        self.login, self.name = login, name

    def up(self, flags="", *, keyed=True):
        script = f"cat >{self.name}.yaml; stockade up {self.name} -f {self.name}.yaml --ttl 3h {flags}"
        self.login.sh(script, json.dumps(spec(keyed=keyed)), API_KEY=KEYS["first"])
        return self

    def sh(self, script):
        return self.login.sh(f"stockade exec {self.name} --timeout 5m -- sh -ec {shlex.quote(script)}")

    def row(self):
        """Its line of `ls`, or None."""
        return next((row for row in self.login.json("stockade ls --json") if row["name"] == self.name), None)

    def events(self, kind):
        lines = self.login.sh(f"stockade events --sandbox {self.name} --type {kind} --json").splitlines()
        return list(map(json.loads, lines))

    def until(self, kind, text=""):
        self.login.until(f"stockade events --sandbox {self.name} --type {kind} --json | grep -qF {shlex.quote(text)}")

    def verified(self):
        """The report of `verify`, in which every check ran and holds."""
        done = self.login.attempt(f"stockade verify {self.name} --json")
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert [check for check in report["checks"] if not check["ok"]] == []
        assert report["ok"] and done.returncode == 0
        return report

    def web_statuses(self):
        """Of the site that it may reach, and of one at the same address that it may not."""
        return self.sh(
            f"curl -sS -o /dev/null -o /dev/null -w '%{{http_code}} ' http://{SITE} http://{UNLISTED}"
        ).split()
