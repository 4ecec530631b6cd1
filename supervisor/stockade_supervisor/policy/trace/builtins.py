"""Follows the shell's builtins that run code or change the shell's state."""

from collections.abc import Callable

from ..options import Options
from ..placeholders import NAME, UNKNOWN, is_known, show
from ..shell.commands import DECLARERS
from ..shell.scope import ARGUMENTS
from . import functions, shells, variables
from .outputs import output
from .walker import Walker

_FLAGS = Options()
_EXEC = Options("-a")


def run(walker: Walker, argv: list[str]) -> str:
    name = argv[0]
    walker.record(argv, is_plumbing=name not in ("source", ".", "printf"))
    if name in _STATE:
        _STATE[name](walker, argv)
        return UNKNOWN
    with walker.budget:
        return _CODE[name](walker, argv)


def _eval(walker: Walker, argv: list[str]) -> str:
    walker.streams.stdin = walker.streams.stdin.shared()
    return walker.source(" ".join(argv[2:] if argv[1:2] == ["--"] else argv[1:]), "eval")


def _source(walker: Walker, argv: list[str]) -> str:
    operands = argv[_FLAGS.read(argv)[1] :]
    if not operands:
        return UNKNOWN
    scope, given = walker.scope, tuple(operands[1:])
    with scope.called_with([given]) if given else scope.maybe():
        for script in shells.scripts_at(walker, operands[0]):
            shells.read_script(walker, script, argv[0])
        left = scope.get(ARGUMENTS)
    # Unlike a function's, the arguments that a sourced file sets may outlast it.
    if given and left != (given,):
        scope.set(ARGUMENTS, [*scope.get(ARGUMENTS), *left])
    return UNKNOWN


def _command(walker: Walker, argv: list[str]) -> str:
    options, at = (_EXEC if argv[0] == "exec" else _FLAGS).read(argv)
    inner = argv[at:]
    if not inner or (argv[0] == "command" and {"-v", "-V"} & dict(options).keys()):
        return f"{NAME}/{inner[0]}" if len(inner) == 1 and ("-v", "") in options else UNKNOWN
    if argv[0] != "exec" and inner[0] in NAMES:
        return run(walker, inner)
    with walker.scope.child(program=True, clears_env=("-c", "") in options):
        return walker.execute(inner)


def _printf(walker: Walker, argv: list[str]) -> str:
    for option, name in Options("-v").read(argv)[0]:
        if option == "-v":
            variables.forget(walker, name)
    return output(walker, argv)


def _trap(walker: Walker, argv: list[str]) -> None:
    operands = argv[_FLAGS.read(argv)[1] :]
    if operands and operands[0] != "-" and (len(operands) > 1 or not is_known(operands[0])):
        with walker.budget:
            functions.trap(walker, operands[0])


def _alias(walker: Walker, argv: list[str]) -> None:
    for word in argv[1:]:
        name, equals, text = word.partition("=")
        # After an alias that ends in a blank, the next word is looked up as an alias too.
        if not is_known(name) or text.endswith((" ", "\t")):
            walker.doubt(f"the alias {show(name)}")
        elif equals:
            walker.definitions.alias(name, text)


def _rebind(walker: Walker, argv: list[str]) -> None:
    option = {"hash": "-p", "enable": "-f", "compgen": "-C", "jobs": "-x"}[argv[0]]
    if any(word.startswith("-") and option[1] in word for word in argv[1:]):
        walker.doubt(f"what {argv[0]} {option} runs")


def _leave(walker: Walker, argv: list[str]) -> None:
    walker.exits += 1


def _no_effect(walker: Walker, argv: list[str]) -> None:
    """Paths that a loop skips, and options of the shell, are reckoned with anyway."""


_CODE: dict[str, Callable[[Walker, list[str]], str]] = {
    "eval": _eval,
    "printf": _printf,
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("command", "builtin", "exec"), _command),
}
_STATE: dict[str, Callable[[Walker, list[str]], None]] = {
    "trap": _trap,
    "alias": _alias,
    "unset": variables.unset,
    "set": variables.set_arguments,
    "shift": variables.shift,
    "getopts": variables.getopts,
    **dict.fromkeys(DECLARERS, variables.declare),
    **dict.fromkeys(("read", "mapfile", "readarray"), variables.read),
    **dict.fromkeys(("cd", "pushd", "popd"), variables.change_folder),
    **dict.fromkeys(("hash", "enable", "compgen", "jobs"), _rebind),
    **dict.fromkeys(("return", "exit"), _leave),
    **dict.fromkeys((":", "break", "continue", "shopt", "wait"), _no_effect),
}
NAMES = frozenset(_CODE) | frozenset(_STATE)
