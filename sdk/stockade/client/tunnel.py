"""Carries a TCP connection over a WebSocket. Both ends of `stockade forward` use this.

An empty message ends one direction, since a WebSocket has no half-close.
"""

import asyncio

from aiohttp import ClientWebSocketResponse, WSMsgType, web

LARGEST_MESSAGE = 1 << 20
_PIECE_BYTES = 64 << 10


async def carry(
    link: web.WebSocketResponse | ClientWebSocketResponse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Return when both directions have ended, or either side has gone. The caller closes both."""
    ended: set[str] = set()

    def end(direction: str) -> None:
        ended.add(direction)
        if len(ended) == 2:
            raise EOFError

    async def send() -> None:
        while data := await reader.read(_PIECE_BYTES):
            await link.send_bytes(data)
        await link.send_bytes(b"")
        end("sending")

    async def receive() -> None:
        while (message := await link.receive()).type is WSMsgType.BINARY and "receiving" not in ended:
            if message.data:
                writer.write(message.data)
                await writer.drain()
            else:
                writer.write_eof()
                end("receiving")
        raise EOFError

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(send())
            group.create_task(receive())
    except* (EOFError, OSError):
        pass
