"""Follows code that is stored and runs later: functions, aliases and traps."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..marks import NAME, UNKNOWN, WORDS, derived_from, show
from ..shell.scope import Value
from ..shell.syntax import Function
from .streams import Origin, Stream

if TYPE_CHECKING:
    from .walker import Walker


class _Call(NamedTuple):
    function: Function
    forks: int
    guards: int
    exits: int


def marker(name: str) -> str:
    """The variable that tells whether a function is sure to be defined."""
    return f"{name}()"


class Functions:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._bodies: dict[str, list[Function]] = {}
        self._aliases: dict[str, set[str]] = {}
        self._calls: list[_Call] = []
        self._expanding: set[str] = set()
        self.uncalled: dict[Function, None] = {}
        self.traps: dict[str, None] = {}
        self.count = 0  # grows with each new definition
        self.exits = 0  # how often return or exit was met

    def define(self, function: Function) -> None:
        bodies = self._bodies.setdefault(function.name, [])
        self._walker.budget.spend(len(bodies))
        self._walker.scope.set(marker(function.name), [NAME])
        # Text that is evaluated in a loop is parsed anew in each round.
        if not any(known.body is function.body or known.body == function.body for known in bodies):
            bodies.append(function)
            self.uncalled[function] = None
            self.count += 1

    def alias(self, name: str, text: str) -> None:
        texts = self._aliases.setdefault(name, set())
        self.count += text not in texts
        texts.add(text)

    def trap(self, code: str) -> None:
        self.traps[code] = None
        self._run_trap(code)

    def follow(self, argv: list[str]) -> str | None:
        """Follow whatever the name may stand for. Returns the output if it is surely a function."""
        name, scope = argv[0], self._walker.scope
        if name in self._aliases and name not in self._expanding:
            self._expanding.add(name)
            for text in sorted(self._aliases[name]):
                with scope.maybe():
                    self._walker.source(f"{text} {shlex.join(argv[1:])}", f"the alias {show(name)}")
            self._expanding.remove(name)
        if name not in self._bodies:
            return None
        is_sure = scope.get(marker(name)) == (NAME,)
        texts = [self._call(function, [tuple(argv[1:])]) for function in list(self._bodies[name])]
        return derived_from(*texts) if is_sure else None

    def finish(self) -> None:
        """At a shell's end: its traps, and functions that unseen code may call with any arguments."""
        for code in list(self.traps):
            self._run_trap(code)
        while self.uncalled:
            function, doubts = next(iter(self.uncalled)), self._walker.findings.doubts
            before = len(doubts)
            self._call(function, [(WORDS,)])
            # What unseen code makes a function run is no worse than that code. The shell itself calls this one.
            if not function.name.startswith("command_not_found_handle"):
                del doubts[before:]

    def _run_trap(self, code: str) -> None:
        scope = self._walker.scope
        with scope.maybe() as changes:
            self._walker.source(code, "trap")
        # A trap can fire between any assignment and its use.
        scope.sticky.update(changes)

    def _call(self, function: Function, arguments: Iterable[Value]) -> str:
        walker = self._walker
        self.uncalled.pop(function, None)
        active = [call for call in self._calls if call.function is function]
        if active:
            last = active[-1]
            if walker.forks > last.forks and (walker.guards, self.exits) == (last.guards, last.exits):
                walker.findings.fork_bombs.append(function.name)
            if len(active) > 1:
                return UNKNOWN
            arguments = [*arguments, (WORDS,)]
        self._calls.append(_Call(function, walker.forks, walker.guards, self.exits))
        outer_stdin = walker.streams.stdin
        walker.streams.stdin = Stream(Origin.PIPE) if active else outer_stdin.shared()
        # `return` can cut a body short, and `local` takes changes back.
        with walker.budget, walker.scope.called_with(arguments):
            body = partial(walker.walk, function.body)
            text = walker.repeat(body) if active else body()
        walker.streams.stdin = outer_stdin
        self._calls.pop()
        return text
