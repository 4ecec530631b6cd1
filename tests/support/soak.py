"""Many native runs of every ending, while their supervisor is killed, and what is left on the host afterwards."""

import contextlib
import itertools
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import stockade
from tests.support.commands import nap, sleepers
from tests.support.site import eventually


def cgroups_of(site):
    prefix = f"stockade-{site.home.id}-"
    return [f"{top}/{name}" for top, names, _ in os.walk("/sys/fs/cgroup") for name in names if name.startswith(prefix)]


def launcher_of(site):
    return next((child for child in site.supervisor().children() if child.name() == "stockade-native"), None)


def mounts():
    """Those of the engine's containers come and go with other tests."""
    points = (line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return {point for point in points if "stockade/images" in point or point.startswith(("/workspace", "/sys/"))}


class Soak:
    """Each kill is SIGKILL: of the supervisor, of its launcher, or of both."""

    def __init__(self, site, runs, kills):
        self.outcomes, self.kills, self._site, self._long = Counter(), Counter(), site, nap()
        self._mounts, self._launchers = mounts(), []
        moments = dict(
            zip(
                random.Random(1).sample(range(20, runs), kills),
                itertools.cycle(("supervisor", "both", "supervisor", "launcher")),
            )
        )
        self._lock = threading.Lock()
        with ThreadPoolExecutor(4) as threads:
            for outcome in threads.map(lambda number: self._run(number, moments.get(number)), range(runs)):
                self.outcomes[outcome] += 1
        # One more supervisor, which has only to start and to stop.
        site.events()
        site.stop()

    def left(self):
        processes = [*sleepers(self._long), *(each for each in self._launchers if _lives(each))]
        return {"processes": processes, "mounts": list(mounts() - self._mounts), "cgroups": cgroups_of(self._site)}

    def _run(self, number, victim):
        script, options, expected = {
            1: (f"setsid sleep {self._long} & exit 3", {}, ("exited", 3)),
            2: (f"sleep {self._long} & sleep {self._long}", {"timeout": 0.05}, ("timed_out", 124)),
            3: ("exec tail /dev/zero", {"memory": "24m"}, ("out_of_memory", 137)),
        }.get(number % 20, ("true", {}, ("exited", 0)))
        if victim:
            self._kill(victim)
        result = stockade.run(["sh", "-c", script], runtime="native", **options)
        assert (result.outcome, result.exit_code) in (expected, ("error", 125)), result
        return str(result.outcome)

    def _kill(self, victim):
        with self._lock:
            eventually(lambda: stockade.run(["true"], runtime="native").ok)
            supervisor, launcher = self._site.supervisor(), launcher_of(self._site)
            self._launchers += [launcher, *launcher.children()]
            for process in {"supervisor": [supervisor], "launcher": [launcher], "both": [launcher, supervisor]}[victim]:
                process.kill()
            self.kills[victim] += 1


def _lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
