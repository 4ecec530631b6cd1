"""How long spare sandboxes and gates wait, and when the next ones start."""

import time

from stockade.config import Pool

START_SECONDS = 120.0
"""A gate's deadline while it is being started or handed over."""
REFILL_SECONDS = 0.25
"""A start takes both cores of a small host. By then the caller's first command has begun, and most have answered."""
_MARGIN_SECONDS = 2.0


def deadline(pool: Pool) -> float:
    """For a spare that is ready, which ends by this if its supervisor is killed.

    Each use takes the oldest of a kind, and a kind that is not used is discarded, so none has to wait longer.
    """
    return time.time() + min(pool.size, pool.sandboxes) * pool.idle + 2 * _MARGIN_SECONDS


def has_time(until: float) -> bool:
    """Whether a gate with this deadline is sure to see a new one."""
    return time.time() < until - _MARGIN_SECONDS
