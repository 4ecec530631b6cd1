"""Starts a home's supervisor on demand, detached from the caller."""

import json
import os
import subprocess
import sys

from stockade import errors
from stockade.home import Home

_START_SECONDS = 60
# The daemon outlives its first caller and serves all later ones, so it inherits none of that caller's keys.
_INHERITED_NAMES = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "PYTHONPATH"}
_INHERITED_NAMES |= {"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
_INHERITED_NAMES |= {"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "PYTHONDONTWRITEBYTECODE"}
_INHERITED_NAMES |= {"STOCKADE_METRICS", "STOCKADE_OFFLINE"}
_INHERITED_PREFIXES = ("XDG_", "LC_", "SSL_CERT_")


def launch(home: Home) -> None:
    """Return once a supervisor holds the home's lock, or raise the reason why it could not start."""
    home.create()
    env = {k: v for k, v in os.environ.items() if k in _INHERITED_NAMES or k.startswith(_INHERITED_PREFIXES)}
    try:
        with open(home.log, "ab") as log:
            report = subprocess.run(
                [sys.executable, "-P", "-m", "stockade_supervisor"],
                env=env | {"STOCKADE_HOME": str(home.path)},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                timeout=_START_SECONDS,
                check=False,
            ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise errors.Unavailable(f"The supervisor did not start ({error}). See {home.log}.") from error
    if not report:
        raise errors.Unavailable(f"The supervisor ended while starting. See {home.log}.")
    if problem := json.loads(report).get("error"):
        raise errors.from_wire(problem)
