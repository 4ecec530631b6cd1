"""Follows find, xargs and parallel, which start a command with arguments that they supply."""

import re

from ..options import Options
from ..placeholders import DOWNLOAD, NAME, STAR, WORDS, derived_from, is_known
from . import shells
from .findings import Command
from .walker import Walker

NAMES = frozenset({"find", "xargs", "parallel"})

_XARGS = Options(
    "-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars --process-slot-var -e? -i? -l?"
)
_PARALLEL = Options("-a --arg-file -j --jobs -P -n -N -I --joblog --halt --timeout --colsep", abbreviated=False)
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
# With nothing but these, find selects everything below its starting points.
_SELECTS_ALL = re.compile(r"-(?:depth|xdev|mount|mindepth|maxdepth|type|print0?|delete)|[0-9]+|[fd]")
_MAX_ITEMS = 32


def follow(walker: Walker, command: Command) -> None:
    {"find": _find, "xargs": _xargs, "parallel": _parallel}[command.program](walker, command)


def _find(walker: Walker, command: Command) -> None:
    argv = command.argv
    at = start = 2 if argv[1:2] in (["-H"], ["-L"], ["-P"]) else 1
    while at < len(argv) and not argv[at].startswith(("-", "(", "!")):
        at += 1
    roots = argv[start:at] or ["."]
    selects_all = True
    while at < len(argv):
        word = argv[at]
        at += 1
        if word in _RUNS:
            start = at
            while at < len(argv) and argv[at] != ";" and argv[at - 1 : at + 1] != ["{}", "+"]:
                at += 1
            for found in [f"{root}/{STAR}" for root in roots] if selects_all else [f"{NAME}/{NAME}"]:
                _start(walker, [each.replace("{}", found) for each in argv[start:at]])
            at += 1
        elif word == "-delete" and selects_all:
            removal = walker.record(["find", "-delete", *(f"{root}/{STAR}" for root in roots)])
            removal.is_plumbing = removal.removes_operands = True
        elif not _SELECTS_ALL.fullmatch(word):
            selects_all = False


def _xargs(walker: Walker, command: Command) -> None:
    found, at = _XARGS.read(command.argv)
    options, inner = dict(found), command.argv[at:]
    if WORDS in "".join(command.argv[:at]):
        walker.doubt("the arguments of xargs")
    command.is_plumbing = bool(inner)
    text = walker.streams.input().text
    walker.budget.spend(characters=len(text))
    literal = text.removesuffix(derived_from(text))
    is_listed = is_known(literal.replace(STAR, "")) and not options.keys() & {"-a", "--arg-file"}
    placeholders = [value or "{}" for name, value in found if name in ("-I", "-i") or name.startswith("--rep")]
    if placeholders:
        lines = [line.strip() for line in literal.splitlines()] if is_listed else []
        for item in [*lines[:_MAX_ITEMS], DOWNLOAD if DOWNLOAD in text else NAME]:
            walker.budget.spend(characters=len(item) * sum(word.count(placeholders[-1]) for word in inner))
            _start(walker, [word.replace(placeholders[-1], item) for word in inner])
    elif inner:
        if is_listed:
            _start(walker, inner + literal.split())
        _start(walker, [*inner, derived_from(text) + WORDS])


def _parallel(walker: Walker, command: Command) -> None:
    words = command.argv[_PARALLEL.read(command.argv)[1] :]
    end = next((at for at, word in enumerate(words) if word.startswith(":::")), len(words))
    if end:
        # It quotes each item, and appends it unless the command has a place for it.
        template = " ".join(words[:end])
        shells.run_text(walker, re.sub(r"\{[^{}]{0,4}\}", NAME, template if "{" in template else template + " {}"))
    elif words or not command.argv[1:] or not command.argv[-1].startswith("--"):
        walker.doubt("the commands fed to parallel", walker.streams.input().text)


def _start(walker: Walker, argv: list[str]) -> None:
    if argv:
        walker.streams.stdin = walker.streams.stdin.shared()
        walker.execute(argv)
