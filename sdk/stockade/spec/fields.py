"""The kinds of value that specs and settings are made of, read alike from YAML, JSON and Python."""

import math
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from stockade.loading.lookalikes import refuse_disguise
from stockade.spec.mistakes import Mistake
from stockade.spec.model import Blank
from stockade.spec.units import MIB, NUMBER, format_size, parse_duration, parse_size

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)

MIN_MEMORY = 6 * MIB  # Docker refuses less.
MIN_CPUS = 0.01  # Docker refuses less.
MAX_PIDS = 4_194_304  # The kernel's PID_MAX_LIMIT.
ENV_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


def text(value: object) -> str:
    """Text that can be handed to a process. No message shows it, since it may be a secret."""
    if isinstance(value, os.PathLike | bytes):
        value = os.fsdecode(value)
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, int | float):
        # Pulumi delivers every number as a float.
        value = str(value).removesuffix(".0")
    if not isinstance(value, str):
        raise ValueError('Expected text. In YAML, quote text that starts with { or [, and write "" for none.')
    if "\0" in value:
        raise ValueError("Holds a NUL character, which no process can be given. Send such data by stdin.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError("Holds bytes that are not UTF-8. Send such data by stdin or in a file.") from None
    return value


def filled(value: object) -> str:
    if not (found := text(value)).strip():
        raise ValueError("Is empty. Give a value, or leave it out.")
    return found


def exact(value: object) -> str:
    """Text that has its effect only if it equals other text."""
    refuse_disguise(value)
    return filled(value)


def matching(pattern: str, message: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        refuse_disguise(value)
        if not re.fullmatch(pattern, found := text(value)):
            raise ValueError(message)
        return found

    return read


def number(low: float, high: float) -> Callable[[object], float]:
    def read(value: object) -> float:
        if not low <= (found := _number(value)) <= high:
            raise ValueError(f"Expected a number from {low} to {high}, with a point for decimals.")
        return found

    return read


def whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not (low <= (found := _number(value)) <= high and found.is_integer()):
            raise ValueError(f"Expected a whole number from {low} to {high}, in digits only.")
        return int(found)

    return read


def size_from(least: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        size = parse_size(value)
        if size >= least:
            return size
        if size and not math.isnan(_number(value)):
            raise ValueError(f"A bare {size} means bytes, which is too few. Add a unit: {size}m or {size}g.")
        raise ValueError(f"Must be at least {format_size(least)}.")

    return read


def positive_duration(value: object) -> float:
    if (seconds := parse_duration(value)) < 0.001:
        raise ValueError("Must be at least 1ms. No value stands for 'for ever'; give a long time, like 30d.")
    return seconds


def repeats(values: Sequence[Hashable], message: str, *below: str) -> Iterator[Mistake]:
    """A mistake for each list item that repeats an earlier one. `{}` in the message stands for the value."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield Mistake((index, *below), message.format(value))
        seen.add(value)


def _number(value: object) -> float:
    """NaN, which is inside no range, for whatever is not a plain number."""
    if isinstance(value, str | int | float):
        # 1_000_000 is how both Python and YAML group digits.
        written = re.sub(r"(?<=[0-9])_(?=[0-9])", "", str(value).strip())
        if re.fullmatch(NUMBER, written):
            return float(written)
    return math.nan


def _listed(value: object) -> object:
    if isinstance(value, Blank):
        raise ValueError("Has no items. Write [] if you mean an empty list, or remove the key.")
    return (value,) if isinstance(value, str) else value


def _distinct(values: tuple[H, ...]) -> tuple[H, ...]:
    return tuple(dict.fromkeys(values))


env_name = matching(
    ENV_NAME,
    "Expected the name of a variable, not its value: letters, digits and _, not starting with a digit.",
)
port_number = whole(1, 65535)

# What editors should accept, where that is wider than the parsed value. schema.py spells out the formats.
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
_DURATION = WithJsonSchema({"format": "duration"})
_SIZE = WithJsonSchema({"format": "size"})

Text = Annotated[str, BeforeValidator(text), _SCALAR]
Filled = Annotated[str, BeforeValidator(filled)]
Exact = Annotated[str, BeforeValidator(exact)]
EnvName = Annotated[str, BeforeValidator(env_name), WithJsonSchema({"type": "string", "pattern": f"^{ENV_NAME}$"})]
Duration = Annotated[float, BeforeValidator(positive_duration), _DURATION]
DurationOrZero = Annotated[float, BeforeValidator(parse_duration), _DURATION]
Size = Annotated[int, BeforeValidator(size_from(1)), _SIZE]
Space = Annotated[int, BeforeValidator(size_from(MIB)), _SIZE]
Memory = Annotated[int, BeforeValidator(size_from(MIN_MEMORY)), _SIZE]
Cpus = Annotated[float, BeforeValidator(number(MIN_CPUS, 4096))]
Pids = Annotated[int, BeforeValidator(whole(1, MAX_PIDS))]
Count = Annotated[int, BeforeValidator(whole(0, 10**12))]
PortNumber = Annotated[int, BeforeValidator(port_number)]
ImageReference = Annotated[
    str,
    BeforeValidator(
        matching(
            r"(?!.*(?://|\.\.))[A-Za-z0-9\[][A-Za-z0-9_.:/@\[\]-]{0,500}",
            "Expected an image reference, like python:3.12-slim. A folder with a Dockerfile goes in `build`.",
        )
    ),
]
User = Annotated[
    str,
    BeforeValidator(matching(r"[^\s:]{1,256}(:[^\s:]{1,256})?", "Expected a user's name or UID, like nobody or 1001.")),
]
# One item may stand for a list of one.
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Distinct = Annotated[tuple[H, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


def split_registry(reference: str) -> tuple[str | None, str]:
    """The registry that an image's reference names, if any, and the rest. Docker reads it the same way."""
    first, slash, rest = reference.partition("/")
    is_host = slash and ("." in first or ":" in first or first == "localhost" or first != first.lower())
    return (first, rest) if is_host else (None, reference)
