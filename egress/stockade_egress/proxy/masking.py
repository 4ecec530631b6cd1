"""Hides a key that an upstream repeats. The mask is as long as the key, so lengths stay true."""

from urllib.parse import quote_from_bytes

from stockade_egress.proxy.messages import FRAMING, Headers

# Anything shorter turns up in ordinary text, and protects nothing.
_SHORTEST = 6


class Mask:
    """Hides one key, plain or percent-encoded, unless it is very short. Give a body to `piece`, then call `rest`."""

    def __init__(self, secret: bytes = b"") -> None:
        quoted = quote_from_bytes(secret, safe="").encode()
        self._spellings = {secret, quoted} if len(secret) >= _SHORTEST else set()
        self._held = b""

    def text(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling, b"*" * len(spelling))
        return data

    def headers(self, headers: Headers) -> Headers:
        return [
            (name, value) if name.lower() in FRAMING else (self.text(name), self.text(value)) for name, value in headers
        ]

    def piece(self, data: bytes) -> bytes:
        """Mask part of a body, holding back an end that the next piece could complete to the key."""
        data = self.text(self._held + data)
        held = max(
            (size for key in self._spellings for size in range(1, len(key)) if data.endswith(key[:size])),
            default=0,
        )
        cut = len(data) - held
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        return self._held
