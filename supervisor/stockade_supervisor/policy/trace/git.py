"""Finds git's subcommand behind its options and aliases, and the commands that git is told to run."""

import re

from ..options import Options
from ..placeholders import UNKNOWN, is_arbitrary, is_known
from ..shell.scope import AMBIENT
from . import shells
from .findings import Command
from .walker import Walker

_OPTIONS = Options(
    "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source", abbreviated=False
)
_RUNS_VALUE = re.compile(r"core\.(?:pager|editor|sshcommand|fsmonitor|askpass)|sequence\.editor|diff\.external")
_COMMAND_VARIABLES = ("GIT_SSH_COMMAND", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "GIT_EXTERNAL_DIFF")
_MAX_ENV_SETTINGS = 64


def follow(walker: Walker, command: Command) -> None:
    argv = command.argv
    if command.program != "git":
        command.is_plumbing = True
        walker.execute(["git", command.program.removeprefix("git-"), *argv[1:]], host=command)
        return
    options, at = _OPTIONS.read(argv)
    command.subcommand_at = at
    words = argv[at:]
    settings = [value.partition("=")[::2] for name, value in options if name == "-c"]
    settings += [(value.partition("=")[0], UNKNOWN) for name, value in options if name == "--config-env"]
    settings += _env_settings(walker)
    if words[:1] == ["config"] and len(words) > 2:
        # Later commands of the same script see a saved alias.
        walker.scope.set(f"git {words[-2].lower()}", [words[-1]], exported=True)
    if words:
        key = f"alias.{words[0].lower()}"
        aliases = [value for name, value in settings if name.lower() == key or not is_known(name)]
        for alias in dict.fromkeys(aliases + walker.scope.texts(f"git {key}")):
            if alias != AMBIENT:
                _follow_alias(walker, argv[:at], alias, words)
    for script in _scripts(walker, settings, words):
        shells.run_text(walker, script)
    if words[:2] == ["bisect", "run"] and words[2:]:
        walker.execute(words[2:])


def _env_settings(walker: Walker) -> list[tuple[str, str]]:
    scope = walker.scope
    if scope.get("GIT_CONFIG_COUNT") == (AMBIENT,) or scope.aliased:
        return []
    walker.budget.spend(_MAX_ENV_SETTINGS)
    return [
        (key, value)
        for index in range(_MAX_ENV_SETTINGS)
        for key in scope.texts(f"GIT_CONFIG_KEY_{index}")
        if not is_arbitrary(key)
        for value in scope.texts(f"GIT_CONFIG_VALUE_{index}")
    ]


def _follow_alias(walker: Walker, head: list[str], alias: str, words: list[str]) -> None:
    if alias.startswith("!"):
        with walker.scope.child():
            walker.scope.set(f"git alias.{words[0].lower()}", [AMBIENT])
            shells.run_text(walker, f'{alias[1:]} "$@"', words[1:])
        return
    expanded = re.sub(r"""['"\\]""", "", alias).split()
    # An alias never replaces one of git's own commands, so `alias.log=log -p` does not loop.
    if expanded[:1] != words[:1]:
        walker.execute([*head, *expanded, *words[1:]])


def _scripts(walker: Walker, settings: list[tuple[str, str]], words: list[str]) -> list[str]:
    scripts = [value for name, value in settings if _RUNS_VALUE.fullmatch(name.lower())]
    if words[:1] == ["submodule"] and "foreach" in words:
        scripts.append(" ".join(words[Options().read(words, words.index("foreach") + 1)[1] :]))
    if words[:1] == ["rebase"]:
        scripts += [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-x", "--exec")]
        scripts += [word.removeprefix("--exec=") for word in words if word.startswith("--exec=")]
    for name in _COMMAND_VARIABLES:
        for text in walker.scope.texts(name):
            if text and text.strip(UNKNOWN) and not re.search(r"\bgit\b", text):
                scripts.append(text)
            elif text.strip(UNKNOWN):
                walker.doubt(f"the git command in {name}")
    return scripts
