"""Chooses small subnets that nothing else on the host uses. Docker's own pools end at about 30 networks."""

import random
import sys
from collections.abc import Callable, Iterable
from ipaddress import IPv4Network, ip_network
from pathlib import Path

from stockade.errors import NoCapacity

_PAIR_PREFIX = 28
_PAIR_SIZE = 1 << (32 - _PAIR_PREFIX)
# VPNs claim "everything" with two /1 routes. Like the default route, those are not neighbours to avoid.
_WIDEST_ROUTE = 8


def choose_pair(pool: str, taken: Iterable[str], reserve: Callable[[str], bool] = lambda _: True) -> tuple[str, str]:
    """An inner and an outer /29, for which `reserve` has agreed to hold the /28 against other homes."""
    whole = IPv4Network(pool)
    first, count = int(whole.network_address), whole.num_addresses // _PAIR_SIZE
    used = [ip_network(subnet, strict=False) for subnet in taken]
    spans = [(int(net.network_address), int(net.broadcast_address)) for net in used if net.overlaps(whole)]
    offset = random.randrange(count)
    for step in range(count):
        low = first + (offset + step) % count * _PAIR_SIZE
        if any(start < low + _PAIR_SIZE and low <= end for start, end in spans):
            continue
        if reserve(str(pair := IPv4Network((low, _PAIR_PREFIX)))):
            inner, outer = pair.subnets()
            return str(inner), str(outer)
    raise NoCapacity(
        f"No capacity: {pool} has no subnet that is free of the host's routes and Docker's networks. "
        "Set `subnets` in config.yaml to another range."
    )


def host_routes(table: Path = Path("/proc/net/route")) -> list[str]:
    routes = []
    for line in table.read_text().splitlines()[1:]:
        fields = line.split()
        address, mask = (int.from_bytes(bytes.fromhex(fields[column]), sys.byteorder) for column in (1, 7))
        if mask.bit_count() >= _WIDEST_ROUTE:
            routes.append(str(IPv4Network((address, mask.bit_count()), strict=False)))
    return routes
