"""Reads .dockerignore by Docker's rules, which differ from git's: every pattern starts at the root."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from stockade.errors import InvalidInput

_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class _Rule:
    text: str
    pattern: re.Pattern[str]
    keeps: bool


class DockerIgnore:
    def __init__(self, file: Path) -> None:
        data = file.read_bytes() if file.is_file() else b""
        # Misreading a Windows editor's UTF-16 would silently put ignored files into the image.
        wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        lines = data.decode("utf-16" if wide else "utf-8-sig", "replace" if wide else "surrogateescape")
        self._rules = [
            _rule(line.strip(), f"{file}, line {number}")
            for number, line in enumerate(lines.splitlines(), 1)
            if line.strip() and not line.startswith("#")
        ]

    def ignores(self, path: str) -> bool:
        """The last rule that matches the path, or a folder above it, decides."""
        return next((not rule.keeps for rule in reversed(self._rules) if rule.pattern.match(path)), False)

    def may_keep_inside(self, folder: str) -> bool:
        """Whether a `!` rule could bring back something from an ignored folder."""
        starts = (re.split(r"[*?\[\\]", rule.text)[0] for rule in self._rules if rule.keeps)
        return any(start.startswith(f"{folder}/") or f"{folder}/".startswith(start) for start in starts)


def _rule(line: str, place: str) -> _Rule:
    text = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
    try:
        pattern = re.compile("".join(map(_translate, _TOKEN.findall(text))) + r"(?:/|\Z)", re.DOTALL)
    except re.error as error:
        raise InvalidInput(f"{place}: {line!r} is not a pattern ({error.msg}). Correct it.") from error
    return _Rule(text, pattern, keeps=line.startswith("!"))


def _translate(token: str) -> str:
    if token.startswith("["):
        return token
    return _WILDCARDS.get(token) or re.escape(token[-1])
