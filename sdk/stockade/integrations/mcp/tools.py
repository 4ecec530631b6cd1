"""The tools. Their arguments are all that a model can choose: none approves, mounts, allows a host or falls back."""

import codecs
import functools
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from stockade import aio
from stockade.integrations.mcp.answers import answer, described, opened
from stockade.integrations.mcp.excerpt import Excerpt
from stockade.outcomes import Outcome

Command = Annotated[str | list[str], Field(description="A line for `sh -c`, or a program and its arguments.")]
Folder = Annotated[str, Field(description="The folder to run in.")]
Seconds = Annotated[float | None, Field(gt=0, description="Seconds, up to the server's own limit.")]
_Path = Annotated[str, Field(description="A path in the sandbox. A relative one starts at the working folder.")]


@dataclass(frozen=True)
class Terms:
    """What the operator fixes about each call."""

    timeout: float
    output_bytes: int
    context: Mapping[str, str] = field(default_factory=dict)
    wait_approval: float | None = None


def argv_of(command: str | list[str]) -> list[str]:
    return ["sh", "-c", command] if isinstance(command, str) else command


class Tools:
    """What a model can do in one sandbox. A method's docstring is the description that the model reads.

    Each raises ToolError, in words for the model, if a file cannot be had, the sandbox is gone or Stockade fails.
    """

    def __init__(self, sandbox: Callable[[], Awaitable[aio.Sandbox]], terms: Terms) -> None:
        self._opened, self._terms = functools.partial(opened, sandbox), terms

    async def run_command(
        self,
        command: Command,
        cwd: Folder = ".",
        stdin: Annotated[str, Field(description="Text for the command's input.")] = "",
        timeout: Seconds = None,
    ) -> CallToolResult:
        """Run a command in the sandbox. Files last from call to call; variables and `cd` do not."""
        terms = self._terms
        stdout, stderr = Excerpt(terms.output_bytes), Excerpt(terms.output_bytes)
        async with self._opened() as box:
            result = await box.exec(
                argv_of(command),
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
        return answer(described(result, stdout, stderr), failed=result.outcome is not Outcome.EXITED)

    async def read_file(
        self, path: _Path, offset: Annotated[int, Field(ge=0, description="The byte to start at.")] = 0
    ) -> str:
        """Read a text file of the sandbox. A long one comes in parts, each of which says where the next starts."""
        limit = self._terms.output_bytes
        async with self._opened() as box:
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
        async with self._opened() as box:
            await box.write_file(path, content)
        return f"Wrote {len(content.encode())} bytes to {path}."

    async def list_files(self, path: _Path = ".") -> str:
        """List a folder of the sandbox: the kind, size in bytes and name of each entry."""
        async with self._opened() as box:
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
