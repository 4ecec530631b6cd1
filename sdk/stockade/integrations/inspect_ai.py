"""The sandbox provider `stockade` for Inspect AI: each sample gets a sandbox of its own."""

import asyncio
import contextlib
import errno
import logging
import os
import re
import shlex
from collections.abc import AsyncIterator
from typing import Any, ClassVar, Literal, overload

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

from stockade import aio, errors
from stockade.client import routes, sandboxes
from stockade.client.asyncio_transport import AsyncioTransport
from stockade.integrations.compose.project import ROOT_REMEDY
from stockade.integrations.inspect_config import DOCKER_FILES, SPEC_FILE, describe
from stockade.integrations.inspect_launch import Launcher, task_folder
from stockade.outcomes import Outcome, State
from stockade.results import Result
from stockade.spec.sandbox import SandboxSpec

log = logging.getLogger("stockade")
TASK_LABEL = "inspect.task"
_CANNOT_EXECUTE = 126
_CANNOT_ENTER = "Cannot enter "
_NO_USER = "There is no user"
_WANTS_ROOT = re.compile(r"Read-only file system|are you root|must be (run as )?root|superuser privilege|^sudo: ", re.M)


@sandboxenv(name="stockade")
class StockadeEnvironment(SandboxEnvironment):
    """One sample's sandbox, in the terms of Inspect's `SandboxEnvironment`. `box` is the sandbox itself."""

    _open: ClassVar[dict[aio.Sandbox, SandboxEnvironmentConfigType | None]] = {}
    """With its configuration, which is how Inspect says whose leftovers to clean up."""
    _launcher: ClassVar[Launcher] = Launcher()

    def __init__(self, box: aio.Sandbox) -> None:
        super().__init__()
        self.box = box

    @classmethod
    def config_files(cls) -> list[str]:
        """Return the names of the files that Inspect looks for beside a task."""
        return [SPEC_FILE, *DOCKER_FILES]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> SandboxSpec:
        """Return the spec that a log holds. Raises InvalidInput if it is none."""
        # A log spells out every default, and those must not come to override a Compose file.
        return SandboxSpec.parse(SandboxSpec.parse(config).model_dump(exclude_defaults=True))

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Read the task's files, and build its image.

        Raises InvalidInput for a mistake in a file or a failed build, which ends the task once and not each sample.
        """
        cls._launcher.begin()
        try:
            if source := describe(config, None, None).source:
                await cls._launcher.build(source)
        except BaseException:
            cls._launcher.end()
            raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        """Start a sample's sandbox, wait until it is healthy, and return it by the name of its service.

        Raises what `Sandbox.create` does, and Unavailable if the healthcheck fails.
        """
        described = describe(config, task_folder(), metadata)
        box = await cls._launcher.launch(described, {TASK_LABEL: task_name})
        cls._open[box] = config
        return {described.project.service_name if described.project else "default": cls(box)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        """Remove a sample's sandbox, with its data."""
        for environment in environments.values():
            box = environment.as_type(cls).box
            await box.close()
            cls._open.pop(box, None)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        """Remove the sandboxes that the task's samples have left. Without `cleanup`, print their names instead."""
        cls._launcher.end()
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
        """Remove the sandboxes that evaluations have left, with their data: all of them, or the one named `id`."""
        transport = AsyncioTransport()
        for row in await routes.list_sandboxes().over(transport):
            if row["owner"] == sandboxes.OWNER and TASK_LABEL in row["labels"] and id in (None, row["name"]):
                await sandboxes.remove(transport, row["name"])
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
        """Run a command, and return its result. One that the policy refuses fails with 126, and says why in stderr.

        Raises SandboxTimeoutError, OutputLimitExceededError, PermissionError for a program that may not be run,
        SandboxUserUnsupportedError for a user that the sandbox lacks, and SandboxUnavailableError if it is gone.
        """
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await self.box.exec(
                cmd, stdin=input, cwd=cwd, env=env, user=user or None, timeout=timeout or None, max_output=limit
            )
        except errors.Refused as error:
            raise _about_user(error, user) or error from None
        except errors.InvalidInput as error:
            # A model can write a command that is too long or holds a NUL. That must not end its sample.
            return ExecResult(False, _CANNOT_EXECUTE, "", str(error))
        _raise_if_not_the_commands(result, cmd)
        if result.exit_code and result.profile == "strict" and _WANTS_ROOT.search(result.stderr):
            log.warning(f"A command failed that seems to need root, or a writable image. {ROOT_REMEDY}")
        stderr = "\n".join(filter(None, (result.stderr, result.reason)))
        return ExecResult(result.ok, result.exit_code, result.stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        """Make or replace a file, and make its parent folders.

        Raises the usual kinds of OSError, SandboxUserUnsupportedError and SandboxUnavailableError.
        """
        async with self._in_inspects_terms(user):
            await self.box.write_file(file, contents, user=user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        """Return a file's content, as text unless `text` is false.

        Raises the usual kinds of OSError, UnicodeDecodeError, OutputLimitExceededError above Inspect's limit,
        SandboxUserUnsupportedError and SandboxUnavailableError.
        """
        async with self._in_inspects_terms(user):
            data = await self.box.read_file(file, max_bytes=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE, user=user)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        """Return the command that opens a shell in the sandbox. Raises ConnectionError unless the sandbox runs."""
        try:
            info = await self.box.info()
        except errors.StockadeError as error:
            raise ConnectionError(str(error)) from error
        if info.state is not State.RUNNING:
            raise ConnectionError(f"The sandbox {info.name} is {info.state}.")
        if user:
            # Raises for a user that the sandbox does not have.
            await self.exec(["true"], user=user)
        command = shlex.join(["stockade", "exec", info.name, *(["--user", user] if user else []), "-it", "--", "bash"])
        return SandboxConnection(type="stockade", command=command, container=info.container)

    @contextlib.asynccontextmanager
    async def _in_inspects_terms(self, user: str | None) -> AsyncIterator[None]:
        """Inspect shows some kinds of error to the model, and ends the sample on any other."""
        if user == "":
            raise SandboxUserUnsupportedError("The user's name is empty.")
        try:
            yield
        except errors.Refused as error:
            raise _about_user(error, user) or error from None
        except (errors.Unavailable, errors.NotFound, errors.Conflict) as error:
            kind = SandboxUserUnsupportedError if str(error).startswith(_NO_USER) else SandboxUnavailableError
            raise kind(str(error)) from error
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
            if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
                raise
            row = await routes.get_sandbox(self.box.name).over(AsyncioTransport())
            remedy = f" under the strict profile. {ROOT_REMEDY}" if row.get("profile", "strict") == "strict" else ""
            reason = os.strerror(errno.EROFS) if error.errno == errno.EROFS else error.strerror
            raise PermissionError(error.errno, f"{reason}{remedy}".rstrip("."), error.filename) from error


def _about_user(error: errors.Refused, user: str | None) -> SandboxUserUnsupportedError | None:
    is_about_user = user and "`profile: root`" in str(error)
    return (
        SandboxUserUnsupportedError(f"The strict profile has no user {user}. {ROOT_REMEDY}") if is_about_user else None
    )


def _raise_if_not_the_commands(result: Result, cmd: list[str]) -> None:
    output = result.stdout + result.stderr
    if result.timed_out:
        raise SandboxTimeoutError(str(result.reason), output, reason="command")
    if result.outcome is Outcome.ERROR and str(result.reason).startswith(_NO_USER):
        raise SandboxUserUnsupportedError(result.reason)
    if result.outcome is Outcome.ERROR and not str(result.reason).startswith(_CANNOT_ENTER):
        raise SandboxUnavailableError(result.reason)
    if result.truncated:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, output)
    # The shell that starts the command says this. A script's own 126 names another program, and stays a result.
    if result.exit_code == _CANNOT_EXECUTE and result.stderr.endswith(f" {cmd[0]}: Permission denied\n"):
        raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
