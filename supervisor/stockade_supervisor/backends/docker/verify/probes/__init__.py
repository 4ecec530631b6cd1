"""Scripts for helper containers. They use only the standard library, report facts as JSON, and judge nothing."""

import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

from stockade_supervisor.backends.docker.helpers.launcher import PYTHON

# Read now: the package may be upgraded under a running supervisor.
_SCRIPTS = {name: resources.files(__name__).joinpath(f"{name}.py").read_text() for name in ("network", "witness")}


def command(script: str, order: Mapping[str, Any]) -> tuple[str, ...]:
    return (*PYTHON, _SCRIPTS[script], json.dumps(order))
