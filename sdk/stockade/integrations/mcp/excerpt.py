"""Cuts a stream of any length to a size that suits a model."""


class Excerpt:
    """Keeps the start and the end: a build names its first error early and its verdict last."""

    def __init__(self, limit: int) -> None:
        self._head_bytes, self._tail_bytes = limit // 2, limit - limit // 2
        self._head = self._tail = b""
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._head_bytes - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._tail_bytes :]

    @property
    def omitted(self) -> int:
        return self._total - len(self._head) - len(self._tail)

    def text(self) -> str:
        gap = f"\n[truncated: {self.omitted} bytes left out. Send the output to a file, and read that in parts.]\n"
        return (self._head + (gap.encode() if self.omitted else b"") + self._tail).decode(errors="replace")
