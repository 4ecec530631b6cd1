"""Errors, sorted by what the caller should do about them. Each message carries its remedy."""


class StockadeError(Exception):
    """The base of every error that Stockade raises on purpose."""


class InvalidInput(StockadeError, ValueError):
    """The caller's mistake: a bad spec, file or argument. Correct it; trying again will not help."""


class NotFound(StockadeError, LookupError):
    """The named sandbox, approval or image does not exist."""


class Conflict(StockadeError):
    """A name or port is taken, or the sandbox is in the wrong state for this request."""


class Refused(StockadeError):
    """The operator's settings forbid this, or the host cannot give the promised isolation."""


class NoCapacity(StockadeError):
    """The host is full. Try again later, or ask for less."""


class Unavailable(StockadeError):
    """A part of Stockade is not working. The request itself may be fine."""


class EngineUnavailable(Unavailable):
    """Docker, or the cluster's API server, does not answer."""


KINDS: dict[str, type[StockadeError]] = {
    kind.__name__: kind
    for kind in (InvalidInput, NotFound, Conflict, Refused, NoCapacity, Unavailable, EngineUnavailable)
}


def to_wire(error: StockadeError) -> dict[str, str]:
    """Describe an error by the nearest kind that every client knows."""
    kind = next((cls.__name__ for cls in type(error).__mro__ if cls.__name__ in KINDS), "StockadeError")
    return {"kind": kind, "message": str(error)}


def from_wire(body: dict[str, str]) -> StockadeError:
    return KINDS.get(body["kind"], StockadeError)(body["message"])
