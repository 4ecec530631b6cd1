"""The form of policy.yaml."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from stockade.loading.lookalikes import COMMAS, Scalar, refuse_disguise
from stockade.spec.fields import Exact, Filled, Text, matching, repeats
from stockade.spec.mistakes import KeyPath, Mistake, refuse
from stockade.spec.model import Blank, Model

from ..ruling import Verdict
from .catalogue import RESERVED_IDS

_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_PIECE = re.compile(rf"[^\s,{COMMAS}]+")
_AMBIGUOUS = "Could be one item or several. Put a comma between items, in brackets, or quotes around one."


def _unreserved(rule_id: str) -> str:
    if rule_id in RESERVED_IDS:
        raise ValueError(f"{rule_id} is the id of a built-in rule, which cannot be changed. Choose another.")
    return rule_id


def _words(value: object) -> object:
    if not isinstance(value, str):
        return value
    for word in (words := value.split()):
        refuse_disguise(value, word)
        if re.fullmatch(r"""(--)?\w[\w-]*,|["'].*""", word):
            raise ValueError("Commas and quotes would be part of the words. Write a list, like [make, deploy].")
    return words


def _matchable(words: tuple[str, ...]) -> tuple[str, ...]:
    """A rule that can never match would look like protection and give none."""
    if not words:
        raise ValueError("Names no program. Give one, like [psql] or [make, deploy].")
    if re.search(rf"[\s,{COMMAS}]", words[0]) or words[0].endswith("/"):
        raise ValueError("The first item must be one program. Give each word as an item: [make, deploy].")
    if any("*" in word for word in words):
        raise ValueError("Words are matched exactly, without wildcards. Further arguments always match.")
    return words


def _some(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise ValueError("Has no values, so the rule would never apply. Give one.")
    return values


def _values(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _value(value: object) -> object:
    if isinstance(value, Blank) and not value:
        raise ValueError('Has no value. Write it like {phase: plan}, with a space after the colon, or "" for none.')
    refuse_disguise(value)
    return value


def _may_be_several(value: object) -> bool:
    """Whether a comma or the brackets may have been forgotten."""
    if not isinstance(value, Scalar) or value.quoted or len(_PIECE.findall(value)) < 2:
        return False
    return value.in_brackets or bool(re.search(f"[,{COMMAS}]", value))


def _ambiguous(command: object, when: Mapping[str, object]) -> Iterator[KeyPath]:
    words = command if isinstance(command, list) else []
    yield from (("command", at) for at, word in enumerate(words) if at and _may_be_several(word) and word.in_brackets)
    yield from (("when", key) for key, values in when.items() if any(map(_may_be_several, _values(values))))


def _both_readings(values: object) -> list[object]:
    several = (str(value) for value in _values(values) if _may_be_several(value))
    return [*_values(values), *(piece for value in several for piece in _PIECE.findall(value))]


_SCALAR = ["string", "number", "boolean"]
_RuleId = Annotated[
    str,
    BeforeValidator(matching(_ID, "Expected up to 64 letters, digits, - _ and ., like no-prod-db.")),
    AfterValidator(_unreserved),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_ID}$"}),
]
_Command = Annotated[
    tuple[Exact, ...],
    BeforeValidator(_words),
    AfterValidator(_matchable),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": _SCALAR}, "minItems": 1}),
]
_Values = Annotated[
    tuple[Annotated[Text, BeforeValidator(_value)], ...],
    BeforeValidator(_values),
    AfterValidator(_some),
    WithJsonSchema({"type": ["array", *_SCALAR], "items": {"type": _SCALAR}, "minItems": 1}),
]
_Verdict = Annotated[Verdict, WithJsonSchema({"enum": [verdict.value for verdict in Verdict]})]


class Rule(Model):
    """A rule that is added to the built-in ones."""

    never_blank = ("command", "when")

    id: _RuleId = Field(description="Names the rule in verdicts, the journal and metrics.")
    command: _Command | None = Field(default=None, description="A program and words of its arguments.")
    when: dict[Exact, _Values] = Field(
        default_factory=dict, description="Context that the caller must have given: a value, or any of a list."
    )
    verdict: _Verdict = Field(description="What a match gets. The strictest match wins.")
    reason: Filled | None = Field(default=None, description="Shown to the model: say what to do instead.")

    @functools.cached_property
    def readings(self) -> list[tuple[str, ...]]:
        """The command. A rule that restricts also takes an item with spaces for several, as in [git, push --force]."""
        words = self.command or ()
        apart = (_PIECE.findall(word) if re.search(rf"[\s{COMMAS}]", word) else [word] for word in words)
        other = tuple(piece for pieces in apart for piece in pieces)
        # An accent may be saved as a character of its own.
        composed = tuple(unicodedata.normalize("NFC", word) for word in other)
        return [words] if self.verdict is Verdict.allow else list(dict.fromkeys([words, other, composed]))

    @model_validator(mode="before")
    @classmethod
    def _settle_doubts(cls, rule: object) -> object:
        """To guess at an `allow` rule could admit too much. The others can take both readings."""
        if not (isinstance(rule, Mapping) and isinstance(when := rule.get("when", {}), Mapping)):
            return rule
        if rule.get("verdict") == Verdict.allow.value:
            refuse(Mistake(path, _AMBIGUOUS) for path in _ambiguous(rule.get("command"), when))
            return rule
        return {**rule, "when": {key: _both_readings(values) for key, values in when.items()}} if when else rule

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.command is None and not self.when:
            raise ValueError("Needs `command`, `when` or both. For every command, set `default`.")
        return self


def _unique(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    refuse(repeats([rule.id for rule in rules], "Another rule has the id {}. Give each its own.", "id"))
    return rules


class Policy(Model):
    """The operator's rules for commands."""

    default: _Verdict = Field(default=Verdict.allow, description="The verdict where no rule matches.")
    rules: Annotated[tuple[Rule, ...], AfterValidator(_unique)] = Field(
        default=(), description="Added to the built-in rules, which they cannot loosen."
    )
