"""The tools. Their arguments are all that a model can choose: none approves, mounts, allows a host or falls back."""

import codecs
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import Field

from stockade import aio
from stockade.errors import NotFound, StockadeError
from stockade.integrations.mcp.excerpt import Excerpt
from stockade.outcomes import Outcome
from stockade.results import Result

_Path = Annotated[str, Field(description="A path in the sandbox. A relative one starts at the working folder.")]
_GONE = "The sandbox and its files are gone, usually because its time is up. Ask the user to restart this server."
_NO_APPROVAL = "You cannot approve it. Tell the user, or take another way."


@dataclass(frozen=True)
class Terms:
    """What the operator fixes about each call."""

    timeout: float
    output_bytes: int
    context: Mapping[str, str] = field(default_factory=dict)
    wait_approval: float | None = None


class Tools:
    """What a model can do in one sandbox. A method's docstring is the description that the model reads.

    Each raises ToolError, in words for the model, if a file cannot be had, the sandbox is gone or Stockade fails.
    """

    def __init__(self, sandbox: Callable[[], Awaitable[aio.Sandbox]], terms: Terms) -> None:
        self._sandbox, self._terms = sandbox, terms

    async def run_command(
        self,
        command: Annotated[str | list[str], Field(description="A line for `sh -c`, or a program and its arguments.")],
        cwd: Annotated[str, Field(description="The folder to run in.")] = ".",
        stdin: Annotated[str, Field(description="Text for the command's input.")] = "",
        timeout: Annotated[float | None, Field(gt=0, description="Seconds, up to the server's own limit.")] = None,
    ) -> CallToolResult:
        """Run a command in the sandbox. Files last from call to call; variables and `cd` do not."""
        terms = self._terms
        stdout, stderr = Excerpt(terms.output_bytes), Excerpt(terms.output_bytes)
        async with self._box() as box:
            result = await box.exec(
                ["sh", "-c", command] if isinstance(command, str) else command,
                cwd=cwd or None,
                stdin=stdin,
                timeout=min(timeout or terms.timeout, terms.timeout),
                context=terms.context,
                wait_approval=terms.wait_approval,
                on_stdout=stdout.add,
                on_stderr=stderr.add,
                keep_output=False,
            )
            if result.outcome is Outcome.ERROR:
                await box.info()
        told = {
            "outcome": result.outcome.value,
            "exit_code": result.exit_code,
            "stdout": stdout.text(),
            "stderr": stderr.text(),
            "truncated": bool(result.truncated or stdout.omitted or stderr.omitted),
        }
        told |= {key: text for key, text in (("reason", _reason(result)), ("warning", _warning(result))) if text}
        return CallToolResult(
            content=[TextContent(type="text", text=json.dumps(told, ensure_ascii=False))],
            structured_content=told,
            is_error=result.outcome is not Outcome.EXITED,
        )

    async def read_file(
        self, path: _Path, offset: Annotated[int, Field(ge=0, description="The byte to start at.")] = 0
    ) -> str:
        """Read a text file of the sandbox. A long one comes in parts, each of which says where the next starts."""
        limit = self._terms.output_bytes
        async with self._box() as box:
            data = await box.read_range(path, offset, limit + 1)
        if b"\0" in data:
            raise ToolError(f"{path} is not text. Look at it with run_command, using a program such as `od`.")
        if len(data) <= limit:
            return data.decode(errors="replace")
        # A character that straddles the cut goes whole to the next part.
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(data[:limit])
        return (
            f"{text}\n[truncated: the file goes on. Read on with offset={offset + limit - len(decoder.getstate()[0])}.]"
        )

    async def write_file(self, path: _Path, content: str) -> str:
        """Make or replace a text file in the sandbox. Missing folders are made."""
        async with self._box() as box:
            await box.write_file(path, content)
        return f"Wrote {len(content.encode())} bytes to {path}."

    async def list_files(self, path: _Path = ".") -> str:
        """List a folder of the sandbox: the kind, size in bytes and name of each entry."""
        async with self._box() as box:
            entries = await box.list_files(path)
        lines: list[str] = []
        room = self._terms.output_bytes
        for entry in entries:
            line = f"{entry.kind} {entry.size} {entry.name if entry.name.isprintable() else json.dumps(entry.name)}"
            if (room := room - len(line.encode()) - 1) < 0:
                lines.append(f"[truncated: {len(entries) - len(lines)} more entries. Narrow them down with `find`.]")
                break
            lines.append(line)
        return "\n".join(lines) or "The folder is empty."

    @contextlib.asynccontextmanager
    async def _box(self) -> AsyncIterator[aio.Sandbox]:
        """Only a ToolError's words reach the model."""
        try:
            box = await self._sandbox()
            try:
                yield box
            except NotFound:
                raise ToolError(_GONE) from None
        except (StockadeError, OSError) as error:
            raise ToolError(str(error)) from error


def _reason(result: Result) -> str | None:
    if result.outcome is Outcome.APPROVAL_REQUIRED:
        # The supervisor goes on to say how to use a token, which these tools do not take.
        return f"{str(result.reason).partition(' A person can run')[0]} {_NO_APPROVAL}"
    return result.reason


def _warning(result: Result) -> str | None:
    cap = "The output passed the sandbox's cap, so the end shown is not its true end." if result.truncated else None
    return " ".join(filter(None, (result.warning, cap)))
