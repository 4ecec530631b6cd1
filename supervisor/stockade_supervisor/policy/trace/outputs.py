"""What a program may print or save, as far as that is needed to judge code built from it."""

import re
from itertools import takewhile

from ..options import Options
from ..paths import program_name
from ..placeholders import DOWNLOAD, NAME, STAR, UNKNOWN, WORDS, derived_from, is_arbitrary, is_known
from ..shell import escapes
from ..shell.scope import CWD
from .walker import Walker

_DOWNLOADERS = frozenset(
    ["curl", "wget", "wget2", "fetch", "aria2c", "http", "https", "xh", "nc", "ncat", "netcat", "socat"]
)
_PRINT_ONE_WORD = frozenset({"mktemp", "nproc", "whoami", "hostname", "uuidgen", "arch"})
_PRINT_A_PATH = frozenset({"dirname", "basename", "realpath", "readlink"})
_PRINT_A_FACT = {
    "uname": "-[msr]",
    "id": "-[ug]n?",
    "getconf": "_NPROCESSORS_ONLN",
    "seq": rf"(?:-w )?[0-9 {NAME}]+",
    "git": "branch --show-current|rev-parse (?:--abbrev-ref |--short )?HEAD",
}
_LS = re.compile(rf"[\w-]*{STAR}\.\w+")
_FIND_FILTERS = "(?: -type f| -executable| -m(?:ax|in)depth [0-9]+)*"
_FIND = re.compile(rf"[^\s-]\S*{_FIND_FILTERS} -name ([\w.*-]+){_FIND_FILTERS}")
_LOOK_UP = (["which"], ["type", "-P"], ["type", "-p"])
_SAVE_AS = re.compile(r"-[A-Za-z]*?[oO]|--output(?:-document)?(?:=|\Z)")
_ECHO_OPTION = re.compile("-[neE]+")
_FLAGS = Options()


def output(walker: Walker, argv: list[str]) -> str:
    name, arguments = program_name(argv[0]), argv[1:]
    if name in ("echo", "printf"):
        return _echo(arguments) if name == "echo" else _printf(arguments)
    if name in _DOWNLOADERS:
        _save_download(walker, arguments)
        return DOWNLOAD
    if name == "pwd":
        folders = walker.scope.texts(CWD)
        return folders[0] if len(folders) == 1 else UNKNOWN
    if name in ("true", "false") and not arguments:
        return ""
    if arguments and [name, *arguments[:-1]] in _LOOK_UP:
        return f"{NAME}/{arguments[-1]}"
    if _prints_no_code(name, arguments):
        return NAME
    if name in _PRINT_ONE_WORD | _PRINT_A_PATH and not re.search(rf"[\s;&|{WORDS}]", "".join(arguments)):
        return derived_from(*arguments) if is_arbitrary("".join(arguments)) else NAME
    if name in ("cat", "tee", "cp", "mv", "install") and len(argv) < 100:
        return _copy(walker, name, argv)
    return _listed_files(name, arguments) or derived_from(walker.streams.stdin.text, *arguments)


def _prints_no_code(name: str, arguments: list[str]) -> bool:
    if name == "getopt":
        # In this form it quotes each word, for `eval set --`.
        own = " ".join(takewhile(lambda word: word != "--", arguments))
        return own.startswith("-") and is_known(own) and not re.search(r"(?<!\S)(?:-[aqQ]*u|--u)", own)
    return name in _PRINT_A_FACT and bool(re.fullmatch(_PRINT_A_FACT[name], " ".join(arguments)))


def _listed_files(name: str, arguments: list[str]) -> str | None:
    """Stands for the paths that `ls t/*.sh` or `find t -name '*.sh'` prints."""
    if name == "ls" and len(arguments) == 1 and (found := _LS.fullmatch(program_name(arguments[0]))):
        return f"{derived_from(*arguments)}/{found[0]}"
    if name == "find" and (found := _FIND.fullmatch(" ".join(arguments))):
        return f"{derived_from(*arguments)}/{found[1].replace('*', STAR)}"
    return None


def _echo(arguments: list[str]) -> str:
    at = next((at for at, word in enumerate(arguments) if not _ECHO_OPTION.fullmatch(word)), len(arguments))
    text = " ".join(arguments[at:])
    # Shells differ on echo's options and escapes.
    if "\\" in text or arguments[:at] not in ([], ["-n"]) or STAR in text:
        return f"{escapes.decode(text)}\n{UNKNOWN}"
    return text if at else text + "\n"


def _printf(arguments: list[str]) -> str:
    form, *items = arguments or [""]
    if form in ("%s", "%s\\n", "%s\n"):
        return "".join(item + escapes.decode(form[2:]) for item in items)
    is_exact = not re.search(r"^-|%|\\[^nt]", form)
    return escapes.decode(form) + ("" if is_exact else "\n" + derived_from(*items))


def _copy(walker: Walker, name: str, argv: list[str]) -> str:
    streams = walker.streams
    options, at = _FLAGS.read(argv)
    paths = argv[at:]
    if name == "tee":
        for path in paths:
            streams.write(path, streams.input().text, appends=bool(options))
        return streams.input().text
    texts = [streams.read("/dev/stdin" if path == "-" else path).text for path in paths or ["-"]]
    if name == "cat":
        walker.budget.spend(characters=sum(map(len, texts)))
        # Another command may have read a part of the input already.
        is_exact = not options and (paths or streams.stdin.shared() is not streams.stdin)
        return "".join(texts) + ("" if is_exact else "\n" + UNKNOWN)
    if DOWNLOAD in "".join(texts[:-1]):
        streams.write(paths[-1], DOWNLOAD)
    return UNKNOWN


def _save_download(walker: Walker, arguments: list[str]) -> None:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if option := _SAVE_AS.match(word):
            path = word[option.end() :] or following
        else:
            # Without an option, wget and curl -O name the file after the URL.
            path = re.split(f"[?#{NAME}]", word)[0].rpartition("/")[2] if not word.startswith("-") else ""
        if path and path != "-" and not is_arbitrary(path[:1]):
            walker.streams.write(path, DOWNLOAD)
