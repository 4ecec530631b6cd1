"""Reads the server name from a TLS ClientHello.

The bytes are the agent's and this process holds the keys, so they are read in Python and not by OpenSSL.
"""

import struct

from stockade_egress.contract import Reason
from stockade_egress.refusals import Refusal

ACCESS_DENIED_ALERT = bytes([21, 3, 3, 0, 2, 2, 49])
_HANDSHAKE_RECORD = b"\x16\x03"
_CLIENT_HELLO = b"\x01"
_EXTENSION_HEAD = struct.Struct("!HH")
_SERVER_NAME = 0
_HOST_NAME = b"\x00"
_LARGEST_RECORD = 1 << 14


class HelloReader:
    """Takes bytes in any pieces. The hello itself may be spread over several records."""

    def __init__(self, limit: int) -> None:
        self.seen = bytearray()
        self._limit = limit
        self._offset = 0
        self._message = bytearray()

    def feed(self, data: bytes) -> str | None:
        """Return the name once the hello is whole and None until then, or raise Refusal."""
        self.seen += data
        while (record := self._next_record()) is not None:
            self._message += record
            if self._message[:1] != _CLIENT_HELLO:
                raise no_server_name()
            end = 4 + int.from_bytes(self._message[1:4])
            if len(self._message) >= end:
                return _server_name(_Fields(bytes(self._message[4:end])))
        return None

    def _next_record(self) -> bytearray | None:
        start = self._offset + 5
        header = self.seen[self._offset : start]
        if not _HANDSHAKE_RECORD.startswith(header[:2]):
            raise no_server_name()
        if len(header) < 5:
            return None
        size = int.from_bytes(header[3:])
        if not 0 < size <= _LARGEST_RECORD or start + size > self._limit:
            raise no_server_name()
        if len(self.seen) < start + size:
            return None
        self._offset = start + size
        return self.seen[start : self._offset]


def no_server_name() -> Refusal:
    return Refusal(Reason.SNI_MISSING, "A tunnel to port 443 must begin with a TLS hello that names the host.")


class _Fields:
    """A cursor over TLS's length-prefixed fields. Reading past the end raises Refusal."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def __bool__(self) -> bool:
        return self._offset < len(self._data)

    def take(self, size: int) -> bytes:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise no_server_name()
        return self._data[start : self._offset]

    def counted(self, width: int) -> bytes:
        return self.take(int.from_bytes(self.take(width)))


def _name_extensions(extensions: bytes) -> list[_Fields]:
    """A hello has a dozen others, which are stepped over without a copy."""
    found, offset, end = [], 0, len(extensions)
    while offset + _EXTENSION_HEAD.size <= end:
        kind, size = _EXTENSION_HEAD.unpack_from(extensions, offset)
        offset += _EXTENSION_HEAD.size + size
        if kind == _SERVER_NAME:
            found.append(_Fields(extensions[offset - size : offset]))
    if offset != end:
        raise no_server_name()
    return found


def _server_name(hello: _Fields) -> str:
    hello.take(2 + 32)  # version and random
    for width in (1, 2, 1):  # session, ciphers and compression
        hello.counted(width)
    found = _name_extensions(hello.counted(2))
    # Given two names, the gate might judge one while the server serves the other.
    if hello or len(found) != 1:
        raise no_server_name()
    names = _Fields(found[0].counted(2))
    kind, name = names.take(1), names.counted(2)
    if found[0] or names or kind != _HOST_NAME or not name or not name.isascii():
        raise no_server_name()
    return name.decode()
