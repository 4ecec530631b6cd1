"""The syntax tree of a shell script, reduced to what decides which commands run."""

from __future__ import annotations

from dataclasses import dataclass, field


class Unparsed(Exception):
    """The text is not shell syntax that can be read with certainty."""


@dataclass(slots=True)
class Text:
    text: str
    quoted: bool


@dataclass(slots=True)
class Parameter:
    name: str
    quoted: bool
    subscript: Word = ()
    operator: str = ""
    operand: Word = ()


@dataclass(slots=True)
class Substitution:
    body: Node
    quoted: bool


@dataclass(slots=True)
class ProcessSubstitution:
    body: Node
    reads_pipe: bool


@dataclass(slots=True)
class Computed:
    """Arithmetic or an extended pattern. Only the substitutions inside it matter."""

    inner: Word


Part = Text | Parameter | Substitution | ProcessSubstitution | Computed
Word = tuple[Part, ...]


@dataclass(slots=True)
class Assignment:
    name: str
    appends: bool
    subscript: Word | None
    value: Word | list[Word]


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Word  # of a heredoc, the body


@dataclass(slots=True)
class Simple:
    assignments: list[Assignment] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    declared: list[Assignment] = field(default_factory=list)  # arguments of export, local and the like


@dataclass(slots=True)
class Block:
    items: list[Node]


@dataclass(slots=True)
class Pipeline:
    stages: list[Node]


@dataclass(slots=True)
class Chain:
    first: Node
    rest: list[tuple[str, Node]]  # each with the && or || before it


@dataclass(slots=True)
class Subshell:
    body: Node
    background: bool = False


@dataclass(slots=True)
class Choice:
    """An if or a case: tests in order, each with the body that it selects."""

    arms: list[tuple[Node, Node]]
    otherwise: Node


@dataclass(slots=True)
class Loop:
    body: Node
    variable: str | None = None
    words: list[Word] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Function:
    name: str
    body: Node


@dataclass(slots=True)
class Expansions:
    """Words that are expanded but not run, as in [[ ]] and (( ))."""

    words: list[Word]


@dataclass(slots=True)
class Redirected:
    body: Node
    redirects: list[Redirect]


Node = Simple | Block | Pipeline | Chain | Subshell | Choice | Loop | Function | Expansions | Redirected


def bare(word: Word) -> str | None:
    """The text of a word that has no quoting and no expansion."""
    if len(word) == 1 and isinstance(word[0], Text) and not word[0].quoted:
        return word[0].text
    return None
