"""A Python caller's handles on shell and Python sessions, in both forms."""

from typing import Self, Unpack

from stockade.client.sessions import SessionCalls, cell_from
from stockade.client.transport import finish
from stockade.options import StepOptions
from stockade.results import Cell, Result


class _Handle:
    def __init__(self, calls: SessionCalls) -> None:
        self._calls, self.id = calls, calls.id

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r} in {self._calls.sandbox!r})"


class _Session(_Handle):
    def close(self) -> None:
        """End the session, and any command that runs in it. It may be called again."""
        finish(self._calls.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._calls.leave())


class _AsyncSession(_Handle):
    async def close(self) -> None:
        """End the session, and any command that runs in it. It may be called again."""
        await self._calls.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._calls.leave()


class Shell(_Session):
    """A shell that keeps its folder, variables and functions. A `with` block closes the session that it has opened."""

    def run(self, command: str, **options: Unpack[StepOptions]) -> Result:
        """Run shell text with no input, and return how it ended. A timeout ends the command, and keeps the session.

        Raises Conflict if the session has ended, as after `exit`, and NotFound if it was closed or is gone.
        """
        return finish(self._calls.run(command, options))[0]


class Python(_Session):
    """An interpreter that keeps its variables. A `with` block closes the session that it has opened."""

    def run(self, code: str, **options: Unpack[StepOptions]) -> Cell:
        """Run a cell, and return its last value, output, error and plots. A timeout interrupts it, and keeps the state.

        Raises Conflict if the session has ended, as for lack of memory, and NotFound if it was closed or is gone.
        """
        return cell_from(*finish(self._calls.run(code, options)))


class AsyncShell(_AsyncSession):
    """A shell that keeps its folder, variables and functions. `async with` closes the session that it has opened."""

    async def run(self, command: str, **options: Unpack[StepOptions]) -> Result:
        """Run shell text with no input, and return how it ended. A timeout or a cancellation keeps the session.

        Raises Conflict if the session has ended, as after `exit`, and NotFound if it was closed or is gone.
        """
        return (await self._calls.run(command, options))[0]


class AsyncPython(_AsyncSession):
    """An interpreter that keeps its variables. `async with` closes the session that it has opened."""

    async def run(self, code: str, **options: Unpack[StepOptions]) -> Cell:
        """Run a cell, and return its last value, output, error and plots. A timeout or a cancellation keeps the state.

        Raises Conflict if the session has ended, as for lack of memory, and NotFound if it was closed or is gone.
        """
        return cell_from(*await self._calls.run(code, options))
