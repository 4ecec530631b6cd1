"""Every bound that the gate puts on a sandbox's traffic. Times are seconds and sizes bytes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The defaults are what every gate runs with: no setting changes them."""

    head_size: int = 32 * 1024
    head_time: float = 10
    first_line_time: float = 2
    keep_alive: float = 60
    # A model may think for many minutes before its first byte.
    idle: float = 15 * 60
    connections: int = 512
    lookup_time: float = 5
    dial_time: float = 4
    connect_time: float = 20
    sweep: float = 1
    progress: float = 10
    flood_window: float = 10
    flood_singles: int = 30
    flood_names: int = 30
    reminder: float = 60
    segment_size: int = 1 << 20
    spool_size: int = 64 << 20
