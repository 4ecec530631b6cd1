"""Connects a command to this process's stdin, stdout, stderr, signals and exit code."""

import contextlib
import functools
import json
import os
import select
import signal
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from stockade.client import routes
from stockade.client.collecting import Collector, collect, failed, result_from
from stockade.client.exchange import Exchange
from stockade.client.routes import Body, Stdin
from stockade.client.transport import Transport, finish
from stockade.client.wire import Frame
from stockade.errors import InvalidInput, StockadeError
from stockade.outcomes import EXIT_FAILURE, Outcome
from stockade.results import Result
from stockade_cli.views.text import plain

Route: TypeAlias = "Callable[[Body, Stdin, list[str]], Exchange[Any]]"
STREAMS = {Frame.STDOUT: 1, Frame.STDERR: 2}
EXIT_BROKEN_PIPE = 141
"""As after SIGPIPE."""
_CHUNK = 1 << 16


def relay(
    route: Route,
    request: dict[str, Any],
    *,
    as_json: bool,
    finished: Callable[[Result], Result] = lambda result: result,
) -> int:
    """Run the command, and return the code to exit with. `finished` may add to the result before that is shown."""
    try:
        with _exit_on("SIGTERM", "SIGHUP"):
            speaker = _Speaker()
            result = finished(_follow(route, request, speaker, as_json))
            if as_json:
                write_all(1, json.dumps(result.to_json()).encode() + b"\n")
            speaker.conclude(result)
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    # An outcome that is not known here is no success, whatever its code.
    return result.exit_code or (0 if result.ok else EXIT_FAILURE)


def detached(name: str, request: dict[str, Any], *, as_json: bool) -> int:
    """Start a background process and print its id. One that is not let run is reported as any command is."""
    speaker = _Speaker()
    answer = finish(Collector(on_notice=speaker.say).drain(routes.spawn(name, request), Transport()))
    if "id" not in answer and answer["result"]:
        result = result_from(answer["result"])
        write_all(1, json.dumps(result.to_json()).encode() + b"\n" if as_json else b"")
        speaker.conclude(result)
        return result.exit_code
    write_all(1, f"{json.dumps(answer) if as_json else answer['id']}\n".encode())
    return 0


def write_all(descriptor: int, data: bytes) -> None:
    """Unbuffered, also to a pipe that the caller has made non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InvalidInput(f"Cannot write the output: {error.strerror}. Send it somewhere else.") from error


class _Speaker:
    """Stockade's own words on stderr: each once, and on a line of its own."""

    def __init__(self) -> None:
        self._said: list[str] = []
        self._mid_line = False
        self.before_stdout: Callable[[], None] = lambda: None

    def stdout(self, data: bytes) -> None:
        self.before_stdout()
        write_all(1, data)

    def stderr(self, data: bytes) -> None:
        write_all(2, data)
        self._mid_line = not data.endswith(b"\n")

    def say(self, text: str) -> None:
        self._said.append(text)
        # A terminal may be raw, where a line feed alone does not return to the margin.
        end = "\r\n" if os.isatty(2) else "\n"
        line = f"stockade: {plain(text, lines=True)}\n".replace("\n", end)
        self.stderr(f"{end if self._mid_line else ''}{line}".encode())

    def conclude(self, result: Result) -> None:
        warning = result.warning or ""
        for text in self._said:
            warning = warning.replace(text, "")
        if warning.strip():
            self.say(f"warning: {warning.strip()}")
        if result.truncated:
            self.say(
                "The output was truncated. Raise --max-output, or send it to a file or pipe without that and --json. "
                "ceilings.max_output in config.yaml bounds both."
            )
        if result.outcome not in tuple(Outcome):
            self.say(f"The outcome is {result.outcome}, which only a newer Stockade knows.")
        if result.reason:
            self.say(result.reason)


def _follow(route: Route, request: dict[str, Any], speaker: _Speaker, as_json: bool) -> Result:
    stdin = stdin_pieces() if request.get("stdin") else None
    # JSON is built in memory, so it keeps the default cap.
    whole = [source.name.lower() for source, number in STREAMS.items() if not (as_json or os.isatty(number))]
    with contextlib.ExitStack() as stack:
        if request.get("tty"):
            from stockade_cli.tty import terminal

            exchange = route(request | {"size": terminal.size()}, stdin, whole)
            stack.enter_context(terminal.following_resizes(exchange.resize))
            go_raw = functools.cache(lambda: stack.enter_context(terminal.raw_input()))
            if stdin and request.get("wait_approval"):
                # Until the command runs, Ctrl-C must still end the wait.
                speaker.before_stdout = go_raw
            elif stdin:
                go_raw()
        else:
            exchange = route(request, stdin, whole)
        if not as_json:
            output = {"on_stdout": speaker.stdout, "on_stderr": speaker.stderr}
            return finish(collect(exchange, Transport(), on_notice=speaker.say, keep_output=False, **output))
        try:
            return finish(collect(exchange, Transport(), on_notice=speaker.say))
        except StockadeError as error:
            # A program that asked for JSON gets JSON, also for its own mistake.
            return failed(error)


def stdin_pieces() -> Iterator[bytes]:
    while True:
        try:
            if not (data := os.read(0, _CHUNK)):
                return
            yield data
        except BlockingIOError:
            select.select([0], [], [])
        except OSError as error:
            raise InvalidInput(f"Cannot read stdin: {error.strerror}. Give it a file or a pipe, or drop -i.") from error


@contextlib.contextmanager
def _exit_on(*names: str) -> Iterator[None]:
    """As an exception, which cancels the command and restores the terminal on its way out. `nohup` is respected."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    caught = [each for each in signal.Signals if each.name in names and signal.getsignal(each) is signal.SIG_DFL]
    for number in caught:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
