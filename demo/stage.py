"""A throwaway home in which commands are shown, run and checked, and which is cleared whatever happens."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import urllib.request
from pathlib import Path
from typing import Any, Self

import click


class Unexpected(Exception):
    """An outcome differs from what the demo was to show."""


class Stage:
    def __init__(self) -> None:
        self.cleanup = contextlib.ExitStack()
        self.confirmed = 0
        self._step = 0
        root = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stockade-demo-")))
        self.folder, self.home = root / "work", root / "home"
        self.folder.mkdir()
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")}
        self._env |= {"STOCKADE_HOME": str(self.home), "STOCKADE_METRICS": "127.0.0.1:0"}

    def __enter__(self) -> Self:
        self.cleanup.callback(self.run, "stockade", "supervisor", "stop", shown=False)
        return self

    def __exit__(self, *_: object) -> None:
        # A second Ctrl-C would leave containers behind.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self.cleanup.close()

    def heading(self, text: str) -> None:
        self._step += 1
        click.secho(f"\n{self._step}. {text}", bold=True)

    def say(self, text: str) -> None:
        click.echo(textwrap.indent(text.rstrip("\n"), "   "))

    def expect(self, holds: object, outcome: str) -> None:
        if not holds:
            raise Unexpected(f"it expected that {outcome}.")
        self.confirmed += 1
        click.secho(f"   ok: {outcome}", fg="green")

    def run(self, *argv: str, shown: bool = True) -> subprocess.CompletedProcess[str]:
        """Its `stdout` holds both streams."""
        if shown:
            click.secho(f"$ {shlex.join(argv)}", fg="cyan")
        program = [sys.executable, "-m", "stockade_cli"] if argv[0] == "stockade" else [argv[0]]
        output = ""
        with subprocess.Popen(
            [*program, *argv[1:]],
            cwd=self.folder,
            env=self._env | {"COLUMNS": "77"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                for line in process.stdout or ():
                    output += line
                    if shown:
                        self.say(line)
            except KeyboardInterrupt:
                _let_finish(process)
                raise
        return subprocess.CompletedProcess(argv, process.returncode, output)

    def ask(self, *argv: str) -> Any:
        """A command's JSON, without showing it."""
        done = self.run("stockade", *argv, "--json", shown=False)
        if done.returncode:
            raise Unexpected(f"`stockade {shlex.join(argv)}` said: {done.stdout.strip()}")
        return json.loads(done.stdout)

    def metrics(self, *names: str) -> dict[str, float]:
        """Show and return those series of these metrics that are not zero."""
        url = self.ask("supervisor", "status")["metrics_url"]
        click.secho(f"GET {url}", fg="cyan")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
            lines = [line for line in reply.read().decode().splitlines() if line.startswith(names)]
        found = {series: float(value) for series, _, value in (line.rpartition(" ") for line in lines) if float(value)}
        self.say("\n".join(f"{series} {value:g}" for series, value in found.items()))
        return found


def _let_finish(process: subprocess.Popen[str]) -> None:
    """Pass on one Ctrl-C and wait. Pulumi takes a second one as an order to die with its lock held."""
    signal.signal(signal.SIGINT, lambda *_: None)
    click.echo("\nCleaning up.", err=True)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)
    process.communicate()
