"""The programs that Stockade needs, or would have to fetch."""

import shutil
import subprocess

from stockade.host.home import offline
from stockade_infra.tools import selection
from stockade_infra.tools.programs import ProgramFailed, cli_version
from stockade_supervisor.backends.findings import Finding

_TRIAL = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/"),
    *("--proc", "/proc", "--dev", "/dev", "--size", "1048576", "--tmpfs", "/tmp", "/bin/sh", "-c", ":"),
)
_TRIAL_SECONDS = 20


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
