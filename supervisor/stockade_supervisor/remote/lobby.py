"""Bounds the connections that have no request with a good token under way: new, slow and idle ones."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

SEATS = 512
PATIENCE_SECONDS = 10.0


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


class Lobby:
    """A newcomer is never turned away. When it is full, the address with the most seats loses its oldest."""

    def __init__(self, seats: int = SEATS) -> None:
        self._seats = seats
        self._seated: dict[object, Guest] = {}

    def enter(self, guest: Guest) -> None:
        if len(self._seated) >= self._seats:
            for gone in [each for each in self._seated.values() if each.is_closed]:
                self.leave(gone)
        if len(self._seated) >= self._seats:
            ((busiest, _),) = Counter(each.address for each in self._seated.values()).most_common(1)
            self._show_out(next(each for each in self._seated.values() if each.address == busiest))
        self._seated[guest.protocol] = guest
        guest.timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._show_out, guest)

    def seat_of(self, protocol: object) -> Guest | None:
        """None if it has just been shown out."""
        return self._seated.get(protocol)

    @contextlib.contextmanager
    def away(self, guest: Guest) -> Iterator[None]:
        """For the time of a request that counts against a token instead."""
        self.leave(guest)
        try:
            yield
        finally:
            if not guest.is_closed:
                self.enter(guest)

    def leave(self, guest: Guest) -> None:
        if self._seated.pop(guest.protocol, None) and guest.timer:
            guest.timer.cancel()

    def clear(self) -> None:
        for guest in list(self._seated.values()):
            self._show_out(guest)

    def _show_out(self, guest: Guest) -> None:
        self.leave(guest)
        guest.break_off()
