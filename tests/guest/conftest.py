"""One guest for all checks, on which Stockade is installed as docs/operations.md says."""

import fcntl
import os
import platform
import re
import shutil

import pytest

from tests.guest import debian, disk
from tests.guest.boxes import Box
from tests.guest.machine import Login, Machine

ORDER = ("platform", "native", "main_job", "lasting", "daemon_reload", "logout", "rootless", "reboot", "without_ipv6")
"""The files share the guest and two sandboxes. Each can also be run alone."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: ORDER.index(item.path.stem.removeprefix("check_")))


@pytest.fixture(scope="session")
def machine():
    if os.geteuid() != 0 or platform.machine() != "x86_64" or not shutil.which("mmdebstrap"):
        pytest.exit("The guest is built by root, with mmdebstrap, on an x86-64 host. Run: sudo make test-guest", 1)
    folder = debian.cache() / "running"
    with (debian.cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        made = Machine(folder)
        try:
            disk.make(folder)
            made.boot()
            yield made
        finally:
            made.switch_off()
            shutil.rmtree(folder)


@pytest.fixture(scope="session")
def root(machine):
    """The operator, after the manual's steps. The host has done the first, which installs the package."""
    manual = (debian.CHECKOUT / "docs/operations.md").read_text()
    install, *steps = re.search(r"## Running under systemd.*?```sh\n(.*?)```", manual, re.DOTALL)[1].splitlines()
    assert install == "python3 -m venv /opt/stockade && /opt/stockade/bin/pip install ."
    login = Login(machine)
    home = login.sh("\n".join(("cd /srv", *steps, 'echo "$STOCKADE_HOME"')))
    login.until(f"test -S {home}/supervisor.sock")
    return Login(machine, STOCKADE_HOME=home)


@pytest.fixture(scope="session")
def strict(root):
    """Deployed as in the README, with a key. The last check removes it."""
    return Box(root, "strict").up("--cpus 0.333")


@pytest.fixture(scope="session")
def rooted(root):
    """The same under the root profile, without a key."""
    return Box(root, "rooted").up("--profile root", keyed=False)
