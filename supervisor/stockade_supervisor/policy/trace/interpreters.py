"""Follows interpreters far enough to see a module run as a program, or downloaded text run as code."""

import re

from ..options import Options
from ..placeholders import DOWNLOAD
from .findings import Command
from .walker import Walker

NAME = re.compile(r"(python|pypy|node|nodejs|perl|ruby|php|lua|pwsh)[0-9.]*")

_PYTHON = Options("-c -m -W -X --check-hash-based-pycs"), ("-c", "-m")
_NODE = Options("-e --eval -p --print -r --require --import", abbreviated=False), ("-e", "--eval", "-p", "--print")
# Each one's options that take a value, and those of them that give the code.
_LANGUAGES = {
    "python": _PYTHON,
    "pypy": _PYTHON,
    "node": _NODE,
    "nodejs": _NODE,
    "perl": (Options("-e -E -I -M? -m? -i? -F?"), ("-e", "-E")),
    "ruby": (Options("-e -I -r -C -i? -F?"), ("-e",)),
    "php": (Options("-r -R -d -c -f"), ("-r", "-R", "-f")),
    "lua": (Options("-e -l"), ("-e",)),
    "pwsh": (Options("-c"), ("-c",)),
}


def follow(walker: Walker, command: Command) -> None:
    argv = command.argv
    options, code_options = _LANGUAGES[command.program.rstrip("0123456789.")]
    found, at = options.read(argv, until=code_options)
    name, value = found[-1] if found else ("", "")
    if name == "-m" and name in code_options:
        command.is_plumbing = True
        walker.execute([value.removesuffix(".__main__"), *argv[at:]], host=command)
        return
    if name in code_options:
        # In `node -pe CODE`, the letter e is taken for the value.
        code = value + "".join(argv[at : at + 1] if value == "e" else [])
    else:
        script = argv[at] if at < len(argv) and argv[at] != "-" else "/dev/stdin"
        code = walker.streams.read(script).text
    if DOWNLOAD in code:
        walker.doubt(f"the code given to {command.program}", code)
