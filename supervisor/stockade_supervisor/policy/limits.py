"""Bounds on the size, depth and work of one judgement, so that no command can stall the supervisor."""

MAX_ARGV = 2 * 1024 * 1024
MAX_DEPTH = 48
MAX_STEPS = 400_000
CHARACTERS_PER_STEP = 128


class TooComplex(Exception):
    """A limit was passed. The message says which."""


class Budget:
    """Counts steps of work. As a context manager it counts one level of nesting."""

    __slots__ = ("_depth", "_steps")

    def __init__(self) -> None:
        self._depth = 0
        self._steps = 0

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self._steps += steps + characters // CHARACTERS_PER_STEP
        if self._steps > MAX_STEPS:
            raise TooComplex(f"takes more than {MAX_STEPS:,} steps to read")

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooComplex(f"is nested more than {MAX_DEPTH} levels deep")

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
