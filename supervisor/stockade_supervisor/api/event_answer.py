"""Sends events as one JSON list, a block at a time, so that a reader who stalls holds one block and not the list."""

import asyncio
import bisect
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from stockade_supervisor.journal.queries import events_by_id

_BLOCK_BYTES = 64 << 10


async def send_events(request: web.Request, journal: Path, ids: Sequence[int]) -> web.StreamResponse:
    block, done = await asyncio.to_thread(_block, journal, ids, 0)
    if done == len(ids):
        return web.Response(body=b"[" + block[1:] + b"]", content_type="application/json")
    # Clients need the length first, and a file to hold the answer would fail on a full disk. So it is read twice.
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = left = len(block) + await asyncio.to_thread(_length, journal, ids[done:]) + 1
    block = b"[" + block[1:]
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        while block:
            await response.write(block)
            left -= len(block)
            block, done = await asyncio.to_thread(_block, journal, ids, done)
        # Blanks stand in for events that retention has deleted meanwhile.
        for at in range(1, left, _BLOCK_BYTES):
            await response.write(b" " * min(left - at, _BLOCK_BYTES))
        await response.write(b"]")
    return response


def _block(journal: Path, ids: Sequence[int], start: int) -> tuple[bytes, int]:
    """Events from this index on, each after a comma, and the index to go on from."""
    block = bytearray()
    with contextlib.closing(events_by_id(journal, ids[start:])) as events:
        for event in events:
            block += b"," + json.dumps(event).encode()
            if len(block) >= _BLOCK_BYTES:
                return bytes(block), bisect.bisect_right(ids, event["id"])
    return bytes(block), len(ids)


def _length(journal: Path, ids: Sequence[int]) -> int:
    return sum(len(json.dumps(event)) + 1 for event in events_by_id(journal, ids))
