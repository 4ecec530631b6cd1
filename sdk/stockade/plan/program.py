"""What a sandbox's agent runs, and as whom."""

import re
from typing import NamedTuple

from stockade.errors import InvalidInput
from stockade.plan.objects import Contents, Image
from stockade.plan.profile import AGENT_UID
from stockade.spec.sandbox import SandboxSpec

_SHELL = ("/bin/sh",)
# A program that reads commands until its input ends, with flags at most. A wrapper may stand before it.
_PROMPT = re.compile(
    r"(^|[ /])((ba|da|a|z|k|mk|c|tc|fi|pw)?sh|nu|i?python[\d.]*|pypy[\d.]*|node(js)?|deno|bun|irb|ruby|pry|perl[\d.]*"
    r"|php[\d.]*|lua(jit)?[\d.]*|R|julia|ghci|iex|erl|jshell|groovysh|scala|clj|sbcl|racket|guile|swipl|tclsh[\d.]*"
    r"|ocaml|octave|sqlite3|busybox sh)( repl)?( -\S+)*$"
)
_IDLE = re.compile(r"((\S*/)?(ba)?sh -c )?((\S*/)?(sleep (infinity|\d\d+\w?)|tail -[fF] /dev/null)|/bin/sh)")


class Program(NamedTuple):
    """What an agent's container starts."""

    entrypoint: tuple[str, ...]
    command: tuple[str, ...]
    open_stdin: bool = False


def program(spec: SandboxSpec, image: Image, contents: Contents) -> Program:
    """A shell or a REPL waits on an input that stays open. Raises InvalidInput if there is nothing to run."""
    entrypoint = image.entrypoint if spec.entrypoint is None else spec.entrypoint
    # As with Docker, the image's command is meant for the image's entrypoint.
    command = spec.command or (() if spec.entrypoint else image.command)
    waits = bool(_PROMPT.search(" ".join((*entrypoint, *command))[-256:]))
    bare = not (entrypoint or spec.command) and (not command or (waits and _is_one_program(command)))
    if bare and contents.has_shell:
        # Not the REPL itself, which `pkill python` would end, and the sandbox with it.
        command, waits = _SHELL, True
    if not (entrypoint or command):
        raise InvalidInput("The image names no program, and has no /bin/sh to wait in. Give it a `command`.")
    if spec.entrypoint is not None:
        # Pulumi's Docker provider would take an empty entrypoint for the image's.
        return Program((*entrypoint, *command), (), waits)
    return Program(entrypoint, command, waits)


def is_idle(argv: tuple[str, ...]) -> bool:
    """Whether this only waits, and so cannot fail once it has begun."""
    return bool(_IDLE.fullmatch(" ".join(argv)))


def first_user(runs: Program, image: Image, contents: Contents) -> str:
    """Under the root profile. A program that only waits does so as root, whatever the image's USER.

    Docker 20.10 gives an exec as root no capabilities in a container that another user has started.
    """
    waits_for_another = is_idle((*runs.entrypoint, *runs.command)) and not contents.owner.startswith("0:")
    return "0" if waits_for_another else image.user or "0"


def ignored_user(image: Image, contents: Contents) -> tuple[str, ...]:
    """The notice for an image whose USER the strict profile does not follow."""
    if not image.user or contents.owner.startswith(f"{AGENT_UID}:"):
        return ()
    return (
        f"The image's USER {image.user[:64]!r} is not used: the strict profile runs as the user agent, with a "
        "read-only image. `profile: root` runs it as its author meant.",
    )


def _is_one_program(command: tuple[str, ...]) -> bool:
    words = command[2].split() if len(command) == 3 and command[1] == "-c" else command
    return all(word.startswith("-") for word in words[1:])
