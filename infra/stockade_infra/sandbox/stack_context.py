"""Prepares a sandbox inside a running Pulumi program, which supplies its owner and its base folder."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pulumi

from stockade.errors import StockadeError
from stockade.spec.sandbox import SandboxSpec
from stockade_infra.sandbox import claims
from stockade_infra.sandbox.preparation import Prepared, prepare

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")


@contextlib.contextmanager
def one_line(sandbox: str) -> Iterator[None]:
    """Pulumi shows a RunError without a traceback."""
    try:
        yield
    except StockadeError as error:
        raise pulumi.RunError(f"Sandbox {sandbox}: {error}") from error


def prepare_for_stack(
    name: str, spec: SandboxSpec | Mapping[str, Any], base: str | os.PathLike[str] | None = None
) -> Prepared:
    with one_line(name):
        return prepare(
            name,
            spec if isinstance(spec, SandboxSpec) else SandboxSpec.parse(spec),
            claims.stack_owner(pulumi.get_project(), pulumi.get_stack()),
            Path(base).absolute() if base else _project_folder(),
            preview=pulumi.runtime.is_dry_run(),
        )


def _project_folder() -> Path:
    """Pulumi starts a program in its `main`, which may lie below the folder with Pulumi.yaml."""
    here = Path.cwd()
    return next((up for up in (here, *here.parents) if any((up / file).exists() for file in _PROJECT_FILES)), here)
