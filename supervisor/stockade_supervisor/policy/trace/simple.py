"""Follows one simple command: its words, assignments and redirections."""

from functools import partial

from ..placeholders import UNKNOWN, WORDS, derived_from, is_arbitrary
from ..shell.scope import AMBIENT, Value
from ..shell.syntax import Assignment, Simple
from . import builtins, functions, variables
from .streams import Origin
from .walker import Walker

_EVALUATES_SUBSCRIPTS = frozenset({"let", "test", "[", "read", "unset", "declare", "local", "typeset"})
# In dash, assignments before these outlast the command.
_SPECIAL = frozenset(
    [
        ":",
        ".",
        "break",
        "continue",
        "eval",
        "exec",
        "export",
        "readonly",
        "return",
        "set",
        "shift",
        "times",
        "trap",
        "unset",
    ]
)


def run(walker: Walker, command: Simple) -> str:
    argvs = walker.expander.argvs(command.words)
    streams = walker.streams
    outer = streams.stdin
    declared = [(each.name, values(walker, each)) for each in command.declared]
    if command.assignments and not all(argvs):
        # With no program, or one that expands to nothing, the assignments are the shell's own.
        walker.choose([partial(_assign, walker, command), str] if any(argvs) else [partial(_assign, walker, command)])
    lent = [
        (each.name, walker.scope.lend(each.name, values(walker, each))) for each in command.assignments if any(argvs)
    ]
    outputs = streams.open(command.redirects)
    text = walker.choose([partial(_dispatch, walker, argv, declared) for argv in argvs])
    if ["exec"] in argvs and streams.stdin != outer and streams.stdin.origin is not Origin.OUTSIDE:
        streams.replaced = True
    streams.stdin = outer
    for name, old in reversed(lent):
        left = walker.scope.get(name)
        walker.scope.restore(name, old)
        if any(argv and argv[0] in _SPECIAL for argv in argvs):
            walker.scope.set(name, old.values + left)
    return streams.close(command.redirects, outputs, text) if command.redirects else text


def _assign(walker: Walker, command: Simple) -> str:
    for assignment in command.assignments:
        variables.assign(walker, assignment.name, values(walker, assignment))
    return ""


def _dispatch(walker: Walker, argv: list[str], declared: list[tuple[str, list[Value]]]) -> str:
    if not argv:
        return ""
    if argv[0] in _EVALUATES_SUBSCRIPTS or argv[:2] == ["printf", "-v"]:
        walker.check_subscripts(argv)
    if (text := functions.follow(walker, argv)) is not None:
        return text
    if declared:
        variables.declare(walker, argv, declared)
    return builtins.run(walker, argv) if argv[0] in builtins.NAMES else walker.execute(argv)


def values(walker: Walker, assignment: Assignment) -> list[Value]:
    """What the variable may hold after the assignment."""
    expander = walker.expander
    old = ["" if value == AMBIENT else value for value in walker.scope.get(assignment.name)]
    if isinstance(assignment.value, list):
        arrays = [tuple(argv) for argv in expander.argvs(assignment.value)]
        if assignment.appends:
            arrays = [_items(start) + array for start in old for array in arrays]
        walker.budget.spend(sum(map(len, arrays)) // 64)
        return list(arrays)
    texts = expander.texts(assignment.value)
    walker.check_subscripts(texts)
    if assignment.subscript is not None or any(isinstance(value, tuple) for value in old):
        expander.texts(assignment.subscript or ())
        return [(derived_from(*texts) + WORDS,)]
    if assignment.appends:
        texts = [f"{start}{text}" for start in walker.scope.texts(assignment.name) for text in texts]
        walker.budget.spend(len(texts), characters=sum(map(len, texts)))
    return list(texts)


def _items(value: Value) -> tuple[str, ...]:
    if isinstance(value, tuple):
        return value
    return (UNKNOWN + WORDS,) if is_arbitrary(value) else (value,) if value else ()
