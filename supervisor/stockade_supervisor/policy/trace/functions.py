"""Follows code that is stored and runs later: functions, aliases and traps."""

import shlex
from collections.abc import Iterable
from functools import partial

from ..placeholders import NAME, UNKNOWN, WORDS, derived_from, show
from ..shell.scope import Value
from ..shell.syntax import Function
from .definitions import marker
from .streams import Origin, Stream
from .walker import Call, Walker


def follow(walker: Walker, argv: list[str]) -> str | None:
    """Follow whatever the name may stand for. Returns the output if it is surely a function."""
    name, scope, defined = argv[0], walker.scope, walker.definitions
    if name in defined.aliases and name not in walker.expanding:
        walker.expanding.add(name)
        for text in sorted(defined.aliases[name]):
            with scope.maybe():
                walker.source(f"{text} {shlex.join(argv[1:])}", f"the alias {show(name)}")
        walker.expanding.remove(name)
    if name not in defined.functions:
        return None
    is_sure = scope.get(marker(name)) == (NAME,)
    texts = [_call(walker, function, [tuple(argv[1:])]) for function in list(defined.functions[name])]
    return derived_from(*texts) if is_sure else None


def trap(walker: Walker, code: str) -> None:
    walker.definitions.traps[code] = None
    with walker.scope.maybe() as changes:
        walker.source(code, "trap")
    # A trap can fire between any assignment and its use.
    walker.scope.sticky.update(changes)


def finish(walker: Walker) -> None:
    """At a shell's end: its traps, and functions that unseen code may call with any arguments."""
    for code in list(walker.definitions.traps):
        trap(walker, code)
    while walker.definitions.uncalled:
        function, doubts = next(iter(walker.definitions.uncalled)), walker.findings.doubts
        before = len(doubts)
        _call(walker, function, [(WORDS,)])
        # What unseen code makes a function run is no worse than that code. The shell itself calls this one.
        if not function.name.startswith("command_not_found_handle"):
            del doubts[before:]


def _call(walker: Walker, function: Function, arguments: Iterable[Value]) -> str:
    walker.definitions.uncalled.pop(function, None)
    active = [call for call in walker.calls if call.function is function]
    if active:
        last = active[-1]
        if walker.forks > last.forks and (walker.guards, walker.exits) == (last.guards, last.exits):
            walker.findings.fork_bombs.append(function.name)
        if len(active) > 1:
            return UNKNOWN
        arguments = [*arguments, (WORDS,)]
    walker.calls.append(Call(function, walker.forks, walker.guards, walker.exits))
    outer_stdin = walker.streams.stdin
    walker.streams.stdin = Stream(Origin.PIPE) if active else outer_stdin.shared()
    # `return` can cut a body short, and `local` takes changes back.
    with walker.budget, walker.scope.called_with(arguments):
        body = partial(walker.walk, function.body)
        text = walker.repeat(body) if active else body()
    walker.streams.stdin = outer_stdin
    walker.calls.pop()
    return text
