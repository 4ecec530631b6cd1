"""Turns words into the arguments that they may become. What cannot be known is left as a mark."""

import re
from itertools import product
from math import prod
from typing import Protocol

from ..limits import MAX_ARGV, Budget
from ..placeholders import DOWNLOAD, NAME, STAR, UNKNOWN, WORDS, derived_from, is_arbitrary
from .braces import expand_braces
from .scope import AMBIENT, ARGUMENTS, CWD, DEFAULT_IFS, MAX_VALUES, Scope, Value
from .syntax import Computed, Node, Parameter, Part, ProcessSubstitution, Substitution, Text, Word

_BREAK = "\ud810"  # between two fields
_KEEP = "\ud811"  # keeps a field that is empty but quoted
_ACTIVE = re.compile(r"[{*?\[~]")
_ONE_CHARACTER = re.compile(r"\?|\[[^\[\]]+\]+")
_TILDE = re.compile(r"~([\w+-]*)(?=/|\Z)")


class Runner(Protocol):
    """What expansion needs from whoever follows the script."""

    scope: Scope
    budget: Budget

    def capture(self, body: Node) -> list[str]: ...
    def open_pipe(self, part: ProcessSubstitution) -> str: ...
    def doubt(self, what: str) -> None: ...


class Expander:
    """Expands words in the runner's scope. The runner follows each substitution as it is met."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._scope = runner.scope
        self._budget = runner.budget

    def argvs(self, words: list[Word]) -> list[list[str]]:
        """Every argument list that the words may give."""
        choices: list[list[list[str]]] = []
        for word in words:
            first = word[0]
            if len(word) == 1 and isinstance(first, Text) and (first.quoted or not _ACTIVE.search(first.text)):
                choices.append([[first.text]])
                continue
            for piece in expand_braces(word, self._budget):
                choices.append([_fields(text) for text in self._word(piece, split=True)])
        self._budget.spend(len(choices))
        if _too_many([len(choice) for choice in choices]):
            choices = [choice if len(choice) == 1 else [_blur(choice)] for choice in choices]
        return [[field for fields in chosen for field in fields] for chosen in product(*choices)]

    def texts(self, word: Word) -> list[str]:
        """Every value of a word that is not split, as in an assignment."""
        return [text.replace(_KEEP, "").replace(_BREAK, " ") for text in self._word(word, split=False)]

    def _word(self, word: Word, split: bool, is_operand: bool = False) -> list[str]:
        choices = []
        first = word[0] if word else None
        if isinstance(first, Text) and not first.quoted and (tilde := _TILDE.match(first.text)):
            choices.append(self._home(tilde[1]))
            word = (Text(first.text[tilde.end() :], False), *word[1:])
        choices += [self._part(part, split, is_operand) for part in word]
        if _too_many([len(choice) for choice in choices]):
            vague = WORDS if split else ""
            choices = [choice if len(choice) == 1 else [derived_from(*choice) + vague] for choice in choices]
        if sum(max(map(len, choice)) for choice in choices) > MAX_ARGV * 2:
            return [WORDS]
        texts = ["".join(chosen) for chosen in product(*choices)]
        self._budget.spend(len(word) + len(texts), characters=sum(map(len, texts)))
        return texts

    def _home(self, user: str) -> list[str]:
        variable = {"": "HOME", "+": CWD, "-": "OLDPWD"}.get(user)
        return self._scope.texts(variable) if variable else ["/root" if user == "root" else f"/home/{user}"]

    def _part(self, part: Part, split: bool, is_operand: bool) -> list[str]:
        match part:
            case Text(text, quoted) if is_operand:
                return [self._result(text, quoted, split)]
            case Text(text, quoted):
                return [_KEEP + text if quoted else _pattern(text) if split else text]
            case Parameter():
                return list(dict.fromkeys(self._parameter(part, split)))
            case Substitution(body, quoted):
                return [self._result(text.rstrip("\n"), quoted, split) for text in self._runner.capture(body)]
            case ProcessSubstitution():
                return [self._runner.open_pipe(part)]
            case Computed(inner):
                self._word(inner, split=False)
                return [NAME]

    def _result(self, text: str, quoted: bool, split: bool) -> str:
        """What becomes of an expansion's text: outside quotes it is split into fields, which are patterns."""
        self._budget.spend(characters=len(text))
        if quoted or not split:
            return _KEEP + text.replace(WORDS, UNKNOWN)
        separators = self._scope.texts("IFS")
        if len(separators) > 1 or is_arbitrary(separators[0]):
            return derived_from(text) + WORDS
        text = text.replace(UNKNOWN, WORDS).replace(DOWNLOAD, DOWNLOAD + WORDS)
        self._budget.spend(characters=len(separators[0]) * 8)
        return _pattern(text.translate(dict.fromkeys(map(ord, separators[0]), _BREAK)))

    def _parameter(self, part: Parameter, split: bool) -> list[str]:
        subscript = self.texts(part.subscript)[0] if part.subscript else ""
        values = [chosen for value in self._values(part) for chosen in _select(value, part.name, subscript)]
        if not part.operator:
            return [self._value(value, part, subscript, split) for value in values]
        with self._scope.maybe(), self._budget:
            operands = self._word(part.operand, split, is_operand=True)
        operands = [_KEEP + operand for operand in operands] if part.quoted else operands
        kind = part.operator.removeprefix(":")
        if kind == "+":
            return [self._result("", part.quoted, split), *operands]
        if kind in ("-", "="):
            return self._defaulted(part, subscript, values, operands, split)
        if kind == "?":
            kept = [value for value in values if value or part.operator == "?"] or [UNKNOWN]
            return [self._value(value, part, subscript, split) for value in kept]
        if kind == "@P":
            self._runner.doubt("a variable that is expanded as a prompt")
        many = WORDS if "@" in (part.name, subscript) else ""
        origin = derived_from(*("".join(value) for value in values))
        return [self._result(origin, part.quoted, split) + many]

    def _defaulted(
        self, part: Parameter, subscript: str, values: list[Value], operands: list[str], split: bool
    ) -> list[str]:
        kept = [value for value in values if value != AMBIENT and (value or ":" not in part.operator)]
        results = [self._value(value, part, subscript, split) for value in kept]
        if all(value and not is_arbitrary("".join(value)) and value != ("",) for value in values):
            return results
        if part.operator.endswith("="):
            assigned = [text.replace(_KEEP, "").replace(_BREAK, " ") for text in operands]
            self._scope.set(part.name, [UNKNOWN] if subscript else [*kept, *assigned])
            return results + [self._result(text, part.quoted, split) for text in assigned]
        return results + operands

    def _values(self, part: Parameter) -> tuple[Value, ...]:
        is_argument = part.name in ("@", "*") or (part.name.isdigit() and part.name != "0")
        return self._scope.get(ARGUMENTS if is_argument else part.name)

    def _value(self, value: Value, part: Parameter, subscript: str, split: bool) -> str:
        if isinstance(value, str):
            return self._result(value, part.quoted, split)
        self._budget.spend(len(value) // 8)
        if not part.quoted:
            return _BREAK.join(self._result(item, False, split) for item in value)
        if "@" in (part.name, subscript):
            return _KEEP + (_BREAK + _KEEP).join(value) if value else ""
        joins_with_space = self._scope.get("IFS") == (DEFAULT_IFS,)
        return _KEEP + (" ".join(value).replace(WORDS, UNKNOWN) if joins_with_space else UNKNOWN)


def _select(value: Value, name: str, subscript: str) -> list[Value]:
    """The item, or all items, that a parameter picks from a value."""
    if name in ("@", "*") or subscript in ("@", "*"):
        return [value if isinstance(value, tuple) else (WORDS,) if is_arbitrary(value) else (value,)]
    if isinstance(value, str):
        return [value] if not subscript else [value, ""]
    if subscript or (len(name) > 4 and name.isdigit()):
        return [*value, ""] if len(value) < MAX_VALUES else [UNKNOWN]
    index = int(name) - 1 if name.isdigit() else 0
    # After an item that may be any number of words, no position is certain.
    if any(WORDS in item or STAR in item for item in value[:index]):
        return [UNKNOWN]
    return [value[index] if index < len(value) else ""]


def _too_many(counts: list[int]) -> bool:
    several = [count for count in counts if count > 1]
    return len(several) > 8 or prod(several) > MAX_VALUES * 2


def _blur(choice: list[list[str]]) -> list[str]:
    origin = derived_from(*(field for fields in choice for field in fields))
    return [origin if all(len(fields) == 1 and WORDS not in fields[0] for fields in choice) else origin + WORDS]


def _pattern(text: str) -> str:
    return _ONE_CHARACTER.sub(NAME, text).replace("*", STAR)


def _fields(text: str) -> list[str]:
    return [field.replace(_KEEP, "") for field in text.split(_BREAK) if field]
