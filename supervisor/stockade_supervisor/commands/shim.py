"""A shell that is started ahead of time and waits for one command, which then begins within milliseconds.

It answers an empty line with an empty line. Then it reads a token, a line that prepares, and a line that runs.
Afterwards it prints the token, the exit code and the count of memory kills on both streams, so the result need
not wait for Docker to tear anything down. A command could print that trailer itself if it found the token;
it would gain nothing, as it chooses its exit code anyway.
"""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence

from stockade.wire import Frame
from stockade_supervisor.commands.process import Channel, Ending, exited, failure
from stockade_supervisor.engine import Stream

LONGEST_LINE = 32 << 10
"""The shell reads a byte at a time. A longer command is passed as its arguments, when it is started."""
START_SECONDS = 30.0
ANSWER_SECONDS = 0.25
"""A waiting shim that is slower than this may have been stopped, and is replaced."""

# Its variables have a prefix, so as not to overwrite any in the command's environment.
_SCRIPT = r"""
trap : HUP INT QUIT TERM USR1 USR2 ALRM PIPE
exec 3>&2 2>/dev/null
@nl='
'
@count() {
  @kills=0
  for @file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $@file ] && while read -r @key @value; do [ "$@key" = oom_kill ] && @kills=$@value; done <$@file
  done
}
while read -r @token || exit 0; [ -z "$@token" ]; do echo; done
IFS= read -r @prepare && IFS= read -r @run || exit 0
@count; @before=$@kills; @code=-1
if eval "$@prepare"; then (exec 2>&3 3>&-; eval "$@run"); @code=$?; fi
[ $$ = 1 ] && kill -9 -1
@count
printf '\001%s %d %d\n' $@token $@code $((@kills - @before))
printf '\001%s 0 0\n' $@token >&3
""".replace("@", "_stockade_")

ARGV = ("/bin/sh", "-c", _SCRIPT, "sh")
_TRAILER_BYTES = 64


def fits_line(argv: Sequence[str], env: Mapping[str, str]) -> bool:
    return sum(map(len, (*argv, *env, *env.values()))) + 4 * len(argv) <= LONGEST_LINE


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("\n", "'\"$_stockade_nl\"'")


def run_line(argv: Sequence[str] | None, env: Mapping[str, str], *, stdin: bool, mark: int | None = None) -> str:
    """With no argv, the command is the shim's own arguments."""
    steps = [f"ulimit -m {mark}"] if mark else []
    steps += [f"export {name}={_quoted(value)}" for name, value in env.items()]
    words = " ".join(map(_quoted, argv)) if argv else '"$@"'
    return " && ".join([*steps, f"exec {words}{'' if stdin else ' </dev/null'}"])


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


class Shim:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._token = os.urandom(12).hex()
        self._cwd: str | None = None
        self.complaint = ""
        """What came instead of an answer."""

    async def answers(self, seconds: float) -> bool:
        """Asked before the command is sent, so that replacing a silent shim never runs a command twice."""
        try:
            async with asyncio.timeout(seconds):
                await self._stream.write(b"\n")
                piece = await self._stream.read()
        except TimeoutError:
            return False
        if piece and piece != (Frame.STDOUT, b"\n"):
            self.complaint = piece[1].decode(errors="replace").strip()
        return piece == (Frame.STDOUT, b"\n")

    async def send(self, line: str, cwd: str | None = None) -> None:
        self._cwd = cwd
        prepare = f"CDPATH= cd -- {_quoted(cwd)}" if cwd else ":"
        await self._stream.write(f"{self._token}\n{prepare}\n{line}\n".encode())

    async def pump(self, channel: Channel) -> Ending | None:
        """None if the shim ended without a trailer."""
        filters = {source: TrailerFilter(self._token.encode()) for source in (Frame.STDOUT, Frame.STDERR)}
        while any(each.fields is None for each in filters.values()):
            piece = await self._stream.read()
            if piece is None:
                for source, each in filters.items():
                    await channel.output(source, each.rest())
                return None
            await channel.output(piece[0], filters[piece[0]].feed(piece[1]))
        try:
            code, kills = map(int, filters[Frame.STDOUT].fields or ())
        except ValueError:
            return failure("The command garbled the report of its own exit.")
        if code < 0:
            return failure(f"Cannot enter {self._cwd} in the sandbox. Give a folder that exists there.")
        return exited(code & 0xFF, kills > 0)
