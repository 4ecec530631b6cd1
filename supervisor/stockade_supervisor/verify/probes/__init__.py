"""Scripts for helper containers. They use only the standard library, report facts as JSON, and judge nothing."""

import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

from stockade_supervisor.helpers import PYTHON


def command(script: str, order: Mapping[str, Any]) -> tuple[str, ...]:
    return (*PYTHON, resources.files(__name__).joinpath(f"{script}.py").read_text(), json.dumps(order))
