"""Sessions beside `docker exec`, and forks beside `cp -a` and a plain create."""

import contextlib
import functools
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

from bench.report import compared, limited, paced, table, timed
from stockade import Sandbox
from tests.support.site import Site, docker

FILES, FILE_BYTES = 10_000, 20_000
SERIES = {"200 MB, cached": (1, 7, True), "200 MB": (1, 5, False), "2 GB": (10, 3, False)}
"""How many times the files, the samples, and whether the source stays in the page cache. A host may keep the small
source cached and not the large one, so growth is measured with both read from the disk."""
_FILL = """
import os, sys
for number in range(int(sys.argv[1])):
    os.makedirs(folder := f"tree/{number // 100}", exist_ok=True)
    with open(f"{folder}/{number}", "wb") as file:
        file.write(os.urandom(int(sys.argv[2])))
"""


def measure():
    with tempfile.TemporaryDirectory() as home, Site(home) as site:
        rows = _sessions() + _root_forks()
        series = {size: _copies(site, *how) for size, how in SERIES.items()}
    small, large = series["200 MB"], series["2 GB"]
    for size, taken in series.items():
        allowed = [2 * copy + create for copy, create in zip(taken["cp -a"], taken["create"], strict=True)]
        rows.append(compared(f"`box.fork()` of {size}", "twice `cp -a`, plus a create", 1, taken["fork"], allowed))
        rows += [
            limited(f"{size}: {name}", "ms", None, taken[name])
            for name in ("cp -a", "create", "snapshot", "create from it")
        ]
    for name, limit in (("fork", 10), ("cp -a", None)):
        rows.append(
            limited(f"{name}: 2 GB against 200 MB", "times", limit, [median(large[name]) / median(small[name])])
        )
    for who in ("supervisor", "copier"):
        rows.append(limited(f"Peak memory of the {who}, 200 MB", "MB", None, small[who]))
        rows.append(limited(f"Peak memory of the {who}, 2 GB", "MB", 1.2 * max(small[who]), large[who]))
    return rows


def _sessions():
    def ok(result):
        assert result.ok, result

    with Sandbox.create() as box, box.shell() as shell, box.python() as python:
        agent = box.info().container
        return [
            paced(work, "docker exec", 10, ours, lambda: docker("exec", agent, "true"))
            for work, ours in (
                ("`shell.run`", lambda: ok(shell.run("true"))),
                ("`python.run`", lambda: ok(python.run("1"))),
            )
        ]


def _root_forks():
    def taken(**spec):
        with Sandbox.create(profile="root", **spec) as box:
            forks = []
            samples = [timed(lambda: forks.extend(box.fork())) for _ in range(3)]
            for fork in forks:
                fork.close()
        return samples

    return [
        limited("A fork of an empty root sandbox", "ms", None, taken()),
        limited("The same, with a secret in `env`", "ms", None, taken(env={"API_TOKEN": os.urandom(8).hex()})),
    ]


def _copies(site, times, samples, cached):
    """In turns, each from a quiet disk. `cp -a` runs on the host, on the disk that has the engine's volumes."""
    fill, taken = ["python3", "-c", _FILL, str(FILES * times), str(FILE_BYTES)], {}

    def take(name, work, source=()):
        made = []
        os.sync()
        if not cached:
            _evict(source)
        time.sleep(0.5)
        taken.setdefault(name, []).append(timed(lambda: made.append(work())))
        return made[0]

    with Sandbox.create() as box, tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        assert os.stat(scratch).st_dev == os.stat(docker("info", "--format={{.DockerRootDir}}")).st_dev, "another disk"
        assert box.exec(fill).ok
        subprocess.run(fill, cwd=scratch, check=True)
        volumes = docker("inspect", "--format={{range .Mounts}}{{.Source}} {{end}}", box.info().container).split()
        ours, theirs = ([file for top in tops for file in Path(top).glob("tree/*/*")] for tops in (volumes, [scratch]))
        assert len(ours) == len(theirs) == FILES * times
        copies = []
        for number in range(samples):
            copy = functools.partial(subprocess.run, ["cp", "-a", "tree", str(number)], cwd=scratch, check=True)
            take("cp -a", copy, theirs)
            take("create", Sandbox.create).close()
            copies += take("fork", box.fork, ours)
        name = take("snapshot", box.snapshot, ours).name
        copies.append(take("create from it", lambda: Sandbox.create(snapshot=name)))
        # Apart, since looking takes time from the copy.
        with _peaks(site.supervisor()) as peaks:
            copies += box.fork()
        # Only now, since ext4 is slow to make files where others have just been deleted.
        for copy in copies:
            with copy:
                assert copy.exec(["sh", "-c", "find tree -type f | wc -l"]).stdout == f"{FILES * times}\n"
        Sandbox.remove_snapshot(name)
    return taken | {who: [peak / 1e6] for who, peak in peaks.items()}


def _evict(files):
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def _peaks(supervisor):
    """Resident memory. The copier's is that of its `cp` and of the Python that has started it."""
    peaks, done = {"supervisor": 0, "copier": 0}, threading.Event()

    def watch():
        while not done.wait(0.02):
            peaks["supervisor"] = max(peaks["supervisor"], supervisor.memory_info().rss)
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    if process.name() == "cp" and "--reflink=auto" in process.cmdline():
                        used = process.memory_info().rss + process.parent().memory_info().rss
                        peaks["copier"] = max(peaks["copier"], used)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
    assert peaks["copier"], "the copier was never seen"


if __name__ == "__main__":
    print(table(measure()))
