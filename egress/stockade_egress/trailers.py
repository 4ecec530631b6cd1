"""Finds the trailer that a shim prints after its command. Standard library only."""

_TRAILER_BYTES = 64


class TrailerFilter:
    """Passes one stream on, up to the trailer. It holds back only what could be the trailer's start."""

    def __init__(self, token: bytes) -> None:
        self._marker = b"\x01" + token + b" "
        self._held = b""
        self.fields: list[bytes] | None = None

    def feed(self, data: bytes) -> bytes:
        if self.fields is not None:
            return b""
        data, self._held = self._held + data, b""
        start = data.find(self._marker)
        if start >= 0:
            line, end, _ = data[start + len(self._marker) :].partition(b"\n")
            if end or len(line) > _TRAILER_BYTES:
                self.fields = line.split()
            else:
                self._held = data[start:]
            return data[:start]
        start = data.rfind(b"\x01", -len(self._marker))
        if start >= 0 and self._marker.startswith(data[start:]):
            data, self._held = data[:start], data[start:]
        return data

    def rest(self) -> bytes:
        """What was held back, when the stream has ended without a trailer."""
        return self._held
