"""Follows a shell that is started as a program, to the code that it is given."""

from ..paths import names_a_file, program_name
from ..placeholders import DOWNLOAD, NAME, UNKNOWN, WORDS, is_arbitrary, is_known, may_vanish
from ..shell.parser import Parser
from ..shell.scope import AMBIENT, ARGUMENTS, DEFAULT_IFS
from ..shell.syntax import Unparsed
from . import functions
from .findings import Command
from .setup_code import SET_UP
from .streams import Origin, Stream
from .walker import Walker

NAMES = frozenset(
    ["sh", "bash", "rbash", "dash", "ash", "hush", "ksh", "ksh93", "mksh", "zsh", "yash", "posh", "fish", "csh", "tcsh"]
)
# Variables that a shell expands or runs by itself.
HOOKS = ("BASH_ENV", "ENV", "PS0", "PS1", "PS4", "PROMPT_COMMAND")

_MAY_BE_DASH = frozenset({"sh", "dash", "ash", "hush", "posh", "yash"})


def follow(walker: Walker, command: Command) -> str:
    argv, name = command.argv, command.program
    letters, startup_files, at = _options(argv)
    operands = argv[at:]
    if "n" in letters and "i" not in letters:
        return UNKNOWN
    may_split = operands and WORDS in operands[0] and ("c" in letters or not names_a_file(operands[0]))
    if may_split or any(not is_known(word) for word in argv[1:at]):
        walker.doubt(f"the arguments of {name}", "".join(argv))
    others: list[Stream] = []
    if "c" in letters:
        script, operands = Stream(Origin.LITERAL, "".join(operands[:1])), operands[1:] or [name]
    elif operands and "s" not in letters:
        script, *others = scripts_at(walker, operands[0])
    else:
        script, operands = walker.streams.input(), [name, *operands]
    command.is_plumbing = script.origin is Origin.LITERAL
    scripts = [*map(walker.streams.read, startup_files), script, *others]
    if "c" in letters and "s" in letters:
        scripts.append(walker.streams.input())  # dash reads its input after the -c text
    return start(walker, name, scripts, operands)


def _options(argv: list[str]) -> tuple[str, list[str], int]:
    """The single-letter options that are on, the start-up files and the index of the first operand."""
    letters: set[str] = set()
    files = []
    at = 1
    # An unquoted variable may hold more options, but after -c it is the script.
    while at < len(argv) and (argv[at].startswith(("-", "+")) or ("c" not in letters and may_vanish(argv[at]))):
        word = argv[at]
        at += 1
        if word in ("-", "--"):
            break
        if word in ("--rcfile", "--init-file", "-rcfile", "-init-file"):
            files += argv[at : at + 1]
            at += 1
        elif word == "--command":
            letters.add("c")
        elif not word.startswith("--") and word not in ("-login", "-norc", "-noprofile", "-posix", "-verbose"):
            letters |= set(word)
            if word.startswith("+"):
                letters.discard("n")
            at += word.count("o") + word.count("O")
    return "".join(letters), files, at


def scripts_at(walker: Walker, path: str) -> list[Stream]:
    """The file at a path, then any others that the path may mean."""
    name = program_name(path)
    is_specific = name != NAME and not is_arbitrary(name)
    return [walker.streams.read(path), *(walker.streams.written_like(path) if is_specific else [])]


def run_text(walker: Walker, text: str, arguments: list[str] | None = None) -> str:
    """Follow text that a program hands to `sh -c`."""
    return start(walker, "sh", [Stream(Origin.LITERAL, text)], ["sh", *(arguments or [])])


def start(walker: Walker, name: str, scripts: list[Stream], arguments: list[str]) -> str:
    scope, streams, defined = walker.scope, walker.streams, walker.definitions
    outer = walker.may_be_dash, streams.stdin, streams.replaced, defined.traps, defined.uncalled
    walker.may_be_dash = name in _MAY_BE_DASH
    streams.stdin, defined.traps, defined.uncalled = streams.stdin.shared(), {}, {}
    with scope.child(program=True):
        scope.set("IFS", [DEFAULT_IFS])
        scope.set("0", [arguments[0]])
        scope.set(ARGUMENTS, [(WORDS,) if WORDS in arguments[0] else tuple(arguments[1:])])
        for hook in HOOKS:
            follow_hook(walker, hook)
        texts = [read_script(walker, script, name) for script in scripts]
        functions.finish(walker)
    walker.may_be_dash, streams.stdin, streams.replaced, defined.traps, defined.uncalled = outer
    return "".join(texts)


def read_script(walker: Walker, script: Stream, reader: str) -> str:
    if (script.origin is Origin.PIPE and script.text != SET_UP) or DOWNLOAD in script.text:
        walker.doubt(f"the text fed to {reader}", script.text)
    if script.origin is Origin.OUTSIDE or script.text in (UNKNOWN, DOWNLOAD):
        return UNKNOWN
    if script is walker.streams.stdin or script.text is walker.streams.stdin.text:
        # The shell uses up its input, so commands in it cannot read the same text again.
        walker.streams.stdin = Stream(Origin.PIPE)
    return walker.source(script.text, reader)


def follow_hook(walker: Walker, name: str) -> None:
    for text in walker.scope.texts(name):
        if not text.strip(UNKNOWN):
            continue
        with walker.budget, walker.scope.child():
            walker.scope.set(name, [AMBIENT])
            if name == "PROMPT_COMMAND":
                walker.source(text, name)
                continue
            try:
                paths = walker.expander.texts(Parser(text, walker.budget).template())
            except Unparsed as mistake:
                walker.findings.mistakes.append(f"{mistake} of {name}")
                continue
            if name.endswith("ENV"):
                for path in paths:
                    read_script(walker, walker.streams.read(path), name)
