"""Seeded chaos: several users go about their work while sandboxes are tampered with and the supervisor is killed.

The seed fixes what each user does. How their steps interleave is left to the machine.
"""

import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from stockade.errors import Conflict, NotFound, Unavailable
from tests.support.boxes import GATED, PATIENCE, Box, Declared, is_running, on_demand, seconds
from tests.support.drifts import DAMAGE, weaknesses
from tests.support.site import eventually

USERS = 3
MOST_SANDBOXES = 2
MOST_LATENESS = 30
"""A paused agent cannot die while the supervisor is dead, and a busy machine is slow to start the next."""
STEPS = {"drift": 10, "kill": 2, "up": 3, "down": 1, "extend": 2, "write": 3, "run": 1}


@dataclass
class Held:
    """A sandbox, and what was acknowledged about it."""

    box: Box
    brief: bool
    deadline: float
    files: list = field(default_factory=list)


class User:
    def __init__(self, site, seed):
        self.site, self.seed, self.random = site, seed, random.Random(seed)
        self.held, self.removed = [], []
        self.acknowledged = []
        """Each is an event's type, and a text that it must hold."""
        self.counts = Counter()

    def work(self, faults):
        for step in ("up", "write", "drift", "kill"):
            self._take(step)
        while self.counts["drifts"] + self.counts["kills"] < faults:
            self._take(self.random.choices(list(STEPS), list(STEPS.values()))[0])

    def _take(self, step):
        self.counts["steps"] += 1
        token = f"token-{self.seed}-{self.counts['steps']}."
        try:
            held = self.random.choice(self.held) if self.held else None
            getattr(self, f"_{step if held else 'up'}")(held, token)
        except (Unavailable, Conflict, NotFound):
            # The supervisor died under the request, or the sandbox had expired.
            self.counts["unacknowledged"] += 1

    def _up(self, held, token):
        if len(self.held) >= MOST_SANDBOXES:
            self._down(held, token)
        brief, stays = self.random.random() < 0.4, self.random.random() < 0.5
        spec = {"ttl": self.random.randint(3, 10) if brief else "1h", **GATED}
        if stays:
            box = Declared(self.site, **spec)
            retried(box.create)
            retried(box.lease)
        else:
            box = on_demand(self.site, **spec)
        self.acknowledged.append(("sandbox.created", box.name))
        self.held.append(Held(box, brief, retried(lambda: box.deadline)))
        self.counts["sandboxes"] += 1

    def _down(self, held, _):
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

    def _drift(self, held, _):
        damage, pause = self.random.choice(list(DAMAGE.values())), self.random.uniform(0, 1.5)
        row = self.site.row(held.box.name)
        if row["state"] != "running":
            self._down(held, None)
            return
        # Docker refuses some damage on top of other damage, and that is then no fault.
        with contextlib.suppress(AssertionError):
            damage.cause(self.site, row)
            self.counts["drifts"] += 1
        time.sleep(pause)

    def _kill(self, *_):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := self.site.supervisor():
                process.kill()
                self.counts["kills"] += 1


def retried(request):
    for _ in range(20):
        with contextlib.suppress(Unavailable):
            return request()
    return request()


def run(site, faults, seed):
    """Return counts of what happened, or raise AssertionError for the first promise that is broken."""
    site.configure(pool={"size": 0})
    users = [User(site, f"{seed}-{number}") for number in range(USERS)]
    with ThreadPoolExecutor(USERS) as pool:
        list(pool.map(lambda user: user.work(-(-faults // USERS)), users))
    retried(lambda: site.call("GET", "status"))
    held = [each for user in users for each in user.held]
    for each in held:
        _check_life(site, each)
    acknowledged = [each for user in users for each in user.acknowledged]
    expiries = _check_journal(site, acknowledged)
    files = sum(_check_data(each) for each in held + [each for user in users for each in user.removed])
    _check_nothing_is_left(site)
    counts = sum((user.counts for user in users), Counter())
    checked = {"acknowledged events": len(acknowledged), "expiries": expiries, "files read back": files}
    return {"faults": counts["drifts"] + counts["kills"], **counts, **checked}


def _check_life(site, held):
    box = held.box
    if not held.brief:
        eventually(lambda: not weaknesses(site.row(box.name)), PATIENCE, f"{box.name} is mended")
        assert box.state == "running", box.events()
        assert box.deadline >= held.deadline, f"{box.name} lost an extension"
        return
    (expired,) = box.until("ttl.expired")
    assert seconds(expired["deadline"]) >= held.deadline, f"{box.name} lost an extension"
    eventually(lambda: not any(map(is_running, site.objects(sandbox=box.name))), PATIENCE, f"{box.name} has ended")


def _check_journal(site, acknowledged):
    events = {kind: list(map(str, site.events(kind))) for kind, _ in dict(acknowledged).items()}
    for kind, text in acknowledged:
        assert sum(text in event for event in events[kind]) == 1, f"{kind} for {text} is not there exactly once"
    expiries = site.events("ttl.expired")
    assert len({event["sandbox"] for event in expiries}) == len(expiries), "an expiry was journalled twice"
    assert all(event["lateness"] < MOST_LATENESS for event in expiries), expiries
    assert not (given_up := site.events("sandbox.quarantined") + site.events("sandbox.exited")), given_up
    return len(expiries)


def _check_data(held):
    """On-demand sandboxes take their data along. Every other file must still be there."""
    box = held.box
    if not (held.files and (isinstance(box, Declared) or (box.exists and not held.brief))):
        return 0
    if isinstance(box, Declared) and (held.brief or not box.exists):
        if box.exists:
            box.remove()
        box.create().lease(ttl="1h")
    assert set(held.files) <= set(box.sh("ls /data").split()), f"{box.name} lost data"
    box.remove()
    return len(held.files)


def _check_nothing_is_left(site):
    for row in site.call("GET", "sandboxes"):
        site.call("DELETE", f"claims/{row['name']}", {"owner": row["owner"]})
    for event in site.events("sandbox.removed"):
        if event["data_kept"]:
            site.call("DELETE", f"volumes/{event['sandbox']}")

    def leaks():
        folders = (site.home.path / "gates", Path(f"/dev/shm/stockade-{site.home.id}"))
        objects = [name for kind in ("container", "network", "volume") for name in site.objects(kind)]
        return objects + [path for folder in folders for path in folder.glob("*")]

    with contextlib.suppress(AssertionError):
        eventually(lambda: not leaks(), 30)
    assert not (left := leaks()), f"leaked: {left}"
