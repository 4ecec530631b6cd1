"""Reads .dockerignore by Docker's rules, which differ from git's: every pattern starts at the root."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stockade.errors import InvalidInput
from stockade.loading.lookalikes import as_it_looks, disguise
from stockade.loading.text_file import located, read_docker_text

_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_REMEDY = "Write one pattern a line, as the file's name is spelt, with / between folders and no quotes or comment."


@dataclass(frozen=True)
class _Rule:
    text: str
    pattern: re.Pattern[str]
    keeps: bool


class DockerIgnore:
    def __init__(self, file: Path) -> None:
        self._file = file
        text = read_docker_text(file) if file.is_file() else ""
        self._lines: list[tuple[int, str, _Rule]] = []
        for number, written in enumerate(text.splitlines(), 1):
            if (line := written.strip()) and not written.startswith("#"):
                try:
                    self._lines.append((number, line, _rule(line)))
                except re.error as error:
                    message = f"{line!r} is not a pattern ({error.msg}). Correct it."
                    raise InvalidInput(located(file, number, message)) from error
        self._rules = [rule for _, _, rule in self._lines]

    def ignores(self, path: str) -> bool:
        """The last rule that matches the path, or a folder above it, decides."""
        return next((not rule.keeps for rule in reversed(self._rules) if rule.pattern.match(path)), False)

    def may_keep_inside(self, folder: str) -> bool:
        """Whether a `!` rule could bring back something from an ignored folder."""
        starts = (re.split(r"[*?\[\\]", rule.text)[0] for rule in self._rules if rule.keeps)
        return any(start.startswith(f"{folder}/") or f"{folder}/".startswith(start) for start in starts)

    def refuse_misses(self, paths: Sequence[str]) -> None:
        """Raise for a line that matches none of the paths, though a reader would say that it decides about one."""
        looks = {path: as_it_looks(path) for path in paths}
        seen, all_plain = list(looks.values()), all(path == look for path, look in looks.items())
        for number, line, rule in self._lines:
            # A special space may be too thin to see.
            meant = [each for reading in {line, re.sub(r"[^\S ]", "", line)} for each in _meant(reading, seen)]
            has_stray_bytes = re.search("[\udc80-\udcff]", line)
            if (all_plain and meant == [rule] and not has_stray_bytes) or any(map(rule.pattern.match, paths)):
                continue
            if has_stray_bytes and not "".join(paths).isascii():
                message = "Matches nothing, and is not valid UTF-8 text. Save the file as UTF-8."
                raise InvalidInput(located(self._file, number, message))
            for path, look in looks.items():
                if any(each.pattern.match(look) and each.keeps == self.ignores(path) for each in meant):
                    message = f"Matches nothing, though it seems meant for {path!r}. {disguise(line) or _REMEDY}"
                    raise InvalidInput(located(self._file, number, message))


def _meant(line: str, paths: Sequence[str]) -> Iterator[_Rule]:
    """The rules that a reader sees in a line."""
    plain = re.sub(r"\\(?=\w)", "/", re.split(r"(?:^|\s)#", as_it_looks(line))[0])
    with contextlib.suppress(re.error):
        for item in filter(None, (item.strip("\"'` ") for item in re.split(r",(?![^\[{]*[\]}])", plain))):
            yield _rule(item)
            # Names have spaces too, so it is a list only if each word makes sense alone.
            words = list(map(_rule, item.split())) if " " in item else []
            if all(word.text.startswith(("*.", "**/", ".")) or any(map(word.pattern.match, paths)) for word in words):
                yield from (word for word in words if word.text.strip("*."))


def _rule(line: str) -> _Rule:
    text = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
    pattern = re.compile("".join(map(_translate, _TOKEN.findall(text))) + r"(?:/|\Z)", re.DOTALL)
    return _Rule(text, pattern, keeps=line.startswith("!"))


def _translate(token: str) -> str:
    if token.startswith("["):
        return token
    return _WILDCARDS.get(token) or re.escape(token[-1])
