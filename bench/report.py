"""Samples, and their tables. A row has a peer and a ratio to reach, or else a limit that no sample may pass."""

import math
import time
from statistics import median

PAUSE = 0.5
TURNS = 4
CALLS = 10
"""In each turn. Each side keeps its own rhythm within a turn, so that the pause is between its own calls."""


def timed(work):
    """In milliseconds."""
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def ok(result, stdout=""):
    assert (result.exit_code, result.stdout) == (0, stdout), result


def compared(work, peer, target, ours, theirs, unit="ms"):
    facts = {"work": work, "peer": peer, "unit": unit, "target": target, "higher_is_better": False}
    return facts | {"ours": ours, "theirs": theirs}


def paced(work, peer, target, ours, theirs, pause=PAUSE, calls=CALLS):
    samples = ([], [])
    for side in (ours, theirs):
        side()
    for _ in range(TURNS):
        for side, taken in zip((ours, theirs), samples, strict=True):
            for _ in range(calls):
                time.sleep(pause)
                taken.append(timed(side))
    return compared(work, peer, target, *samples)


def limited(work, unit, limit, ours):
    return {"work": work, "unit": unit, "limit": limit, "ours": ours}


def table(rows):
    parts = []
    if with_peer := [_compared(row) for row in rows if "peer" in row]:
        parts.append(_markdown(("Work", "Median", "p99", "Peer", "Median", "p99", "Ratio", "Target", ""), with_peer))
    if with_limit := [_limited(row) for row in rows if "peer" not in row]:
        parts.append(_markdown(("Work", "Samples", "Median", "Worst", "Limit", ""), with_limit))
    return "\n\n".join(parts)


def _compared(row):
    """The ratio is how many times better Stockade is. For a rate, p99 is the slow end too."""
    higher = row["higher_is_better"]
    ratio = median(row["ours"]) / median(row["theirs"])
    ratio = ratio if higher else 1 / ratio

    def figures(samples):
        ordered = sorted(samples, reverse=higher)
        return _amount(median(samples), row), _amount(ordered[math.ceil(len(ordered) * 0.99) - 1], row)

    verdict = "met" if ratio >= row["target"] else "MISSED"
    sides = (*figures(row["ours"]), row["peer"], *figures(row["theirs"]))
    return row["work"], *sides, f"{ratio:.2f}", *((f"{row['target']:g}", verdict) if row["target"] else ("", ""))


def _limited(row):
    worst, limit = max(row["ours"]), row["limit"]
    judged = ("", "") if limit is None else (_amount(limit, row), "met" if worst <= limit else "MISSED")
    return row["work"], str(len(row["ours"])), _amount(median(row["ours"]), row), _amount(worst, row), *judged


def _amount(value, row):
    return f"{value:,.0f} {row['unit']}" if value >= 100 else f"{value:.3g} {row['unit']}"


def _markdown(head, lines):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *lines))
