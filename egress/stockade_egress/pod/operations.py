"""What a supervisor can ask of a pod's steward. Each method `op_NAME` is an `op` of `wire`, with its fields."""

import asyncio
import contextlib
import functools
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from stockade_egress.layout import ACTIVITY_FILE, DEADLINE_FILE, SPOOL_DIR, STATUS_FILE
from stockade_egress.pod import layout, pids, wire
from stockade_egress.pod.agent import Agent, Ended
from stockade_egress.pod.streams import Command, Connection, Stream

_PLACES = {"control": layout.CONTROL, "secrets": layout.SECRETS, "shared": layout.POD_DIR}
_QUIET_SECONDS = 20
_DIAL_SECONDS = 10
_BUSY_SECONDS = 5
BACKLOG_BYTES = 32 << 20
"""Of all background commands' output, while no supervisor takes it."""


class Operations:
    """The first argument of each is the link that asks, and the second the request's bytes."""

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self.agent = Agent(self.announce)
        self.ended = False
        self.tether: object = None
        """The link without which the pod has no purpose."""
        self._streams: dict[str, Stream] = {}
        self._marks: dict[str, int] = {}
        self._watched: dict[str, tuple[object, int]] = {}
        self._busy_until = 0.0
        self._closing: set[asyncio.Task[None]] = set()

    def announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def snapshot(self) -> dict[str, Any]:
        activity = 0.0
        with contextlib.suppress(OSError):
            activity = os.stat(f"{SPOOL_DIR}/{ACTIVITY_FILE}").st_mtime
        return {
            "deadline": float(_read(f"{layout.CONTROL}/{DEADLINE_FILE}") or 0),
            "began_at": self.agent.began_at,
            "exit": self.agent.exit,
            "ended": self.ended,
            "proxy": json.loads(_read(f"{SPOOL_DIR}/{STATUS_FILE}") or "{}"),
            "activity": activity,
        }

    def is_busy(self) -> bool:
        """Whether a command has begun or got input lately. A server that only waits makes no orphans."""
        return time.monotonic() < self._busy_until

    def trim(self) -> None:
        """Keep the backlog within its bound."""
        unread = [each for each in self._streams.values() if each.kept is not None and not each.reader]
        while sum(each.size for each in unread) > BACKLOG_BYTES:
            max(unread, key=lambda each: each.size).drop_oldest()

    async def abandon(self, link: object) -> None:
        """Nothing may run on whose timeout nobody keeps, unless it was meant for the background."""
        for name, stream in list(self._streams.items()):
            if stream.reader is link:
                stream.reader = None
                stream.wake()
                if stream.kept is None:
                    await self.op_close(link, b"", name)
        for name in [name for name, (owner, _) in self._watched.items() if owner is link]:
            await self.op_let_go(link, b"", name, kill=True)

    async def op_hello(self, link: object, _: bytes, tether: bool) -> wire.Message:
        self.tether = link if tether else self.tether
        facts = {"version": wire.VERSION, "protected": await self.agent.is_protected()}
        return facts | {"time": time.time(), "state": self.snapshot()}, b""

    async def op_news(self, link: object, _: bytes, known: str, segment: str, offset: int) -> wire.Message:
        """Waits for a state whose stamp is not `known`, or for decisions. Those before the given place are deleted."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_QUIET_SECONDS):
                while repr(self.snapshot()) == known and not _decisions(segment, offset)[2]:
                    await self._news.wait()
        segment, offset, data = _decisions(segment, offset)
        state = self.snapshot()
        return {"state": state, "stamp": repr(state), "segment": segment, "offset": offset}, data

    async def op_put(self, link: object, data: bytes, place: str, name: str) -> None:
        if self.ended:
            raise Ended
        draft = Path(_PLACES[place], f".{name}")
        draft.write_bytes(data)
        draft.chmod(0o644)
        draft.rename(draft.with_name(name))
        self.announce()

    async def op_get(self, link: object, _: bytes, place: str, name: str) -> wire.Message:
        return {}, _read(f"{_PLACES[place]}/{name}")

    async def op_delete(self, link: object, _: bytes, place: str, name: str) -> None:
        Path(_PLACES[place], name).unlink(missing_ok=True)

    async def op_pids(self, link: object, _: bytes) -> wire.Message:
        return {"limit": pids.pod_limit(elsewhere=2)}, b""

    async def op_show(self, link: object, _: bytes, paths: list[str]) -> wire.Message:
        return {"files": await self.agent.show(paths)}, b""

    async def op_space(self, link: object, _: bytes) -> wire.Message:
        found = os.statvfs(layout.DATA)
        return {"size": found.f_blocks * found.f_frsize, "free": found.f_bfree * found.f_frsize}, b""

    async def op_begin(self, link: object, _: bytes, script: str) -> wire.Message:
        await self.agent.begin(script)
        return {"state": self.snapshot()}, b""

    async def op_terminate(self, link: object, _: bytes) -> None:
        await self.agent.terminate()

    async def op_kill(self, link: object, _: bytes, mark: int, spared: int) -> None:
        await self.agent.kill_tree(mark, spared)

    async def op_spawn(
        self, link: object, lines: bytes, name: str, script: str, token: str, mark: int, fed: bool, kept: int | None
    ) -> wire.Message:
        """Start a shim, send it its lines, and answer like a first pull."""
        command = self._streams[name] = Command(name, token, functools.partial(self._kill, mark))
        command.reader, command.kept, self._marks[name] = link, kept, mark
        command.on_growth, self._busy_until = self.trim, time.monotonic() + _BUSY_SECONDS
        try:
            if await self.agent.spawn(command, script, fed=fed):
                await command.write(lines, close=False)
            else:
                await command.close()
        except Ended:
            await self.op_close(link, b"", name)
            raise
        return await command.pull([0, 0], began=False)

    async def op_watch_over(self, link: object, script: bytes, name: str, mark: int) -> None:
        """Lay out the script of a process that the kubelet is to start. It is killed when the link ends."""
        await self.op_put(link, script, "shared", name)
        self._watched[name] = link, mark

    async def op_let_go(self, link: object, _: bytes, name: str, kill: bool) -> None:
        await self.op_delete(link, b"", "shared", name)
        if (watched := self._watched.pop(name, None)) and kill:
            await self._kill(watched[1])

    async def op_knock(self, link: object, request: bytes, host: str, port: int) -> wire.Message:
        """The start of the proxy's answer."""
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_DIAL_SECONDS):
                reader, writer = await asyncio.open_connection(host, port)
                with contextlib.closing(writer):
                    writer.write(request)
                    return {"connected": True}, await reader.read(4096)
        return {"connected": False}, b""

    async def op_dial(self, link: object, _: bytes, name: str, port: int) -> wire.Message:
        with socket.socket() as dialled:
            dialled.setblocking(False)
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    await asyncio.get_running_loop().sock_connect(dialled, ("127.0.0.1", port))
            except OSError:
                return {"connected": False}, b""
            dialled.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._streams[name] = Connection(dialled)
        self._streams[name].reader = link
        return {"connected": True}, b""

    async def op_pull(self, link: object, _: bytes, name: str, have: list[int], began: bool) -> wire.Message:
        stream = self._stream(name)
        stream.reader = link
        return await stream.pull(have, began)

    async def op_write(self, link: object, data: bytes, name: str, close: bool) -> wire.Message:
        self._busy_until = time.monotonic() + _BUSY_SECONDS
        return {"taken": await self._stream(name).write(data, close=close)}, b""

    async def op_close(self, link: object, _: bytes, name: str) -> None:
        stream, mark = self._streams.pop(name, None), self._marks.pop(name, 0)
        if stream is None:
            return
        if mark and not (stream.ending or {}).get("trailer"):
            await self._kill(mark)
        self._closing.add(task := asyncio.create_task(stream.close()))
        task.add_done_callback(self._closing.discard)

    async def _kill(self, mark: int) -> None:
        with contextlib.suppress(Ended):
            await self.agent.kill_tree(mark, 0)

    def _stream(self, name: str) -> Stream:
        if name not in self._streams:
            raise Ended
        return self._streams[name]


def _read(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def _decisions(segment: str, offset: int) -> tuple[str, int, bytes]:
    """The next bytes of the spool, and their place."""
    names = sorted(name for name in os.listdir(SPOOL_DIR) if name.endswith(".jsonl"))
    for name in names:
        if name < segment:
            os.unlink(f"{SPOOL_DIR}/{name}")
            continue
        with open(f"{SPOOL_DIR}/{name}", "rb", buffering=0) as file:
            start = offset if name == segment else 0
            if data := os.pread(file.fileno(), wire.PIECE_BYTES, start):
                return name, start, data
    return segment, offset, b""
