"""Passes on the output of a command that has no shim, and so no trailer to show that all of it has come."""

import time

from stockade_supervisor.backends.docker.engine import Stream
from stockade_supervisor.backends.process import Channel

# Once a process has exited, Docker waits 2 s for room in its buffers, and then drops the rest of the output.
_STALL_SECONDS = 1.5
_BUFFERED_BYTES = 3 << 20


async def pass_on(stream: Stream, channel: Channel) -> str | None:
    """To the stream's end. Returns a warning if Docker may have dropped some."""
    since_stall = _BUFFERED_BYTES
    while piece := await stream.read():
        began = time.monotonic()
        await channel.output(*piece)
        since_stall = 0 if time.monotonic() - began > _STALL_SECONDS else since_stall + len(piece[1])
    if since_stall < _BUFFERED_BYTES:
        return "The output's end may be missing: Docker drops it if the reader is far behind as the command exits."
    return None
