"""The sandbox provider `stockade` for Inspect AI: each sample gets a sandbox of its own."""

import asyncio
import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from stockade import aio, connection, errors
from stockade.home import Home
from stockade.outcomes import Outcome, State
from stockade.resolve import load_spec
from stockade.results import Result
from stockade.sandbox import OWNER, Sandbox
from stockade.spec import SandboxSpec

TASK_LABEL = "inspect.task"
_AGENT = (None, "agent", "1000")
_CAPACITY_WAIT = "10m"
_CANNOT_EXECUTE = 126
_CANNOT_ENTER = "Cannot enter "


@sandboxenv(name="stockade")
class StockadeEnvironment(SandboxEnvironment):
    _open: ClassVar[dict[aio.Sandbox, SandboxEnvironmentConfigType | None]] = {}
    """With its configuration, which is how Inspect says whose leftovers to clean up."""

    def __init__(self, box: aio.Sandbox) -> None:
        super().__init__()
        self.box = box

    @classmethod
    def config_files(cls) -> list[str]:
        return ["stockade.yaml"]

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """A mistake in the spec ends the task once, instead of failing each sample."""
        _spec(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        spec, base = _spec(config)
        labels = {**spec.labels, TASK_LABEL: task_name}
        box = await aio.Sandbox.create(spec, labels=labels, base=base, wait=_CAPACITY_WAIT)
        cls._open[box] = config
        return {"default": cls(box)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            box = environment.as_type(cls).box
            await box.close()
            cls._open.pop(box, None)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        left = [box for box, its_config in cls._open.items() if its_config == config]
        for box in left:
            del cls._open[box]
        if cleanup:
            await asyncio.gather(*(box.close() for box in left))
        elif left:
            print(f"Kept until their TTL: {', '.join(box.name for box in left)}")
            print("Enter one with `stockade exec NAME -it -- bash`. `inspect sandbox cleanup stockade` removes them.")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        for row in await asyncio.to_thread(connection.call, "GET", "/v1/sandboxes"):
            if row["owner"] == OWNER and TASK_LABEL in row["labels"] and id in (None, row["name"]):
                await aio.Sandbox(Sandbox(row["name"], Home(), owned=True)).close()
                print(f"Removed {row['name']}.")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await self.box.exec(cmd, stdin=input, cwd=cwd, env=env, timeout=timeout or None, max_output=limit)
        except errors.InvalidInput as error:
            # A model can write a command that is too long or holds a NUL. That must not end its sample.
            return ExecResult(False, _CANNOT_EXECUTE, "", str(error))
        _raise_if_not_the_commands(result, cmd)
        stderr = "\n".join(filter(None, (result.stderr, result.reason)))
        return ExecResult(result.ok, result.exit_code, result.stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _check_user(user)
        with _in_inspects_terms():
            await self.box.write_file(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _check_user(user)
        with _in_inspects_terms():
            data = await self.box.read_file(file, max_bytes=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        _check_user(user)
        try:
            info = await self.box.info()
        except errors.StockadeError as error:
            raise ConnectionError(str(error)) from error
        if info.state is not State.RUNNING:
            raise ConnectionError(f"The sandbox {info.name} is {info.state}.")
        command = f"stockade exec {info.name} -it -- bash"
        return SandboxConnection(type="stockade", command=command, container=info.container)


def _spec(config: SandboxEnvironmentConfigType | None) -> tuple[SandboxSpec, Path]:
    if isinstance(config, str):
        return load_spec(config), Path(config).parent
    if config is None:
        return SandboxSpec(), Path()
    raise errors.InvalidInput(f"The stockade sandbox takes the path of a spec file, not {type(config).__name__}.")


def _check_user(user: str | None) -> None:
    if user not in _AGENT:
        raise SandboxUserUnsupportedError(f"A Stockade sandbox has only the user agent (1000), not {user}.")


def _raise_if_not_the_commands(result: Result, cmd: list[str]) -> None:
    output = result.stdout + result.stderr
    if result.timed_out:
        raise SandboxTimeoutError(str(result.reason), output, reason="command")
    if result.outcome is Outcome.ERROR and not str(result.reason).startswith(_CANNOT_ENTER):
        raise SandboxUnavailableError(result.reason)
    if result.truncated:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, output)
    # The shell that starts the command says this. A script's own 126 names another program, and stays a result.
    if result.exit_code == _CANNOT_EXECUTE and result.stderr.endswith(f" {cmd[0]}: Permission denied\n"):
        raise PermissionError(errno.EACCES, "Permission denied", cmd[0])


@contextlib.contextmanager
def _in_inspects_terms() -> Iterator[None]:
    """Inspect shows some kinds of error to the model, and ends the sample on any other."""
    try:
        yield
    except (errors.Unavailable, errors.NotFound, errors.Conflict) as error:
        raise SandboxUnavailableError(str(error)) from error
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
        if error.errno == errno.EROFS:
            raise PermissionError(error.errno, error.strerror, error.filename) from error
        raise
