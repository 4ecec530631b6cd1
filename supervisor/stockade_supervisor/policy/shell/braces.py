"""Brace expansion: a{b,c} and {1..3}."""

import re
from dataclasses import dataclass, field

from ..limits import Budget
from ..placeholders import NAME, WORDS
from .syntax import Part, Text, Word

_MAX_WORDS = 1024
_MAX_NUMBERS = 16
_PUNCTUATION = re.compile(r"([{},])")
_RANGE = re.compile(r"(?:(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})|([A-Za-z])\.\.([A-Za-z]))(\.\.-?[0-9]+)?")
_OPEN, _COMMA, _CLOSE = (Text(char, False) for char in "{,}")


class _Unclear(Exception):
    """Too many words, or braces that bash pairs in its own way."""


@dataclass(slots=True)
class _Group:
    """A { whose } is yet to come."""

    finished: list[Word] = field(default_factory=list)  # the alternatives before the last comma
    current: list[Word] = field(default_factory=lambda: [()])


def expand_braces(word: Word, budget: Budget) -> list[Word]:
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in word):
        return [word]
    try:
        return _expand(_atoms(word), budget)
    except _Unclear:
        return [(Text(WORDS, True), *word)]


def _atoms(word: Word) -> list[Part]:
    atoms: list[Part] = []
    for part in word:
        if isinstance(part, Text) and not part.quoted:
            atoms += [Text(piece, False) for piece in _PUNCTUATION.split(part.text) if piece]
        else:
            atoms.append(part)
    return atoms


def _expand(atoms: list[Part], budget: Budget) -> list[Word]:
    groups = [_Group()]
    opened = False
    for atom in atoms:
        group = groups[-1]
        if atom == _OPEN:
            opened = True
            groups.append(_Group())
        elif atom == _COMMA and len(groups) > 1:
            group.finished += group.current
            group.current = [()]
        elif atom == _CLOSE and len(groups) > 1:
            groups.pop()
            _append(groups[-1], _alternatives(group), budget)
        elif atom == _CLOSE and opened and _COMMA in atoms:
            raise _Unclear
        else:
            _append(group, [(atom,)], budget)
    if len(groups) == 1:
        return groups[0].current
    if _CLOSE in atoms:
        raise _Unclear
    return [tuple(atoms)]


def _append(group: _Group, endings: list[Word], budget: Budget) -> None:
    if len(group.current) * len(endings) > _MAX_WORDS:
        raise _Unclear
    group.current = [start + ending for start in group.current for ending in endings]
    budget.spend(len(group.current), characters=sum(map(len, group.current)))


def _alternatives(group: _Group) -> list[Word]:
    if group.finished:
        return group.finished + group.current
    match group.current:
        case [(Text(text, False),)] if found := _RANGE.fullmatch(text):
            return [(Text(item, True),) for item in _range(found)]
    return [(_OPEN, *inner, _CLOSE) for inner in group.current]


def _range(found: re.Match[str]) -> list[str]:
    first, last = (int(found[1]), int(found[2])) if found[1] else (ord(found[3]), ord(found[4]))
    if found[5] or (found[1] and (abs(last - first) >= _MAX_NUMBERS or f"{first}..{last}" != found[0])):
        return [NAME, NAME]
    step = 1 if first <= last else -1
    return [str(item) if found[1] else chr(item) for item in range(first, last + step, step)]
