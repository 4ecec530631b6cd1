"""Keeps each token's open requests: holds them to its limits, and ends them with it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from stockade.config import Listen
from stockade.errors import NoCapacity, Refused
from stockade.spec.model import Model
from stockade.spec.units import format_size
from stockade_supervisor.access import keys
from stockade_supervisor.actors import Actor
from stockade_supervisor.api.validation import Asked
from stockade_supervisor.grants import Token

MOST_HELD_BYTES = 32 << 20
"""Of the JSON of one token's open requests, which the supervisor holds in memory."""
_BURST_SECONDS = 1.0
_LONGEST_DELAY = 5.0
_LAST_WORD_SECONDS = 0.25


@dataclass
class _Share:
    visits: set["RemoteVisit"] = field(default_factory=set)
    next_turn: float = 0.0
    held: int = 0


class RemoteVisit:
    """A `Visit` on the TLS listener."""

    def __init__(self, token: Token, share: _Share, listen: Listen, break_off: Callable[[], object]) -> None:
        self._token, self._share, self._listen, self._break_off = token, share, listen, break_off
        self.actor, self.largest_upload = Actor.of_token(token), listen.upload
        self.on_end: Callable[[str], None] | None = None
        self.has_ended = ""
        """Why, once its token has."""
        self.held = 0
        left = token.expires_at - time.time()
        self.timers = [asyncio.get_running_loop().call_later(left, self.end, "has expired")]
        """They go with the request, since its connection may serve another."""

    def hold(self, size: int) -> None:
        if (more := size - self.held) <= 0:
            return
        if self._share.held + more > MOST_HELD_BYTES:
            raise NoCapacity(
                f"No capacity: the open requests of this token take {format_size(MOST_HELD_BYTES)}. "
                "Try again later, or pass large data on stdin."
            )
        self._share.held, self.held = self._share.held + more, size

    def admit(self, asked: Model) -> Model:
        if self.has_ended:
            raise Refused(self.has_ended)
        if not isinstance(asked, Asked):
            return keys.admitted(asked, self._token, self._listen.registries)
        specs = {key: self.admit(value) for key, value in asked if isinstance(value, Model)}
        if key := next((key for key in asked.socket_only if getattr(asked, key, None)), None):
            raise Refused(f"{key}: A remote caller cannot set this. Leave it out.")
        return asked.model_copy(update=specs)

    def end(self, what_happened: str) -> None:
        self.has_ended = f"The token {self._token.name} {what_happened}. Ask the operator for a new one."
        if self.on_end:
            self.on_end(self.has_ended)
            self.timers.append(asyncio.get_running_loop().call_later(_LAST_WORD_SECONDS, self._break_off))
        else:
            self._break_off()


class Visits:
    """One token's requests take nothing from another's."""

    def __init__(self, listen: Listen) -> None:
        self._listen = listen
        self._shares: dict[str, _Share] = {}

    @contextlib.contextmanager
    def opened(self, token: Token, break_off: Callable[[], object]) -> Iterator[tuple[RemoteVisit, float]]:
        """Yields it with the seconds that it must wait for the token's rate. Raises NoCapacity for one too many."""
        share = self._shares.setdefault(token.digest, _Share())
        delay, visit = self._turn(share), RemoteVisit(token, share, self._listen, break_off)
        share.visits.add(visit)
        try:
            yield visit, delay
        finally:
            for timer in visit.timers:
                timer.cancel()
            share.visits.remove(visit)
            share.held -= visit.held

    def end_all(self, token: Token) -> None:
        for visit in self._shares.pop(token.digest, _Share()).visits:
            visit.end("was revoked")

    def _turn(self, share: _Share) -> float:
        listen, now = self._listen, time.monotonic()
        turn = max(share.next_turn, now - _BURST_SECONDS)
        if len(share.visits) >= listen.requests or turn - now > _LONGEST_DELAY:
            raise NoCapacity(
                f"No capacity: a token may have {listen.requests} open requests, and begin {listen.rate} a second. "
                "Try again later, or have the operator raise listen.requests or listen.rate in config.yaml."
            )
        share.next_turn = turn + 1 / listen.rate
        return turn - now
