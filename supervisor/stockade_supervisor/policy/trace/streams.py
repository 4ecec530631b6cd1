"""Follows text through pipes, redirections and the files that the command itself writes."""

import re
from enum import Enum, auto
from typing import NamedTuple

from ..limits import Budget
from ..paths import program_name, resolve
from ..placeholders import DOWNLOAD, STAR, UNKNOWN, derived_from, fits, is_arbitrary, is_known
from ..shell.expansion import Expander
from ..shell.scope import CWD, Scope
from ..shell.syntax import Redirect
from .findings import Findings

_DESCRIPTOR = re.compile(r"/(?:dev|proc/[^/]+)/fd/([^/]+)|/dev/stdin")


class Origin(Enum):
    """Where a text comes from, which decides whether a shell may run it without a doubt."""

    OUTSIDE = auto()  # the caller's stdin, or a file that was already there: never seen
    LITERAL = auto()  # spelt out in the command
    PIPE = auto()


class Stream(NamedTuple):
    """The text that a reader may get, with marks where it is not known."""

    origin: Origin
    text: str = UNKNOWN

    def shared(self) -> "Stream":
        """Once several commands read one text, none is sure to get all of it."""
        return Stream(Origin.PIPE, self.text) if self.origin is Origin.LITERAL else self


class Streams:
    """The present input, and the text of each file that the command has written so far."""

    def __init__(self, scope: Scope, budget: Budget, expander: Expander, findings: Findings, stdin: Stream) -> None:
        self._scope, self._budget, self._expander, self._findings = scope, budget, expander, findings
        self._files: dict[str, Stream] = {}
        self.stdin = stdin
        self.replaced = False  # `exec <...` may have changed the input of every later command

    def read(self, path: str) -> Stream:
        for name in self._resolved(path):
            descriptor = _DESCRIPTOR.fullmatch(name)
            if descriptor and descriptor[1] in (None, "0"):
                return self.input()
            if descriptor:
                return self._files.get(f"/dev/fd/{descriptor[1]}", Stream(Origin.PIPE))
            if name.startswith(("/dev/tcp/", "/dev/udp/")):
                return Stream(Origin.PIPE, DOWNLOAD)
            if name in self._files:
                return self._files[name]
        return Stream(Origin.OUTSIDE)

    def written_like(self, path: str) -> list[Stream]:
        """The files that this command has written and that a glob, or a name in an unknown folder, may also mean."""
        patterns = [name for name in self._resolved(path) if not is_known(name) and name not in self._files]
        self._budget.spend(len(patterns) * len(self._files) * (1 + len(path) // 64))
        patterns = [f"{STAR}/{program_name(name)}" if is_arbitrary(name) else name for name in patterns]
        files = ((name, file) for name, file in self._files.items() if not name.startswith("/dev/fd/"))
        return [file for name, file in files if any(fits(pattern, name) for pattern in patterns)]

    def input(self) -> Stream:
        if self.replaced and self.stdin.origin is Origin.OUTSIDE:
            return Stream(Origin.PIPE)
        return self.stdin

    def write(self, path: str, text: str, appends: bool = False) -> None:
        for name in self._resolved(path):
            if name.startswith("/dev/") and not name.startswith("/dev/shm/"):
                continue
            old = self._files.get(name) if appends else None
            whole = old.text + text if old else text
            self._budget.spend(characters=len(whole) // 64)
            is_spelt_out = UNKNOWN not in text and (not old or old.origin is Origin.LITERAL)
            self._files[name] = Stream(Origin.LITERAL if is_spelt_out else Origin.OUTSIDE, whole)

    def pipe(self, text: str) -> str:
        """The path that a process substitution gets."""
        path = f"/dev/fd/{len(self._files) + 1000}"
        self._files[path] = Stream(Origin.PIPE, text)
        return path

    def open(self, redirects: list[Redirect]) -> list[tuple[str, bool]]:
        """Apply redirections. Returns where the output goes, and whether it is appended there."""
        outputs = []
        for redirect in redirects:
            operator = redirect.operator
            if operator.startswith("<<"):
                self._feed(redirect, [Stream(Origin.LITERAL, text) for text in self._literal(redirect)])
                continue
            targets = [path for argv in self._expander.argvs([redirect.target]) for path in argv]
            if operator == "<&" or (operator == ">&" and redirect.descriptor == "0"):
                self._feed(redirect, [self.read(f"/dev/fd/{target}") for target in targets if target != "-"])
            elif operator.startswith("<"):
                self._feed(redirect, [self.read(target) for target in targets])
            if ">" in operator:
                self._findings.written += [name for path in targets for name in self._resolved(path)]
                if redirect.descriptor in ("", "1") and operator not in ("<>", ">&"):
                    outputs += [(path, operator.endswith(">>")) for path in targets]
        return outputs

    def close(self, redirects: list[Redirect], outputs: list[tuple[str, bool]], text: str) -> str:
        """Deliver a command's output. Returns what may still reach the pipe or substitution around it."""
        for path, appends in outputs:
            self.write(path, text, appends)
        # Descriptors and devices can lead back to the pipe.
        is_rerouted = any("&" in redirect.operator for redirect in redirects) or any(
            path.startswith(("/dev/", "/proc/")) for path, _ in outputs
        )
        if is_rerouted:
            return derived_from(text)
        return "" if outputs else text

    def _literal(self, redirect: Redirect) -> list[str]:
        ending = "\n" if redirect.operator == "<<<" else ""
        return [text + ending for text in self._expander.texts(redirect.target)]

    def _feed(self, redirect: Redirect, streams: list[Stream]) -> None:
        streams = list(dict.fromkeys(streams)) or [Stream(Origin.OUTSIDE)]
        stream = streams[0]
        if len(streams) > 1:
            stream = Stream(Origin.PIPE, "\n".join(each.text for each in streams) + "\n" + UNKNOWN)
        if redirect.descriptor in ("", "0"):
            self.stdin = stream
        else:
            self._files[f"/dev/fd/{redirect.descriptor}"] = Stream(Origin.PIPE, stream.text)

    def _resolved(self, path: str) -> list[str]:
        names = [resolve(path, folder) for folder in self._scope.texts(CWD)]
        self._budget.spend(len(names), characters=sum(map(len, names)))
        return names
