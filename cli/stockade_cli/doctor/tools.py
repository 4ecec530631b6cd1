"""The programs and images that Stockade needs, or would have to fetch."""

import os
import shutil
import subprocess

from stockade.host.home import offline, tool_cache
from stockade_cli.doctor.engine import Docker
from stockade_cli.doctor.finding import Finding
from stockade_infra.tools import selection
from stockade_infra.tools.programs import ProgramFailed, cli_version
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.storage.quota import obstacle

_TRIAL = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/"),
    *("--proc", "/proc", "--dev", "/dev", "--size", "1048576", "--tmpfs", "/tmp", "/bin/sh", "-c", ":"),
)
_TRIAL_SECONDS = 20


def images(docker: Docker) -> Finding:
    if docker.host is None:
        return Finding("images", "warn", "Unknown, since Docker cannot be asked.", "Mend the engine first.")
    missing = " and ".join(sorted({"agent", "gate"} - docker.images))
    if not missing:
        return Finding("images", "ok", "the agent and gate images are built")
    has_base = "base" in docker.images or (tool_cache() / f"base-{base.VERSION}.tar").exists()
    needs = {"mmdebstrap": "mmdebstrap"} | ({"newuidmap": "uidmap"} if os.geteuid() else {})
    packages = [package for program, package in needs.items() if not shutil.which(program)]
    if offline() and not has_base and packages:
        detail = f"Not built: {missing}. Without a registry that needs {' and '.join(packages)}."
        return Finding("images", "fail", detail, f"Run: sudo apt-get install {' '.join(packages)}")
    fix = "The first use builds them. To do it now: python -m stockade_supervisor.images"
    return Finding("images", "warn", f"Not built yet: {missing}.", fix)


def pulumi() -> Finding:
    if tools := selection.installed():
        try:
            return Finding("pulumi", "ok", f"{cli_version(tools.cli)}, by the {tools.route} route")
        except ProgramFailed as error:
            return Finding("pulumi", "fail", f"{error}.", f"Remove {tools.plugins.parent}; `up` installs it again.")
    if offline() and not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        detail = "Not installed, and the mirror route needs a client for conda-forge."
        return Finding("pulumi", "fail", detail, "Put micromamba, mamba or conda on PATH.")
    fix = "The first `up` installs it. To do it now: python -m stockade_infra.tools"
    return Finding("pulumi", "warn", f"Not installed yet ({'mirror' if offline() else 'official'} route).", fix)


def bubblewrap() -> Finding:
    """Many hosts have the program and forbid the user namespaces that it needs, so it is tried."""
    loss = "so runs have no fallback when Docker is down."
    if not (program := shutil.which("bwrap")):
        return Finding("bubblewrap", "warn", f"Not installed, {loss}", "Run: sudo apt-get install bubblewrap")
    try:
        done = subprocess.run(
            [program, *_TRIAL], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TRIAL_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        why = type(error).__name__
    else:
        if not done.returncode:
            return Finding("bubblewrap", "ok", "it works, as the fallback for runs")
        why = done.stderr.strip() or f"exit code {done.returncode}"
    fix = (
        "Use bubblewrap 0.8 or later, and allow it user namespaces: see the sysctls user.max_user_namespaces and, "
        "on Ubuntu, kernel.apparmor_restrict_unprivileged_userns."
    )
    return Finding("bubblewrap", "warn", f"It fails ({why}), {loss}", fix)


def quota() -> Finding:
    if reason := obstacle():
        fix = "For quotas, run the supervisor as root on a host with loop devices and e2fsprogs."
        return Finding("quota", "warn", f"`limits.disk` would be refused: {reason}.", fix)
    return Finding("quota", "ok", "`limits.disk` can be applied")
