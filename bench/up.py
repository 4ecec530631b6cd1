"""A first `stockade up`, in turns with the code from before it was tuned. Each begins with a new home."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.report import compared, timed
from tests.support.deployments import CHECKOUT
from tests.support.release import PACKAGES
from tests.support.site import Site, unique

UNTUNED = "b1d18c7"
TURNS = 7


def measure(turns=TURNS):
    with tempfile.TemporaryDirectory() as folder:
        trees = CHECKOUT, _exported(Path(folder))
        for tree in trees:
            subprocess.run([sys.executable, "-m", "compileall", "-q", *PACKAGES], cwd=tree, check=True)
        # The first turn builds any image and installs any tool that is missing.
        _, *samples = [[_first_up(tree) for tree in trees] for _ in range(1 + turns)]
    return [compared("A first `stockade up`", f"commit {UNTUNED}", 1.5, *map(list, zip(*samples, strict=True)))]


def _exported(folder):
    git = ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", UNTUNED, *PACKAGES, "images", "dashboards"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.run(git, stdout=subprocess.PIPE, check=True).stdout)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
    return folder


def _first_up(tree):
    """The supervisor and Pulumi's plugins inherit PYTHONPATH, and so run that tree's code too."""
    name, path = unique(), os.pathsep.join(str(tree / package) for package in PACKAGES)
    argv = [sys.executable, "-P", "-m", "stockade_cli", "up", name, "--allow", "origin.test"]
    with tempfile.TemporaryDirectory() as folder, Site(folder, PYTHONPATH=path) as site:
        done = []
        taken = timed(lambda: done.append(subprocess.run(argv, cwd=folder, capture_output=True, text=True)))
        assert done[0].returncode == 0, done[0].stderr
        assert site.row(name)["state"] == "running"
    return taken
