"""The stdio of a process that the kubelet has started, over the API server's WebSocket."""

import contextlib
import json

import aiohttp

from stockade.client.wire import Frame

PROTOCOL = "v5.channel.k8s.io"
_STDIN, _STATUS, _RESIZE = b"\x00", 3, b"\x04"
_SOURCES = {1: Frame.STDOUT, 2: Frame.STDERR}


class ExecStream:
    """Closing it ends the process's input, and not the process."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket, self._status = socket, b""

    async def read(self) -> tuple[Frame, bytes] | None:
        """The next piece of stdout or stderr, or None at their end."""
        while (message := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
            channel, data = message.data[0], message.data[1:]
            if data and channel in _SOURCES:
                return _SOURCES[channel], data
            self._status += data if channel == _STATUS else b""
        return None

    async def write(self, data: bytes) -> bool:
        """To stdin. False when that is closed."""
        return await self._send(_STDIN + data)

    async def resize(self, rows: int, columns: int) -> None:
        await self._send(_RESIZE + json.dumps({"Width": columns, "Height": rows}).encode())

    async def close(self) -> None:
        await self._socket.close()

    def outcome(self) -> int | str:
        """After the end: the exit code, or else the runtime's complaint."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            told = json.loads(self._status)
            if told.get("reason") == "NonZeroExitCode":
                return int(told["details"]["causes"][0]["message"])
            return 0 if told["status"] == "Success" else str(told["message"])
        return "the connection was lost"

    async def _send(self, data: bytes) -> bool:
        try:
            await self._socket.send_bytes(data)
        except (aiohttp.ClientError, OSError):
            return False
        return True
