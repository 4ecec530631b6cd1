"""The Automation API's command and stack, with fewer starts of the CLI and an orderly end on Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from pulumi import automation
from semver import VersionInfo

from stockade_infra.tools import Tools


class Command(automation.PulumiCommand):
    """The version is known from the installation, and asking for it takes a start of the CLI."""

    def __init__(self, tools: Tools) -> None:
        self.command = str(tools.cli)
        self.version = VersionInfo.parse(tools.version, optional_minor_and_patch=True)

    def run(self, *args: Any, **options: Any) -> Any:
        with _interrupting_pulumi(Path(self.command)):
            return super().run(*args, **options)


@contextlib.contextmanager
def _interrupting_pulumi(cli: Path) -> Iterator[None]:
    """Pass Ctrl-C on, and raise it only once Pulumi has ended and given up its lock."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts = []

    def pass_on(number: int, _frame: object) -> None:
        interrupts.append(number)
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name() == cli.name:
                    child.send_signal(number)

    before = signal.signal(signal.SIGINT, pass_on)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if interrupts:
            raise KeyboardInterrupt


class Stack(automation.Stack):
    """Leaves out four runs of the CLI for each update, whose answers nobody here reads."""

    def __init__(self, name: str, workspace: automation.LocalWorkspace) -> None:
        self.name, self.workspace = name, workspace

    def outputs(self) -> Any:
        return {}

    def info(self, show_secrets: bool | None = None) -> Any:
        return "not asked for"
