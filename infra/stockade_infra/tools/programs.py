"""Runs the programs that an installation needs."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class ProgramFailed(Exception):
    """A program or a download did not work. The message is one line."""


def run(argv: Sequence[str | Path], env: Mapping[str, str], timeout: float) -> str:
    name = Path(argv[0]).name
    try:
        done = subprocess.run(
            argv,
            env={**os.environ, "PULUMI_SKIP_UPDATE_CHECK": "true", **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as error:
        raise ProgramFailed(f"{name} took more than {timeout:.0f} s") from error
    except OSError as error:
        raise ProgramFailed(f"{name} does not start: {error.strerror}") from error
    if done.returncode:
        last_lines = (done.stderr.strip() or done.stdout.strip()).splitlines()[-3:]
        raise ProgramFailed(f"{name} failed: {' '.join(line.strip() for line in last_lines)}")
    return done.stdout


def cli_version(cli: Path) -> str:
    return run([cli, "version"], {}, timeout=60).strip().removeprefix("v")
