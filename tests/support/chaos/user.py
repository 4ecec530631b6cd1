"""One user's steps, and what the supervisor has acknowledged to that user."""

import contextlib
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass, field

from stockade import Sandbox
from stockade.client import routes
from stockade.errors import Conflict, NotFound, Unavailable
from tests.support.boxes import GATED, PATIENCE, Box, Declared, on_demand, seconds
from tests.support.drifts import DAMAGE
from tests.support.site import docker, inspect

MOST_SANDBOXES = 2
FAULTS = ("drifts", "kills", "restores", "copies", "upgrades")
WORK = {"up": 3, "down": 1, "extend": 2, "write": 3, "run": 1, "back_up": 1}
LASTING = {"spawn": 3, "snapshot": 1, "fork": 1}
"""The release has none of these."""
STEPS = WORK | LASTING | {"drift": 10, "kill": 2, "restore": 1, "copy": 1}
_CAUSES = [damage.cause for damage in DAMAGE.values()]
_OF_TIMERS = [lambda _, row, verb=verb: docker(*verb, row["timer"]) for verb in (("kill",), ("pause",), ("rm", "-f"))]


@dataclass
class Held:
    """A sandbox, and what was acknowledged about it."""

    box: Box
    brief: bool
    deadline: float
    files: list = field(default_factory=list)
    processes: list = field(default_factory=list)
    """Each is an id, the token that it prints, and the life of the agent beside which it began."""


class User:
    def __init__(self, host, seed):
        self.host, self.site, self.seed, self.random = host, host.site, seed, random.Random(seed)
        self.held, self.removed = [], []
        self.snapshots = {}
        """By name, the files that each must have."""
        self.acknowledged = []
        """Each is an event's type, and a text that it must hold."""
        self.counts = Counter()

    def work(self, faults):
        first = ["up", "write", "back_up"]
        if self.host.is_old:
            first += [*self.random.choices(list(WORK), list(WORK.values()), k=self.random.randint(2, 8)), "upgrade"]
        for step in (*first, *LASTING, "drift", "kill", "restore", "copy"):
            self._take(step)
        while sum(self.counts[kind] for kind in FAULTS) < faults:
            self._take(self.random.choices(list(STEPS), list(STEPS.values()))[0])

    def _take(self, step):
        self.counts["steps"] += 1
        token = f"token-{self.seed}-{self.counts['steps']}."
        try:
            held = self.random.choice(self.held) if self.held else None
            getattr(self, f"_{step if held or step == 'upgrade' else 'up'}")(held, token)
        except (Unavailable, Conflict, NotFound):
            # The supervisor died under the request, or the sandbox had expired.
            self.counts["unacknowledged"] += 1

    def _up(self, held, token):
        if len(self.held) >= MOST_SANDBOXES:
            self._down(held, token)
        brief, stays, root = (self.random.random() < share for share in (0.4, 0.5, 0.5))
        # The release has no profiles, and would not admit containers that today's plan describes.
        stays, root = (each and not self.host.is_old for each in (stays, root))
        spec = {"ttl": self.random.randint(3, 10) if brief else "1h", **GATED, **({"profile": "root"} if root else {})}
        if stays:
            box = Declared(self.site, **spec)
            retried(box.create)
            retried(box.lease)
        else:
            box = on_demand(self.site, **spec)
        self.acknowledged.append(("sandbox.created", box.name))
        self.held.append(Held(box, brief, retried(lambda: box.deadline)))
        self.counts["root sandboxes" if root else "strict sandboxes"] += 1

    def _down(self, held, _):
        self.check_processes(held)
        self.held.remove(held)
        with contextlib.suppress(NotFound):
            retried(held.box.remove)
        self.acknowledged.append(("sandbox.removed", held.box.name))
        self.removed.append(held)

    def _extend(self, held, token):
        held.deadline = seconds(held.box.do("extend", by=2, reason=token)["expires_at"])
        self.acknowledged.append(("ttl.extended", token))

    def _write(self, held, token):
        if self.site.exec(held.box.name, "touch", f"/data/{token}").exit_code == 0:
            held.files.append(token)
        self.acknowledged.append(("run.finished", token))

    def _run(self, _, token):
        self.site.run("echo", token, fallback="none")
        self.acknowledged.append(("run.finished", token))

    def _spawn(self, held, token):
        life = _life(held.box)
        argv = ["sh", "-c", f"echo {token}; sleep {self.random.randint(0, 4)}; echo done >&2; exit 7"]
        exchange = routes.spawn(held.box.name, {"argv": argv})
        if list(exchange) == [] and "id" in exchange.result:
            held.processes.append((exchange.result["id"], token, life))
            self.acknowledged.append(("process.started", token))

    def check_processes(self, held):
        """Only the end of its agent may cost a process its exit code or its output."""
        while held.processes:
            process_id, token, life = held.processes.pop()
            try:
                result = retried(lambda id=process_id: Sandbox.connect(held.box.name).process(id).wait(PATIENCE))
                undisturbed = life and life == retried(lambda: _life(held.box))
            except NotFound:
                # It goes with an expired sandbox of the SDK, whose record an older journal may bring back.
                expired = held.brief and time.time() > held.deadline and not isinstance(held.box, Declared)
                assert expired and not self.site.objects(sandbox=held.box.name), f"{held.box.name} lost {token}"
                continue
            if undisturbed or result.exit_code == 7:
                assert (result.exit_code, result.stdout, result.stderr) == (7, f"{token}\n", "done\n"), result
            self.acknowledged.append(("run.finished", token))
            self.counts["processes read back" if result.exit_code == 7 else "processes ended with their agent"] += 1

    def _snapshot(self, held, _):
        name = held.box.do("snapshots")["name"]
        self.snapshots[name] = list(held.files)
        self.acknowledged.append(("snapshot.created", name))
        self.counts["snapshots"] += 1

    def _fork(self, held, token):
        (row,) = held.box.do("forks", ttl="1h")
        self.held.append(Held(Box(self.site, row["name"]), False, seconds(row["expires_at"]), list(held.files)))
        # As a list, since the bare name is also in the event of a fork of this fork.
        self.acknowledged.append(("sandbox.forked", str([row["name"]])))
        self.counts["forks"] += 1
        if len(self.held) > MOST_SANDBOXES:
            self._down(held, token)

    def _drift(self, held, _):
        chance, pause = self.random.random(), self.random.uniform(0, 1.5)
        row = self.site.row(held.box.name)
        if row["state"] != "running":
            assert held.brief, f"{held.box.name} is {row['state']}: {row['cause']}"
            self._down(held, None)
            return
        causes = _CAUSES + (_OF_TIMERS if row.get("timer") else [])
        # Docker refuses some damage on top of other damage, and that is then no fault.
        with contextlib.suppress(AssertionError):
            causes[int(chance * len(causes))](self.site, row)
            self.counts["drifts"] += 1
        time.sleep(pause)

    def _kill(self, *_):
        self.counts["kills"] += self.host.kill()

    def _upgrade(self, *_):
        self.counts["upgrades"] += self.host.upgrade(self.random.choice((signal.SIGTERM, signal.SIGKILL)))

    def _back_up(self, *_):
        self.host.back_up()

    def _restore(self, *_):
        self.host.restore(random.Random(self.random.random()))
        self.counts["restores"] += 1

    def _copy(self, held, _):
        self.host.copy(random.Random(self.random.random()), held.box.name)
        self.counts["copies"] += 1


def _life(box):
    """None unless the agent runs."""
    state = (inspect(box.container) or {}).get("State", {})
    return (state["Pid"], state["StartedAt"]) if state.get("Running") else None


def retried(request):
    for _ in range(20):
        with contextlib.suppress(Unavailable):
            return request()
    return request()
