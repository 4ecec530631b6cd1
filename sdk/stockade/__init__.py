"""Run AI agents and their commands safely on your own Docker host.

Importing this starts nothing. Each name is loaded on first use, since every `stockade` command passes through here.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stockade import aio
    from stockade.changes import ChangedFile, Changes
    from stockade.errors import Conflict, InvalidInput, NoCapacity, NotFound, Refused, StockadeError, Unavailable
    from stockade.files import Entry
    from stockade.outcomes import Isolation, Outcome
    from stockade.processes import NotStarted, Process
    from stockade.results import Cell, CellError, Output, Result, Verdict
    from stockade.running import check, run
    from stockade.sandbox import Sandbox, SandboxInfo
    from stockade.sessions import Python, Shell
    from stockade.snapshots import Snapshot
    from stockade.spec.sandbox import SandboxSpec

__all__ = [
    "Cell",
    "CellError",
    "ChangedFile",
    "Changes",
    "Conflict",
    "Entry",
    "InvalidInput",
    "Isolation",
    "NoCapacity",
    "NotFound",
    "NotStarted",
    "Outcome",
    "Output",
    "Process",
    "Python",
    "Refused",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "SandboxSpec",
    "Shell",
    "Snapshot",
    "StockadeError",
    "Unavailable",
    "Verdict",
    "aio",
    "check",
    "run",
]

_MODULES = {
    "changes": ("ChangedFile", "Changes"),
    "errors": ("Conflict", "InvalidInput", "NoCapacity", "NotFound", "Refused", "StockadeError", "Unavailable"),
    "files": ("Entry",),
    "outcomes": ("Isolation", "Outcome"),
    "processes": ("NotStarted", "Process"),
    "results": ("Cell", "CellError", "Output", "Result", "Verdict"),
    "running": ("check", "run"),
    "sandbox": ("Sandbox", "SandboxInfo"),
    "sessions": ("Python", "Shell"),
    "snapshots": ("Snapshot",),
    "spec": ("SandboxSpec",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("aio", "errors"):
            return importlib.import_module(f"stockade.{name}")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"stockade.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'stockade' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
