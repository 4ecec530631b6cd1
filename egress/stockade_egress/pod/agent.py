"""The steward's side of the agent's container: the orders to its first process, and its program's life."""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import Callable
from typing import Any

from stockade_egress.pod import layout
from stockade_egress.pod.init_script import PREFIX
from stockade_egress.pod.streams import Command, read_some, write_all

_KILLED = 137
_MEMORY_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_DYING_SECONDS = 1.0
_BUSY_SECONDS, _IDLE_SECONDS = 0.025, 1.0
_SILENCE_SECONDS = 60


class Ended(Exception):
    """The agent's container takes no more orders, or its program is over."""


class Agent:
    """`changed` is called when `began_at` or `exit` is set."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.began_at: float | None = None
        self.exit: dict[str, Any] | None = None
        self._orders: int | None = os.open(layout.ORDERS, os.O_RDWR | os.O_NONBLOCK)
        self._number, self._pid = 0, 0
        self._sending, self._spawned = asyncio.Lock(), asyncio.Event()
        self._greeting = asyncio.get_running_loop().create_future()
        self._waiting: dict[bytes, tuple[list[bytes], asyncio.Future[int]]] = {b"0": ([], self._greeting)}
        self._listening = asyncio.create_task(self._listen(os.open(layout.REPLIES, os.O_RDONLY | os.O_NONBLOCK)))
        self._program: asyncio.Task[None] | None = None

    async def is_protected(self) -> bool:
        """Whether its first process is closed to the agent. Nothing is started otherwise."""
        return bool(await asyncio.shield(self._greeting) == 0)

    async def show(self, paths: list[str]) -> dict[str, str]:
        """Files as the agent sees them. One that cannot be read is empty."""
        files: dict[str, str] = {}
        path = ""
        for line in (await self._order("show", *paths))[1]:
            if (text := line.decode(errors="replace")).startswith("#"):
                files[path := text[1:]] = ""
            else:
                files[path] += f"{text[1:]}\n"
        return files

    async def spawn(self, command: Command, script: str, *, fed: bool) -> bool:
        """False if no process could be made."""
        if self.exit or not await self.is_protected():
            raise Ended
        self._spawned.set()
        return not (await self._order("spawn", command.name, script, "1" if fed else ""))[0]

    async def kill_tree(self, mark: int, spared: int) -> None:
        """What cannot be singled out is ended with everything else."""
        if (await self._order("kill_tree", str(mark), str(spared)))[0]:
            await self._end_program(_KILLED)

    async def begin(self, script: str) -> None:
        """The script prints an empty line, the program's PID, and at last its exit code."""
        if self._program is None:
            command = Command("program", os.urandom(12).hex())
            if not await self.spawn(command, script, fed=False):
                raise Ended
            self.began_at, self._program = time.time(), asyncio.create_task(self._follow(command))
            self._changed()

    async def terminate(self) -> None:
        if self._pid and not self.exit:
            await self._send(f"kill -TERM {self._pid}")

    async def tend(self, is_busy: Callable[[], bool]) -> None:
        """Have it collect orphans, more often while commands run. Returns if it stops answering."""
        await self.is_protected()
        with contextlib.suppress(TimeoutError):
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._spawned.wait(), _BUSY_SECONDS if is_busy() else _IDLE_SECONDS)
                self._spawned.clear()
                await asyncio.sleep(_BUSY_SECONDS)
                with contextlib.suppress(Ended):
                    await asyncio.wait_for(self._send(":"), _SILENCE_SECONDS)

    async def end(self) -> bool:
        """End every process, and return whether they are known to be gone."""
        if self._orders is not None:
            os.close(self._orders)
            self._orders = None
        await asyncio.wait([self._listening], timeout=_DYING_SECONDS)
        return self._listening.done() or not self._greeting.done()

    async def _follow(self, command: Command) -> None:
        printed, have, told = b"", [0, 0], dict[str, Any]()
        while "ending" not in told and printed.count(b"\n") < 2:
            told, data = await command.pull(have, began=True)
            for source, offset, size in told["pieces"]:
                have[source - 1] = offset + size
                printed, data = (printed + data[:size])[:64] if source == 1 else printed, data[size:]
            words = [int(word) for word in printed.split(b"\n")[:-1] if word.isdigit()]
            self._pid = words[0] if words else 0
        with contextlib.suppress(Ended):
            await self._end_program(words[1] & 0xFF if len(words) > 1 else _KILLED)

    async def _end_program(self, code: int) -> None:
        events = "".join((await self.show(list(_MEMORY_EVENTS))).values()) if code == _KILLED else ""
        kills = [line for line in events.splitlines() if line.startswith("oom_kill ") and line != "oom_kill 0"]
        await self._send("kill -KILL -1")
        self._exited(code, out_of_memory=bool(kills))

    def _exited(self, code: int, *, out_of_memory: bool = False, first_died: bool = False) -> None:
        if self.exit is None:
            by_itself = self._orders is not None
            self.exit = {"code": code, "at": time.time(), "out_of_memory": out_of_memory, "by_itself": by_itself}
            self.exit["first_died"] = first_died and by_itself
            self._changed()

    async def _order(self, function: str, *arguments: str) -> tuple[int, list[bytes]]:
        return await self._send(PREFIX + shlex.join((function, *arguments)))

    async def _send(self, line: str) -> tuple[int, list[bytes]]:
        # One at a time, and short: the first process must never find half a line.
        async with self._sending:
            if self._orders is None or self._listening.done():
                raise Ended
            self._number += 1
            lines, status = list[bytes](), asyncio.get_running_loop().create_future()
            self._waiting[str(self._number).encode()] = lines, status
            await write_all(self._orders, f"{self._number} {line}\n".encode())
            return await asyncio.shield(status), lines

    async def _listen(self, replies: int) -> None:
        rest = b""
        while data := await read_some(replies):
            if not self._greeting.done():
                os.unlink(layout.ORDERS)
                os.unlink(layout.REPLIES)
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                head, _, text = line.partition(b" ")
                if head.endswith(b">"):
                    self._waiting[head[:-1]][0].append(text)
                else:
                    self._waiting.pop(head[:-1])[1].set_result(int(text))
        self._exited(_KILLED, first_died=True)
        for _, status in self._waiting.values():
            status.set_exception(Ended())
            status.exception()
