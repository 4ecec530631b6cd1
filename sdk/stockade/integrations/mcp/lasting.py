"""The tools whose work lasts from call to call: background processes, and one Python session."""

import asyncio
import base64
import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp.types import CallToolResult, ImageContent
from pydantic import Field

from stockade import aio
from stockade.errors import Conflict, NotFound, StockadeError
from stockade.integrations.mcp.answers import answer, described, opened
from stockade.integrations.mcp.excerpt import Excerpt
from stockade.integrations.mcp.tools import Command, Folder, Seconds, Terms, argv_of
from stockade.results import Cell, Output

_Id = Annotated[str, Field(description="What start_process has returned.")]
_MOST_IMAGES = 8
_RESTARTED = "The last Python session had ended, so this ran in a new one, without its variables."


class LastingTools:
    """As with `Tools`, a method's docstring is the description that the model reads."""

    def __init__(self, sandbox: Callable[[], Awaitable[aio.Sandbox]], terms: Terms) -> None:
        self._opened, self._terms = functools.partial(opened, sandbox), terms
        self._python: aio.Python | None = None
        self._turn = asyncio.Lock()
        self._seen: dict[str, Output] = {}

    async def start_process(self, command: Command, cwd: Folder = ".") -> CallToolResult:
        """Start a server or another long job in the background, and return its id. It has no time limit."""
        terms = self._terms
        async with self._opened() as box:
            process = await box.spawn(
                argv_of(command), cwd=cwd or None, context=terms.context, wait_approval=terms.wait_approval
            )
        return answer({"id": process.id})

    async def read_process(
        self, id: _Id, wait: Annotated[float, Field(ge=0, description="Seconds to wait for its end first.")] = 0
    ) -> CallToolResult:
        """Return what a background process has printed since you last read it, and how it has ended, if it has."""
        async with self._opened() as box:
            process, told = await box.process(id), dict[str, Any](running=True)
            with contextlib.suppress(TimeoutError):
                result = await process.wait(min(wait, self._terms.timeout), keep_output=False)
                told = {"running": False, "outcome": result.outcome.value, "exit_code": result.exit_code}
                told |= {"reason": result.reason} if result.reason else {}
            output = await process.output(self._seen.get(id))
        self._seen[id] = output._replace(stdout_bytes=b"", stderr_bytes=b"")
        told |= {"stdout": self._short(output.stdout_bytes), "stderr": self._short(output.stderr_bytes)}
        return answer(told | ({"dropped_bytes": output.dropped} if output.dropped else {}))

    async def write_process(
        self, id: _Id, text: str, close: Annotated[bool, Field(description="End its input afterwards.")] = False
    ) -> str:
        """Send text to a background process's input. End a line with a line break."""
        async with self._opened() as box:
            try:
                await asyncio.wait_for((await box.process(id)).write(text, close=close), self._terms.timeout)
            except TimeoutError:
                raise Conflict("The process does not read its input, and has got only a part of it.") from None
        return f"Wrote {len(text.encode())} bytes."

    async def kill_process(self, id: _Id) -> str:
        """End a background process, and all that it has started."""
        async with self._opened() as box:
            await (await box.process(id)).kill()
        return f"The process {id} has ended."

    async def list_processes(self) -> CallToolResult:
        """List the background processes, and say which of them still run."""
        async with self._opened() as box:
            found = [
                {"id": each.id, "command": " ".join(each.argv)[:200], "running": await each.is_running()}
                for each in await box.processes()
            ]
        return answer({"processes": found})

    async def run_python(self, code: str, timeout: Seconds = None) -> CallToolResult:
        """Run Python, as in a notebook. Variables last from call to call. Returns the last value, and any plots."""
        stdout, stderr = Excerpt(self._terms.output_bytes), Excerpt(self._terms.output_bytes)
        async with self._turn, self._opened() as box:
            cell, notes = await self._cell(box, code, timeout, stdout, stderr)
        told = described(cell, stdout, stderr)
        if cell.text is not None:
            told["value"] = self._short(cell.text.encode())
        if cell.error and cell.error.traceback:
            told["error"] = self._short(cell.error.traceback.encode())
        if len(cell.images) > _MOST_IMAGES:
            notes.append(f"Only the first {_MOST_IMAGES} of {len(cell.images)} images are shown.")
        if notes:
            told["warning"] = " ".join([*notes, told.get("warning", "")]).strip()
        images = (base64.b64encode(image).decode() for image in cell.images[:_MOST_IMAGES])
        shown = [ImageContent(type="image", data=data, mime_type="image/png") for data in images]
        return answer(told, shown, failed=cell.error is not None)

    async def close(self) -> None:
        """End the Python session, which would otherwise stay in a sandbox that outlives the server."""
        with contextlib.suppress(StockadeError):
            if self._python:
                await self._python.close()

    async def _cell(
        self, box: aio.Sandbox, code: str, timeout: float | None, stdout: Excerpt, stderr: Excerpt
    ) -> tuple[Cell, list[str]]:
        terms = self._terms

        async def run(python: aio.Python) -> Cell:
            return await python.run(
                code,
                timeout=min(timeout or terms.timeout, terms.timeout),
                context=terms.context,
                wait_approval=terms.wait_approval,
                on_stdout=stdout.add,
                on_stderr=stderr.add,
                keep_output=False,
            )

        if had := self._python:
            # These come only from a session that had ended before the cell began.
            with contextlib.suppress(Conflict, NotFound):
                return await run(had), []
        self._python = await box.python()
        return await run(self._python), [_RESTARTED] if had else []

    def _short(self, data: bytes) -> str:
        excerpt = Excerpt(self._terms.output_bytes)
        excerpt.add(data)
        return excerpt.text()
