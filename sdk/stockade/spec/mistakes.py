"""Mistakes in a spec or in settings, each tied to its key, without pydantic's echo of the input."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stockade.errors import InvalidInput

KeyPath = tuple[str | int, ...]

MAX_LISTED = 100

_MAPPING = "Expected a mapping of keys to values, like `key: value`."
_LIST = "Expected a list, like [a, b]."
_BOOLEAN = "Expected true or false."
_WORDING = {
    "missing": "This key is required.",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "list_type": _LIST,
    "tuple_type": _LIST,
    "bool_type": _BOOLEAN,
    "bool_parsing": _BOOLEAN,
    "string_type": "Expected text.",
}


class Mistake(NamedTuple):
    """What is wrong under one key."""

    path: KeyPath
    message: str

    def __str__(self) -> str:
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{show_key(step)}" for step in self.path)
        return f"{key.removeprefix('.')}: {self.message}" if key else self.message


class Mistakes(InvalidInput):
    """Everything that is wrong with one value. A validator raises it to point below its own key."""

    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        super().__init__(mistakes)
        self.mistakes = mistakes

    def __str__(self) -> str:
        return listing([str(mistake) for mistake in self.mistakes])

    def __repr__(self) -> str:
        """Loggers use this, and the default would show whole keys."""
        return f"InvalidInput({str(self)!r})"

    @classmethod
    def from_pydantic(cls, error: ValidationError, keys: Sequence[str]) -> Self:
        """`keys` are those to suggest: the model's own, and its sections' as `limits.memory`."""
        details = error.errors(include_url=False, include_input=False)
        return cls(
            [
                mistake
                for index, detail in enumerate(details)
                for mistake in _translate(detail, keys if index < MAX_LISTED else ())
            ]
        )


def refuse(mistakes: Iterable[Mistake]) -> None:
    """Raise the mistakes, if there are any."""
    if found := list(mistakes):
        raise Mistakes(found)


def listing(lines: Sequence[str]) -> str:
    if len(lines) == 1:
        return lines[0]
    rest = [f"... and {len(lines) - MAX_LISTED} more."] if len(lines) > MAX_LISTED else []
    return "\n  ".join([f"{len(lines)} mistakes:", *lines[:MAX_LISTED], *rest])


def show_key(key: str) -> str:
    """A key up to its first odd character: in `TOKEN=abc` or `TOKEN:abc`, the rest is a secret."""
    shown = re.split(r"[^\w./-]", key[:60], maxsplit=1)[0]
    return (key or '""') if shown == key else f"{shown}..."


def _translate(detail: ErrorDetails, keys: Sequence[str]) -> Iterator[Mistake]:
    path = tuple(step for step in detail["loc"] if step != "[key]")
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Mistakes):
        yield from (Mistake(path + inner.path, inner.message) for inner in cause.mistakes)
    elif isinstance(cause, Exception):
        yield Mistake(path, str(cause))
    elif detail["type"] in ("extra_forbidden", "invalid_key"):
        yield Mistake(path, _unknown(str(path[-1]), keys))
    else:
        reworded = detail["msg"].replace("Input should be", "Expected").rstrip(".") + "."
        yield Mistake(path, _WORDING.get(detail["type"], reworded))


def _unknown(key: str, keys: Sequence[str]) -> str:
    if re.search(r":\S", key):
        return "Unknown key. Put a space after the colon."
    key = key[:60].lower().replace("-", "_")
    own = [known for known in keys if "." not in known]
    if key not in own and (misplaced := [known for known in keys if known.endswith(f".{key}")]):
        return f"Unknown key here. It belongs under {misplaced[0].partition('.')[0]}."
    nearest = difflib.get_close_matches(key, own, n=1, cutoff=0.65) or list(filter(key.startswith, own))
    if nearest:
        return f"Unknown key. Did you mean {nearest[0]}?"
    return f"Unknown key. The keys here are {', '.join(own)}." if own else "Unknown key."
