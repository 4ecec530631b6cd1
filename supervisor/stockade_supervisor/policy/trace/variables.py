"""Follows the builtins that change variables, arguments and the working folder."""

import re
from collections.abc import Iterable

from ..options import Options
from ..paths import resolve
from ..placeholders import STAR, UNKNOWN, WORDS, derived_from, is_known
from ..shell.scope import AMBIENT, ARGUMENTS, CWD, Value
from . import shells
from .definitions import marker
from .walker import Walker

_FLAGS = Options()
_READ = Options("-a -d -i -n -N -p -t -u")
_MAPFILE = Options("-d -n -O -s -u -C -c")
_LEADING_NAME = re.compile(r"\w*", re.A)
_PUSHED = "pushd()folders"


def assign(walker: Walker, name: str, values: Iterable[Value], exported: bool | None = None) -> None:
    walker.scope.set(name, values, exported)
    if name in shells.HOOKS:
        shells.follow_hook(walker, name)


def forget(walker: Walker, target: str, origin: str = UNKNOWN) -> None:
    """The variable that `target` names, perhaps with a subscript, gets a value that is not known."""
    name = _LEADING_NAME.findall(target)[0]
    if not is_known(target[: len(name) + 1]):
        # x[1] is a pattern too, and looks the same here as x?.
        walker.scope.aliased = True
    assign(walker, name, [origin])


def declare(walker: Walker, argv: list[str], declared: Iterable[tuple[str, list[Value] | None]] = ()) -> None:
    scope = walker.scope
    letters = "".join(word[1:] for word in argv[1:] if word.startswith("-"))
    exported = True if argv[0] == "export" or "x" in letters else None
    if "+x" in argv or (argv[0] == "export" and "n" in letters):
        exported = False
    scope.aliased |= "n" in letters and argv[0] != "export"
    named = [_named(walker, word, "f" in letters) for word in argv[1:] if not word.startswith(("-", "+"))]
    for name, values in [*declared, *named]:
        if values is None:
            # A variable that is declared in a function starts out empty.
            values = [*scope.get(name), *([] if argv[0] in ("export", "readonly") or exported else [""])]
        converts = bool(set(letters) & set("iluc"))
        assign(walker, name, [*values, UNKNOWN] if converts else values, exported)
        if converts or "r" in letters or argv[0] == "readonly":
            scope.sticky.add(name)


def _named(walker: Walker, word: str, is_function: bool) -> tuple[str, list[Value] | None]:
    name, equals, value = word.partition("=")
    if is_function:
        return marker(word), None
    if not name.isidentifier() or value.startswith("(") or WORDS in value:
        forget(walker, name.removesuffix("+"))
        return _LEADING_NAME.findall(name)[0], [UNKNOWN]
    return name, [value] if equals else None


def unset(walker: Walker, argv: list[str]) -> None:
    options, at = _FLAGS.read(argv)
    for name in argv[at:]:
        walker.scope.set(marker(name), [AMBIENT])
        if ("-f", "") in options:
            continue
        if name.isidentifier() and name != "IFS":
            walker.scope.set(name, [""], exported=False)
        else:
            forget(walker, name)


def read(walker: Walker, argv: list[str]) -> None:
    options, at = (_READ if argv[0] == "read" else _MAPFILE).read(argv)
    for name in [*argv[at:], *(value for option, value in options if option == "-a")]:
        forget(walker, name, derived_from(walker.streams.input().text))
    if any(option == "-C" for option, _ in options):
        walker.doubt(f"the callback of {argv[0]}")


def getopts(walker: Walker, argv: list[str]) -> None:
    for name in argv[2:3]:
        forget(walker, name)


def set_arguments(walker: Walker, argv: list[str]) -> None:
    at = 1
    while at < len(argv) and argv[at].startswith(("-", "+")) and argv[at] not in ("-", "--"):
        if argv[at].startswith("-") and ("k" in argv[at] or argv[at + 1 : at + 2] == ["keyword"]):
            walker.doubt("the commands after set -k")
        at += 1 + argv[at].count("o")
    if at < len(argv):
        walker.scope.set(ARGUMENTS, [tuple(argv[at + (argv[at] in ("-", "--")) :])])


def shift(walker: Walker, argv: list[str]) -> None:
    written = argv[1] if len(argv) > 1 else "1"
    count = int(written) if re.fullmatch("[0-9]{1,9}", written) else None
    shifted: list[Value] = []
    for value in walker.scope.get(ARGUMENTS):
        walker.budget.spend(len(value) // 64)
        if count is None or isinstance(value, str) or any(WORDS in item or STAR in item for item in value[:count]):
            shifted.append((WORDS,))
        else:
            shifted.append(value[count:] if count <= len(value) else value)
    walker.scope.set(ARGUMENTS, shifted)


def change_folder(walker: Walker, argv: list[str]) -> None:
    scope = walker.scope
    operands = argv[_FLAGS.read(argv)[1] :]
    before = scope.texts(CWD)
    if argv[0] == "pushd":
        scope.set(_PUSHED, [*scope.get(_PUSHED), *before] if scope.get(_PUSHED) != (AMBIENT,) else before)
    if argv[0] == "popd" or (argv[0] == "pushd" and not operands):
        targets = scope.texts(_PUSHED)
    else:
        targets = scope.texts("OLDPWD") if operands == ["-"] else operands[:1] or scope.texts("HOME")
    enter(walker, targets)
    scope.set("OLDPWD", before)


def enter(walker: Walker, targets: list[str]) -> None:
    after = [resolve(target, folder) for target in targets for folder in walker.scope.texts(CWD)]
    walker.budget.spend(len(after), characters=sum(map(len, after)))
    walker.scope.set(CWD, after)
    walker.scope.set("PWD", after)
