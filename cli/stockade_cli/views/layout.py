"""Tables, times and sizes for a terminal. Every cell is made plain, and none is read as markup."""

import time
from collections.abc import Iterable, Sequence
from datetime import datetime

from stockade_cli.views.text import plain

ABSENT = "-"


def table(rows: Iterable[Sequence[object]], *, indent: str = "") -> list[str]:
    """Columns as wide as their content. Nothing is cut."""
    cells = [[ABSENT if cell is None or cell == "" else plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def local_time(stamp: str, form: str = "%m-%d %H:%M:%S") -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime(form)


def span(seconds: float) -> str:
    """In its two largest units, like `1h05m`."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def time_left(state: str, expires_at: str | None) -> str | None:
    if expires_at is None or state == "expired":
        return None
    left = datetime.fromisoformat(expires_at).timestamp() - time.time()
    return span(left) if left > 0 else "overdue" if state in ("running", "paused") else None


def size(count: float | None) -> str:
    """To three digits at most, in the units of a spec."""
    if count is None:
        return ABSENT
    for unit in "bkmgt":
        if count < 999.5 or unit == "t":
            break
        count /= 1024
    return f"{round(count, 1 if count < 10 else None):g}{unit}"
