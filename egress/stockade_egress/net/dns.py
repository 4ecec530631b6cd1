"""Writes DNS questions for addresses, and reads their answers."""

import os
import struct
from ipaddress import ip_address
from typing import NamedTuple

from stockade_egress.contract.ranges import Address

A = 1
AAAA = 28
_ADDRESS_SIZE = {A: 4, AAAA: 16}
_HEADER = struct.Struct("!2sHHHHH")
_RECORD = struct.Struct("!HHIH")
_IS_REPLY, _TRUNCATED, _RECURSE, _CODE = 0x8000, 0x0200, 0x0100, 0x000F
_NO_SUCH_NAME = 3


class Answer(NamedTuple):
    """What one server said. With `truncated` or `server_failed`, having no addresses proves nothing."""

    addresses: tuple[Address, ...] = ()
    cacheable: bool = True
    truncated: bool = False
    server_failed: bool = False


def question(host: str, kind: int) -> bytes:
    name = b"".join(bytes([len(label)]) + label for label in host.encode().split(b"."))
    return _HEADER.pack(os.urandom(2), _RECURSE, 1, 0, 0, 0) + name + struct.pack("!BHH", 0, kind, 1)


def read_answer(asked: bytes, reply: bytes) -> Answer:
    """Raise ValueError unless `reply` is a well-formed answer to `asked`."""
    try:
        identity, flags, _, count, _, _ = _HEADER.unpack_from(reply)
        if identity != asked[:2] or not flags & _IS_REPLY:
            raise ValueError("not an answer to this question")
        if flags & _CODE not in (0, _NO_SUCH_NAME):
            return Answer(server_failed=True)
        if reply[_HEADER.size : len(asked)].lower() != asked[_HEADER.size :]:
            raise ValueError("an answer about another name")
        if flags & _TRUNCATED:
            return Answer(truncated=True)
        return _read_records(reply, len(asked), count)
    except (struct.error, IndexError) as error:
        raise ValueError("a cut-off answer") from error


def _read_records(reply: bytes, offset: int, count: int) -> Answer:
    """Owners' names are skipped: aliases lead to others, and every address is checked whoever owns it."""
    addresses = []
    cacheable = True
    for _ in range(count):
        while 0 < reply[offset] < 0xC0:
            offset += 1 + reply[offset]
        offset += 2 if reply[offset] else 1
        kind, _, lifetime, size = _RECORD.unpack_from(reply, offset)
        (data,) = struct.unpack_from(f"{size}s", reply, offset + _RECORD.size)
        offset += _RECORD.size + size
        cacheable = cacheable and lifetime > 0
        if _ADDRESS_SIZE.get(kind) == size:
            addresses.append(ip_address(data))
    return Answer(tuple(addresses), cacheable)
