"""`run`, `check` and `Sandbox` for asyncio. Cancelling a task cancels its command or transfer.

Listeners such as `on_stdout` run on the event loop, and may be async.
"""

import functools
from collections.abc import Coroutine, Generator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, cast

from stockade import running, sandbox
from stockade.client.threads import in_thread, on_loop
from stockade.files import READ_LIMIT, Copied, Entry
from stockade.options import (
    Argv,
    CommandOptions,
    Duration,
    ExecOptions,
    PathName,
    RunOptions,
    Size,
    SpecKeys,
    Variables,
)
from stockade.results import Result, Verdict
from stockade.sandbox import SandboxInfo

if TYPE_CHECKING:
    from stockade.spec.sandbox import SandboxSpec

__all__ = ["Sandbox", "check", "run"]
_Options = TypeVar("_Options", bound=CommandOptions)


async def run(argv: Argv, **options: Unpack[RunOptions]) -> Result:
    """See `stockade.run`."""
    relayed = _relayed(options)
    return await in_thread(lambda: running.run(argv, **relayed))


async def check(
    argv: Argv,
    *,
    context: Mapping[str, str] | None = None,
    env: Variables | None = None,
    stdin: bool = False,
    policy: Literal["standard", "unattended"] | None = None,
) -> Verdict:
    """See `stockade.check`."""
    return await in_thread(lambda: running.check(argv, context=context, env=env, stdin=stdin, policy=policy))


class Sandbox:
    """See `stockade.Sandbox`. Both `await Sandbox.create()` and `async with Sandbox.create()` work."""

    def __init__(self, blocking: sandbox.Sandbox) -> None:
        self._box = blocking
        self.name = blocking.name

    @staticmethod
    def create(
        spec: "SandboxSpec | Mapping[str, Any] | None" = None,
        *,
        name: str | None = None,
        wait: Duration = sandbox.CAPACITY_WAIT,
        base: PathName = ".",
        **keys: Unpack[SpecKeys],
    ) -> "_Opening":
        async def opened() -> Sandbox:
            create = functools.partial(sandbox.Sandbox.create, spec, name=name, wait=wait, base=base, **keys)
            return Sandbox(await in_thread(create, undo=sandbox.Sandbox.close))

        return _Opening(opened())

    @staticmethod
    def connect(name: str) -> "_Opening":
        async def opened() -> Sandbox:
            return Sandbox(await in_thread(lambda: sandbox.Sandbox.connect(name)))

        return _Opening(opened())

    async def exec(self, argv: Argv, **options: Unpack[ExecOptions]) -> Result:
        relayed = _relayed(options)
        return await in_thread(lambda: self._box.exec(argv, **relayed))

    async def read_file(self, path: PathName, *, max_bytes: Size = READ_LIMIT, user: str | int | None = None) -> bytes:
        return await in_thread(lambda: self._box.read_file(path, max_bytes=max_bytes, user=user))

    async def read_range(self, path: PathName, offset: int, length: int) -> bytes:
        return await in_thread(lambda: self._box.read_range(path, offset, length))

    async def write_file(
        self, path: PathName, data: bytes | str, *, mode: int | None = None, user: str | int | None = None
    ) -> None:
        await in_thread(lambda: self._box.write_file(path, data, mode=mode, user=user))

    async def list_files(self, path: PathName = ".") -> list[Entry]:
        return await in_thread(lambda: self._box.list_files(path))

    async def copy_in(self, source: PathName, destination: PathName = ".") -> Copied:
        return await in_thread(lambda: self._box.copy_in(source, destination))

    async def copy_out(self, source: PathName, destination: PathName = ".", *, max_bytes: Size | None = None) -> Copied:
        return await in_thread(lambda: self._box.copy_out(source, destination, max_bytes=max_bytes))

    async def info(self) -> SandboxInfo:
        return await in_thread(self._box.info)

    async def extend(self, by: Duration, *, reason: str | None = None) -> SandboxInfo:
        return await in_thread(lambda: self._box.extend(by, reason=reason))

    async def stop(self) -> SandboxInfo:
        return await in_thread(self._box.stop)

    async def start(self) -> SandboxInfo:
        return await in_thread(self._box.start)

    async def close(self) -> None:
        """Once begun, the removal goes on even if the task is cancelled."""
        await in_thread(self._box.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"aio.Sandbox({self.name!r})"


class _Opening(Coroutine[Any, Any, Sandbox]):
    """A coroutine, so that `create_task` takes it, which `async with` can also enter."""

    def __init__(self, opening: Coroutine[Any, Any, Sandbox]) -> None:
        self._opening = opening

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opening.throw(*error)

    def close(self) -> None:
        self._opening.close()

    def __await__(self) -> Generator[Any, None, Sandbox]:
        return self._opening.__await__()

    async def __aenter__(self) -> Sandbox:
        self._box = await self._opening
        return self._box

    async def __aexit__(self, *_: object) -> None:
        await self._box.close()


def _relayed(options: _Options) -> _Options:
    listeners = {key: on_loop(value) for key, value in options.items() if key.startswith("on_") and callable(value)}
    return cast(_Options, {**options, **listeners})
