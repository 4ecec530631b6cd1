"""The calls on one shell or Python session. The blocking and asyncio APIs, and the CLI, share them."""

import base64
import contextlib
from collections.abc import Mapping
from typing import Any

from stockade import errors
from stockade.client import routes
from stockade.client.collecting import Collector
from stockade.client.command_requests import with_variables
from stockade.client.transport import Transport
from stockade.outcomes import Outcome
from stockade.results import Cell, CellError, Result


class SessionCalls:
    """`is_new` is false if a session of the name that was asked for was open already."""

    def __init__(self, transport: Transport, sandbox: str, session_id: str, *, is_new: bool) -> None:
        self._transport, self.sandbox, self.id, self.is_new = transport, sandbox, session_id, is_new

    @classmethod
    async def open(
        cls, transport: Transport, sandbox: str, kind: str, name: str | None, options: Mapping[str, Any]
    ) -> "SessionCalls":
        if others := options.keys() - {"env", "cwd", "user"}:
            raise errors.InvalidInput(f"A session takes env, cwd and user, not {min(others)}. Give that to `run`.")

        async def undo(row: Mapping[str, Any]) -> None:
            await cls(transport, sandbox, row["id"], is_new=row["new"]).leave()

        request = with_variables(options) | {"kind": kind, "name": name}
        row = await routes.open_session(sandbox, request).over(transport, undo=undo)
        return cls(transport, sandbox, row["id"], is_new=row["new"])

    async def run(self, text: str, options: Mapping[str, Any]) -> tuple[Result, Mapping[str, Any]]:
        """The result, and all that the supervisor has sent with it."""
        given = dict(options)
        collector = Collector.taken_from(given)
        exchange = routes.run_in_session(self.sandbox, self.id, with_variables(given) | {"text": text})
        return await collector.collect(exchange, self._transport), getattr(exchange, "result", {})

    async def close(self) -> None:
        with contextlib.suppress(errors.NotFound):
            await routes.close_session(self.sandbox, self.id).over(self._transport)

    async def leave(self) -> None:
        """One that somebody else has opened stays."""
        if self.is_new:
            await self.close()


def cell_from(result: Result, sent: Mapping[str, Any]) -> Cell:
    cell = Cell(result.outcome, result.exit_code)
    vars(cell).update(vars(result), text=sent.get("text"), images=list(map(base64.b64decode, sent.get("images", ()))))
    cell.error = CellError(**sent["error"]) if sent.get("error") else None
    if result.outcome is not Outcome.EXITED or not (result.ok or cell.error):
        reason = result.reason or result.warning or ""
        cell.error = CellError(result.outcome.value, reason, cell.error.traceback if cell.error else "")
    return cell
