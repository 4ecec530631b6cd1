"""Ports for tests that must name one before anything listens on it."""

import contextlib
import random
import socket
from pathlib import Path

_LOWEST = 21000
_reservations = []


def unused_port():
    """One that stays free: the kernel never hands it out, and no other test gets it while this process lives."""
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    ports = [port for port in range(_LOWEST, 1 << 16) if not first <= port <= last]
    for port in random.SystemRandom().sample(ports, len(ports)):
        with contextlib.suppress(OSError), socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            # A name in the abstract namespace has one holder, and is freed however that ends.
            reservation = socket.socket(socket.AF_UNIX)
            _reservations.append(reservation)
            reservation.bind(f"\0stockade-tests-port-{port}")
            tcp.bind(("127.0.0.1", port))
            udp.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free outside the kernel's ip_local_port_range")
