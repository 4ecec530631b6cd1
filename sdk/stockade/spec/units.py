"""Durations and sizes as people write them. Only the standard library, so that clients start fast."""

import math
import re
from datetime import timedelta

from stockade.errors import InvalidInput

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
# Far beyond any real use, and small enough for datetime, timers and Docker's 64-bit fields.
MAX_DURATION = 36500 * 86400
MAX_SIZE = 1024 * TIB

SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms msec msecs millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("w week weeks", 604800.0),
    )
    for name in names.split()
}
BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    letter + ending: size
    for letter, size in (("k", KIB), ("m", MIB), ("g", GIB), ("t", TIB))
    for ending in ("", "b", "i", "ib")
}
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"

_TERM = rf"({NUMBER})\s*([a-zA-Z]*)\s*"
_LONGEST = 64
_DURATION_HINT = "Write it like 90s, 5m or 1h30m."
_SIZE_HINT = "Write it like 512m or 2g."


def parse_duration(value: object) -> float:
    """Seconds, from `90`, `"5m"`, `"5 min"`, `"1h30m"` or a timedelta."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    terms = _terms(value, "duration", _DURATION_HINT)
    if len(terms) == 1 and not terms[0][1]:
        terms = [(terms[0][0], "s")]
    total, previous = 0.0, math.inf
    for number, unit in terms:
        if unit == "M":
            raise InvalidInput(f"{value!r} could mean minutes or months. Write m for minutes or d for days.")
        if not unit:
            raise InvalidInput(f"{value!r} has a number without a unit. {_DURATION_HINT}")
        seconds = SECONDS.get(unit.lower(), math.inf)
        if seconds >= previous:
            raise InvalidInput(f"{value!r} is not a duration. {_DURATION_HINT}")
        total, previous = total + number * seconds, seconds
    if total > MAX_DURATION:
        raise InvalidInput(f"{value!r} is more than 100 years. {_DURATION_HINT}")
    return round(total, 9)


def parse_size(value: object) -> int:
    """Bytes, from `4096`, `"512m"`, `"512MB"` or `"512Mi"`. Every unit is a power of 1024, as in Docker."""
    (number, unit), *rest = _terms(value, "size", _SIZE_HINT)
    factor = BYTES.get(unit.lower())
    if rest or factor is None:
        raise InvalidInput(f"{value!r} is not a size. {_SIZE_HINT}")
    if number * factor > MAX_SIZE:
        raise InvalidInput(f"{value!r} is more than {format_size(MAX_SIZE)}. {_SIZE_HINT}")
    if factor == 1 and not number.is_integer():
        raise InvalidInput(f"{value!r} is not a whole number of bytes. Add a unit, like {number:g}g.")
    return round(number * factor)


def format_duration(seconds: float) -> str:
    """Like `1h30m`, to the millisecond."""
    if seconds < 0:
        return "-" + format_duration(-seconds)
    rest, text = round(seconds * 1000), ""
    if 0 < rest < 1000:
        return f"{rest}ms"
    for unit in "dhm":
        count, rest = divmod(rest, int(SECONDS[unit]) * 1000)
        text += f"{count}{unit}" if count else ""
    return f"{text}{rest / 1000:g}s" if rest or not text else text


def format_size(size: int) -> str:
    """Like `512m` or `1.5g`, to two decimals."""
    unit = next((unit for unit in "tgmk" if abs(size) >= BYTES[unit]), "b")
    return f"{round(size / BYTES[unit], 2):g}{unit}"


def _terms(value: object, kind: str, hint: str) -> list[tuple[float, str]]:
    """The (number, unit) pairs that make up a value."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"Expected a {kind}. {hint}")
    if (isinstance(value, int) and abs(value) > 10**_LONGEST) or len(text := str(value).strip()) > _LONGEST:
        raise InvalidInput(f"Too long for a {kind}. {hint}")
    if text.startswith("-"):
        raise InvalidInput(f"{value!r} is negative. {hint}")
    if re.search(r"[0-9],[0-9]", text):
        raise InvalidInput(
            f"{value!r} is ambiguous: the comma could mark decimals or thousands. "
            "Use a point for decimals and nothing for thousands."
        )
    # Whatever the terms leave over is checked apart: a repeated group could backtrack for ever.
    if not text or re.sub(_TERM, "", text):
        raise InvalidInput(f"{value!r} is not a {kind}. {hint}")
    return [(float(number), unit) for number, unit in re.findall(_TERM, text)]
