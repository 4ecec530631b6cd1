"""The variables of a Compose project, and their expansion in its file."""

import functools
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path

from stockade.errors import InvalidInput
from stockade.loading.dotenv_file import read_dotenv
from stockade.loading.interpolation import interpolate
from stockade.loading.text_file import read_text
from stockade.spec.mistakes import KeyPath, Mistake, refuse

log = logging.getLogger("stockade")


class Variables:
    """Those that are `given`, over this process's, over those of the folder's .env."""

    def __init__(self, folder: Path, given: Mapping[str, str]) -> None:
        self._dotenv, self._set = folder / ".env", {**os.environ, **given}

    @functools.cached_property
    def values(self) -> dict[str, str]:
        """Read on first use: a file that needs no variable does not depend on another tool's .env."""
        return (_read_env_file(self._dotenv, self._set) if self._dotenv.is_file() else {}) | self._set

    def expand(self, document: object) -> object:
        """In all its values, and in no key."""
        mistakes: list[Mistake] = []

        def visit(value: object, path: KeyPath) -> object:
            if isinstance(value, Mapping):
                return {key: visit(item, (*path, key)) for key, item in value.items()}
            if isinstance(value, list):
                return [visit(item, (*path, index)) for index, item in enumerate(value)]
            try:
                return interpolate(value, self.values, _warn) if isinstance(value, str) and "$" in value else value
            except InvalidInput:
                raise
            except ValueError as error:
                mistakes.append(Mistake(path, str(error)))
                return value

        expanded = visit(document, ())
        refuse(mistakes)
        return expanded

    def filled(self, pairs: Mapping[str, str | None]) -> dict[str, str]:
        """A name without a value takes the project's, or is left out."""
        found = {name: self.values.get(name) if value is None else value for name, value in pairs.items()}
        return {name: value for name, value in found.items() if value is not None}

    def env_file(self, path: Path) -> dict[str, str]:
        return _read_env_file(path, self.values)


def _read_env_file(path: Path, known: Mapping[str, str]) -> dict[str, str]:
    """Compose expands the values that are not in single quotes."""
    literal = re.findall(r"(?m)^\s*(?:export\s+)?([\w.-]+)\s*=\s*'", read_text(path))
    values: dict[str, str] = {}
    for name, value in read_dotenv(path).items():
        try:
            values[name] = value if name in literal else interpolate(value.replace("\\$", "$$"), {**values, **known})
        except ValueError as error:
            raise InvalidInput(f"{path}: {name}: {error}") from None
    return values


def _warn(name: str) -> None:
    log.warning(f"The Compose file uses the variable {name}, which is not set. It counts as empty.")
