"""How each kind of session is started, and what it is sent. Both answer with the remarks `ready`, `begin` and `end`."""

import inspect
import json
import shlex
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from stockade_supervisor.backends.progress import mark
from stockade_supervisor.processes import kernel


class Launch(NamedTuple):
    """One way to start an interpreter. The next is tried if the image lacks it."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = {}


class Dialect(Protocol):
    """The words of one session."""

    judged_as: tuple[str, str]
    """The policy and the journal see a command's text as the argument of this."""
    needs: str
    launches: tuple[Launch, ...]
    greeting: str

    def command(self, text: str, command_id: str, last_code: int) -> str:
        """What runs the text with the command's own mark."""

    def reminder(self, command_id: str) -> str:
        """What is sent after an interruption, again and again, until the command's `end` comes."""


# Only an interactive shell outlives an interruption, or an error such as ${UNSET?}. Its prompts go nowhere.
_SHELL = """
exec 8>&1 9>&2 >/dev/null 2>&1
unset ENV PROMPT_COMMAND PS0 PS1 PS2 TMOUT
command -v bash && exec bash --norc --noediting +H +o history -i
exec /bin/sh -i
"""
_ITS_OWN_STREAMS = "</dev/null >&8 2>&9 8>&- 9>&-"


class Shell:
    """Bash where the image has it, and otherwise its /bin/sh. A backslash keeps a user's aliases out."""

    judged_as = ("sh", "-c")
    needs = "/bin/sh"
    launches: tuple[Launch, ...] = (Launch(("/bin/sh", "-c", _SHELL)),)

    def __init__(self, token: str) -> None:
        self._token = token
        # BusyBox takes the end of a background job for the end of its input.
        self.greeting = f'unset HISTFILE; [ "$BASH" ] || set -o ignoreeof; {self._say("ready $$")}\n'

    def command(self, text: str, command_id: str, last_code: int) -> str:
        restore = f"(\\exit {last_code}); " if last_code else ""
        # In a sourced file, bash does not announce jobs and exits as it does at a prompt.
        in_bash = shlex.quote(f'{restore}\\eval "$_stockade_text" {_ITS_OWN_STREAMS}')
        steps = (
            f"\\ulimit -S -m {mark(command_id)}",
            "\\trap '\\trap - INT; \\kill -INT $$' USR2",
            f"_stockade_text={shlex.quote(text)}",
            self._say(f"begin {command_id}"),
            f'case ${{BASH-}} in "") {restore}\\command eval "$_stockade_text" {_ITS_OWN_STREAMS};; '
            f"*) \\eval {shlex.quote(f'{_SOURCE_STDIN}{in_bash}')};; esac",
        )
        return f"{'; '.join(steps)}\n{self.reminder(command_id)}"

    def reminder(self, command_id: str) -> str:
        """On a line of its own, since an interruption drops the rest of the command's."""
        said = self._say(f"end {command_id} $_stockade_code ${{PWD-}}")
        return f"_stockade_code=$?; \\set +e; \\trap : USR2; \\unset _stockade_text; {said}\n"

    def _say(self, text: str) -> str:
        return "; ".join(f"\\command printf '\\001{self._token} %s\\n' \"{text}\" >&{number}" for number in (8, 9))


_SOURCE_STDIN = "\\. /dev/stdin <<<"
# In a variable, so that `ps` shows one short line. No file of the working folder may stand in for what it imports.
_KERNEL = {"_stockade_kernel": inspect.getsource(kernel)}
_BOOT = "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop('_stockade_kernel'))"


class Python:
    """The first `python3` on the PATH, or else `python`."""

    judged_as = ("python3", "-c")
    needs = "Python 3.5 or later on the PATH"
    greeting = ""

    def __init__(self, token: str) -> None:
        self.launches = tuple(Launch((name, "-c", _BOOT, token), _KERNEL) for name in ("python3", "python"))

    def command(self, text: str, command_id: str, last_code: int) -> str:
        return json.dumps({"id": command_id, "mark": mark(command_id) << 10, "code": text}) + "\n"

    def reminder(self, command_id: str) -> str:
        return ""


DIALECTS: dict[str, type[Shell | Python]] = {"shell": Shell, "python": Python}
