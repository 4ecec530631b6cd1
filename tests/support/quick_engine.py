"""One engine on overlay2 for a whole test run, where the host's engine has a slow storage driver.

On fuse-overlayfs each step of a build compares two whole trees, which takes seconds, and a sandbox costs half as much
again. It is the host's dockerd all the same. A run that names its engine, as with DOCKER_HOST, gets no other.
"""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from stockade.host.engine_address import is_named
from tests.support.second_engine import can_start, in_network, second_engine, storage_driver

_SLOW_DRIVERS = ("fuse-overlayfs", "vfs")
# pytest's workers inherit these.
_URL, _NETWORK = "QUICK_ENGINE_URL", "QUICK_ENGINE_NETWORK"


@contextlib.contextmanager
def offered():
    """Meanwhile `used` leads to it, in this process and its children, if it helps and the host can have it."""
    if is_named() or not can_start() or storage_driver() not in _SLOW_DRIVERS or not _has_overlay():
        yield
        return
    with second_engine(driver="overlay2") as engine:
        # Tests act as other users too.
        engine.folder.chmod(0o711)
        with mock.patch.dict(os.environ, {_URL: engine.url, _NETWORK: engine.network}):
            yield


def url():
    """None unless it is offered."""
    return os.environ.get(_URL)


@contextlib.contextmanager
def used():
    """Meanwhile it is the engine, and its network namespace is the host. Nothing changes unless it is offered."""
    if not url():
        yield
        return
    with in_network(os.environ[_NETWORK]), mock.patch.dict(os.environ, DOCKER_HOST=url()):
        yield


def _has_overlay():
    """A kernel may lack it, and not every file system can lie under it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in ("lower", "upper", "work", "merged"):
            Path(folder, name).mkdir()
        mount = ["mount", "-t", "overlay", "-o", "lowerdir=lower,upperdir=upper,workdir=work", "overlay", "merged"]
        return not subprocess.run(["unshare", "--mount", *mount], cwd=folder, capture_output=True).returncode
