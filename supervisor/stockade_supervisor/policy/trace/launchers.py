"""Follows wrappers such as env, sudo and timeout to the command that they start."""

import re
import shlex

from ..placeholders import DOWNLOAD, UNKNOWN, WORDS, derived_from, is_arbitrary
from . import shells, variables
from .findings import Command
from .launcher_table import LAUNCHERS, Launcher
from .walker import Walker

NAMES = frozenset(key[0] for key in LAUNCHERS)

_VERSION = re.compile(r"(?<=[^/])(?:@|==|>=)[^/]*\Z")
_EXPORTED_FUNCTION = re.compile(r"BASH_FUNC_(.+)%%")
_SPLIT_STRING = ("-S", "--split-string")
_RESETS_ENV = frozenset({"sudo", "doas", "su", "runuser"})


def follow(walker: Walker, command: Command) -> str | None:
    """Returns what the started command may print, or None if nothing is started."""
    argv, name = command.argv, command.program
    for key, launcher in LAUNCHERS.items():
        if key[0] != name:
            continue
        at = 1
        for word in key[1:]:
            at = launcher.options.read(argv, at)[1]
            at = at + 1 if argv[at : at + 1] == [word] else len(argv)
        if at < len(argv) or launcher.permutes:
            return _launch(walker, command, launcher, at)
    return None


def _launch(walker: Walker, command: Command, launcher: Launcher, at: int) -> str | None:
    argv, name = command.argv, command.program
    options, assignments, inner = _split(argv, name, launcher, at)
    if options.keys() & launcher.idle:
        return None
    # As in `env PATH=$PATH:/opt/bin make`, an unknown value is taken for one word.
    values = {word for word in assignments if word.partition("=")[0].isidentifier() and DOWNLOAD not in word}
    if any(WORDS in word and word not in values for word in argv[: len(argv) - len(inner)]):
        walker.doubt(f"the arguments of {name}", "".join(argv))
    if name == "env" and (text := options.get("-S") or options.get("--split-string")):
        inner = [*argv[:1], *_split_string(walker, text), *inner]
    scripts = [options[option] for option in launcher.script if option in options]
    if launcher.joins and not options.keys() & {"-x", "--exec"}:
        scripts, inner = [" ".join(inner)], []
    if not inner and not scripts and (launcher.permutes or options.keys() & launcher.shell or name == "chroot"):
        inner = ["sh"]
    if not inner and not scripts:
        return None
    command.is_plumbing = launcher.is_plumbing
    if inner and launcher.takes_package:
        inner[0] = _VERSION.sub("", inner[0][:4096])
    with walker.scope.child(program=True, clears_env=name in _RESETS_ENV or _edits_env(name, options)):
        _prepare(walker, assignments, [options[option] for option in launcher.folder if option in options])
        texts = [shells.run_text(walker, script) for script in scripts]
        if inner:
            texts.append(walker.execute(inner))
    return derived_from(*texts)


def _split(argv: list[str], name: str, launcher: Launcher, at: int) -> tuple[dict[str, str], list[str], list[str]]:
    """The launcher's options, its NAME=value words and the command."""
    found, at = launcher.options.read(argv, at, until=_SPLIT_STRING if name == "env" else ())
    options = dict(found)
    if name == "env" and options.keys() & _SPLIT_STRING:
        return options, [], argv[at:]
    if name == "env" and argv[at : at + 1] == ["-"]:
        options["-i"], at = "", at + 1
    # runuser -u takes a command; otherwise these take a user or a file, and options on either side of it.
    while launcher.permutes and at < len(argv) and not options.keys() & {"-u", "--user"}:
        found, at = launcher.options.read(argv, at + 1)
        options |= found
    at += launcher.operands
    if launcher.operands and launcher.script:
        found, at = launcher.options.read(argv, at)
        options |= found
    start = at
    while launcher.assigns and at < len(argv) and "=" in argv[at]:
        at += 1
    return options, argv[start:at], argv[at:]


def _edits_env(name: str, options: dict[str, str]) -> bool:
    return name == "env" and any(option.startswith(("-i", "--ignore-e", "-u", "--unset")) for option in options)


def _prepare(walker: Walker, assignments: list[str], folders: list[str]) -> None:
    if folders:
        variables.enter(walker, folders)
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        walker.budget.spend()
        walker.scope.set(name, [value], exported=True)
        if function := _EXPORTED_FUNCTION.fullmatch(name):
            shells.run_text(walker, f"{function[1]} {value}")


def _split_string(walker: Walker, text: str) -> list[str]:
    """env -S has escapes and variables of its own; only its quotes are the shell's."""
    walker.budget.spend(len(text) // 2)
    if is_arbitrary(text) or re.search(r"[\\$#]", text):
        walker.doubt("the text given to env -S", text)
    try:
        return shlex.split(text)
    except ValueError:
        return [UNKNOWN]
