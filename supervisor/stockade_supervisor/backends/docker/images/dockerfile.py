"""Reads from a Dockerfile what must be known before it is built. Judging it is left to Docker."""

import contextlib
import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from stockade.loading.interpolation import interpolate

_SYNTAX = re.compile(r"(?i)\A((?:#\s*\w+\s*=.*\n)*?)#\s*syntax\s*=\s*(\S+).*")
_HEREDOC = re.compile(r"""(?<!\S)\d*<<-?(["']?)([A-Za-z_][\w.-]*)\1(?!\S)""")
_QUOTED = re.compile(r"""(?<![<-])("[^"]*"|'[^']*')""")
_ASSIGNMENT = re.compile(r"""(\w+)(=("[^"]*"|'[^']*'|\S*))?""")
_OTHER_IMAGE = re.compile(r"(?:--|--mount=(?:\S*,)?)from=([^\s,]+)")
_FLAGS = re.compile(r"(?:--\S+\s+)*")
_ONLY_BUILDKIT = re.compile(r"--(?!from=|chown=)\w")


@dataclass
class _Stage:
    name: str
    sources: list[str] = field(default_factory=list)
    """The images and stages that it starts or copies from."""


class Dockerfile:
    """A Dockerfile's text, and what it names."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.frontend = found[2] if (found := _SYNTAX.match(text)) else None
        """The image that its `# syntax=` line names."""
        self.has_heredoc = False
        self._instructions = list(self._read())

    def without_frontend(self) -> "Dockerfile":
        return Dockerfile(_SYNTAX.sub(r"\1#", self.text))

    @property
    def needs_buildkit(self) -> bool:
        flagged = any(_ONLY_BUILDKIT.search(flags) for word, flags, _ in self._instructions if word != "HEALTHCHECK")
        return flagged or self.has_heredoc or bool(re.search(r"\b(TARGET|BUILD)(PLATFORM|OS|ARCH)\b", self.text))

    def may_copy(self, name: str) -> bool:
        """Whether a file at the top of the context could get into an image."""
        return any(
            "$" in source or (path := posixpath.normpath(source).strip("/")) in ("", ".") or fnmatch.fnmatch(name, path)
            for word, flags, rest in self._instructions
            if word in ("COPY", "ADD") and "--from=" not in flags
            for source in re.findall(r"""[^\s\[\]",]+""", rest)[:-1]
        )

    def images(self, args: Mapping[str, str], target: str) -> list[str]:
        """Those that the target, or else the last stage, is made from."""
        stages = self._stages(args)
        places = {key: at for at, stage in enumerate(stages) for key in (str(at), stage.name)}
        needed, images = {places.get(target.lower() or str(len(stages) - 1))}, set()
        for at, stage in reversed(list(enumerate(stages))):
            for source in stage.sources if at in needed else ():
                if (earlier := places.get(source.lower(), at)) < at:
                    needed.add(earlier)
                elif source and source != "scratch":
                    images.add(source)
        return sorted(images)

    def _stages(self, args: Mapping[str, str]) -> list[_Stage]:
        stages: list[_Stage] = []
        variables: dict[str, str] = {}
        for word, flags, rest in self._instructions:
            if word == "ARG" and not stages:
                for name, _, default in _ASSIGNMENT.findall(rest):
                    variables[name] = args.get(name, _expanded(default, variables))
            elif word == "FROM" and (words := rest.split()):
                stages.append(_Stage(words[2].lower() if words[2:] else "", [_expanded(words[0], variables)]))
            elif stages:
                stages[-1].sources += [_expanded(source, variables) for source in _OTHER_IMAGE.findall(flags)]
        return stages

    def _read(self) -> Iterator[tuple[str, str, str]]:
        """Each instruction's word, flags and arguments."""
        lines, pending = iter(self.text.split("\n")), ""
        for line in lines:
            if line.lstrip().startswith("#") or not line.strip():
                continue
            if line.rstrip().endswith("\\"):
                pending += line.rstrip()[:-1]
                continue
            word, rest, *_ = [*(pending + line).split(None, 1), ""]
            pending, word = "", word.upper()
            for _, mark in _HEREDOC.findall(_QUOTED.sub("", rest)) if word in ("RUN", "COPY", "ADD") else ():
                self.has_heredoc = True
                next((line for line in lines if line.lstrip("\t") == mark), None)
            flags = _FLAGS.findall(rest)[0]
            yield word, flags, rest.removeprefix(flags)


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    """Empty if only Docker can tell, as with the variables that it sets itself."""
    unknown: list[str] = []
    with contextlib.suppress(ValueError):
        value = interpolate(word.strip("\"'"), variables, unknown.append)
        return "" if unknown else value
    return ""
