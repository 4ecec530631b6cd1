"""Bootstraps what the guest takes from Debian and PyPI. It holds nothing of the checkout, and is kept between runs."""

import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from stockade.host.home import tool_cache

CHECKOUT = Path(__file__).resolve().parents[2]
SUITE, PYTHON = "trixie", "3.13"
PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "kmod", "dbus-user-session", "libpam-systemd", "apparmor"),
    *("docker.io", "docker-cli", "iptables", "rootlesskit", "slirp4netns", "uidmap"),
    *("openssh-server", "python3-venv", "ca-certificates", "bubblewrap", "e2fsprogs", "mount", "iproute2", "procps"),
    "git",
)


def cache():
    (folder := tool_cache() / "guest").mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def run(*argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done.stdout


def emulator():
    """QEMU, unpacked and not installed: every host then has the same one, whatever its own packages conflict with."""
    return _kept("emulator", SUITE, lambda folder: _bootstrap(folder, "extract", ["qemu-system-x86"]))


def root():
    """Debian, with Stockade's dependencies in /opt/stockade."""
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    plain = _kept("debian", (SUITE, PACKAGES), lambda folder: _bootstrap(folder, "apt", PACKAGES))

    def add_dependencies(folder):
        run("cp", "-al", plain, folder)
        run("chroot", folder, "python3", "-m", "venv", "/opt/stockade")
        pip_install(folder, ["download", "--python-version", PYTHON, "--only-binary=:all:", *needed, "--dest"])

    return _kept("root", (plain.name, needed), add_dependencies)


def pip_install(folder, fetch):
    """The host's pip, which knows the host's index, gets the wheels. The guest's installs and byte-compiles them."""
    wheels = folder / "wheels"
    run(sys.executable, "-m", "pip", *fetch, wheels)
    names = [f"/wheels/{wheel.name}" for wheel in wheels.iterdir()]
    run("chroot", folder, "/opt/stockade/bin/pip", "--isolated", "install", "--no-index", "--no-cache-dir", *names)
    shutil.rmtree(wheels)


def _bootstrap(folder, variant, packages):
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    options = (f"--variant={variant}", "--architectures=amd64", f"--include={','.join(packages)}")
    # In a mount namespace of its own, an interrupted bootstrap leaves no /dev or /proc in the folder.
    run("unshare", "--mount", "mmdebstrap", *options, SUITE, folder, *known[:1])


def _kept(name, recipe, make):
    """The folder appears only when it is whole, and takes the place of those from other recipes."""
    folder = cache() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if not folder.exists():
        for old in cache().glob(f"{name}-*"):
            shutil.rmtree(old)
        make(draft := cache() / f"{name}-draft")
        draft.rename(folder)
    return folder
