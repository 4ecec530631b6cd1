"""The form of policy.yaml."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from stockade.fields import Filled, Text, matching, repeats
from stockade.mistakes import refuse
from stockade.model import Model

from ..ruling import Verdict
from .catalogue import RESERVED_IDS

_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def _unreserved(rule_id: str) -> str:
    if rule_id in RESERVED_IDS:
        raise ValueError(f"{rule_id} is the id of a built-in rule, which cannot be changed. Choose another.")
    return rule_id


def _words(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _matchable(words: tuple[str, ...]) -> tuple[str, ...]:
    """A rule that can never match would look like protection and give none."""
    if not words:
        raise ValueError("Names no program. Give one, like [psql] or [make, deploy].")
    if re.search(r"[\s,]", words[0]) or words[0].endswith("/"):
        raise ValueError("The first item must be one program. Give each word as an item: [make, deploy].")
    if any("*" in word for word in words):
        raise ValueError("Words are matched exactly, without wildcards. Further arguments always match.")
    return words


def _some(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise ValueError("Has no values, so the rule would never apply. Give one.")
    return values


def _values(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


_SCALAR = ["string", "number", "boolean"]
_RuleId = Annotated[
    str,
    BeforeValidator(matching(_ID, "Expected up to 64 letters, digits, - _ and ., like no-prod-db.")),
    AfterValidator(_unreserved),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_ID}$"}),
]
_Command = Annotated[
    tuple[Filled, ...],
    BeforeValidator(_words),
    AfterValidator(_matchable),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": _SCALAR}, "minItems": 1}),
]
_Values = Annotated[
    tuple[Text, ...],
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
    when: dict[Filled, _Values] = Field(
        default_factory=dict, description="Context that the caller must have given: a value, or any of a list."
    )
    verdict: _Verdict = Field(description="What a match gets. The strictest match wins.")
    reason: Filled | None = Field(default=None, description="Shown to the model: say what to do instead.")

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
