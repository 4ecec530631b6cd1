"""Bounds the connections that have no request with a good token under way: new, slow and idle ones."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

SEATS = 512
FIRST_REQUEST_SECONDS = 10.0
"""For the handshake, and the head of a request with a good token."""
NEXT_REQUEST_SECONDS = 60.0


@dataclass(eq=False)
class Guest:
    """One connection. `protocol` is what its requests know it by."""

    protocol: object
    sock: socket.socket
    address: str
    break_off: Callable[[], object]
    timer: asyncio.TimerHandle | None = None

    @property
    def is_closed(self) -> bool:
        return self.sock.fileno() < 0


class _Room:
    """A newcomer is never turned away. When it is full, the address with the most seats loses its oldest."""

    def __init__(self, seats: int, patience: float) -> None:
        self._seats, self._patience = seats, patience
        self._seated: dict[object, Guest] = {}

    def enter(self, guest: Guest) -> None:
        if len(self._seated) >= self._seats:
            for gone in [each for each in self._seated.values() if each.is_closed]:
                self.leave(gone)
        if len(self._seated) >= self._seats:
            ((busiest, _),) = Counter(each.address for each in self._seated.values()).most_common(1)
            self._show_out(next(each for each in self._seated.values() if each.address == busiest))
        self._seated[guest.protocol] = guest
        guest.timer = asyncio.get_running_loop().call_later(self._patience, self._show_out, guest)

    def seat_of(self, protocol: object) -> Guest | None:
        return self._seated.get(protocol)

    def leave(self, guest: Guest) -> None:
        if self._seated.pop(guest.protocol, None) and guest.timer:
            guest.timer.cancel()

    def clear(self) -> None:
        for guest in list(self._seated.values()):
            self._show_out(guest)

    def _show_out(self, guest: Guest) -> None:
        self.leave(guest)
        guest.break_off()


class Lobby:
    """Connections that have shown a good token wait apart, so that neither kind can crowd the other out."""

    def __init__(self, seats: int = SEATS) -> None:
        self._strangers, self._known = _Room(seats, FIRST_REQUEST_SECONDS), _Room(seats, NEXT_REQUEST_SECONDS)
        self.enter = self._strangers.enter

    def seat_of(self, protocol: object) -> Guest | None:
        """None if it has just been shown out."""
        return self._strangers.seat_of(protocol) or self._known.seat_of(protocol)

    @contextlib.contextmanager
    def away(self, guest: Guest) -> Iterator[None]:
        """For the time of a request that counts against a token instead."""
        self.leave(guest)
        try:
            yield
        finally:
            if not guest.is_closed:
                self._known.enter(guest)

    def leave(self, guest: Guest) -> None:
        self._strangers.leave(guest)
        self._known.leave(guest)

    def clear(self) -> None:
        self._strangers.clear()
        self._known.clear()
