"""The syntax tree of a shell script, reduced to what decides which commands run."""

from __future__ import annotations

from dataclasses import dataclass, field


class Unparsed(Exception):
    """The text is not shell syntax that can be read with certainty."""


@dataclass(slots=True)
class Text:
    """Literal characters, without their quotes."""

    text: str
    quoted: bool


@dataclass(slots=True)
class Parameter:
    """$name, or ${name[subscript]} with an operator such as :- and its operand."""

    name: str
    quoted: bool
    subscript: Word = ()
    operator: str = ""
    operand: Word = ()


@dataclass(slots=True)
class Substitution:
    """$(body) or `body`."""

    body: Node
    quoted: bool


@dataclass(slots=True)
class ProcessSubstitution:
    """<(body) or, with `reads_pipe`, >(body)."""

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
    """name=value, name+=value or name[subscript]=value. A list is an array's items."""

    name: str
    appends: bool
    subscript: Word | None
    value: Word | list[Word]


@dataclass(slots=True)
class Redirect:
    """As in 2>file. `descriptor` is "" where none is written."""

    descriptor: str
    operator: str
    target: Word  # of a heredoc, the body


@dataclass(slots=True)
class Simple:
    """One command: a program, builtin or function with its arguments, or assignments alone."""

    assignments: list[Assignment] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    declared: list[Assignment] = field(default_factory=list)  # arguments of export, local and the like


@dataclass(slots=True)
class Block:
    """Commands that run one after another."""

    items: list[Node]


@dataclass(slots=True)
class Pipeline:
    """Commands joined by |."""

    stages: list[Node]


@dataclass(slots=True)
class Chain:
    """Commands joined by && and ||."""

    first: Node
    rest: list[tuple[str, Node]]  # each with the && or || before it


@dataclass(slots=True)
class Subshell:
    """(body) or, with `background`, body &."""

    body: Node
    background: bool = False


@dataclass(slots=True)
class Choice:
    """An if or a case: tests in order, each with the body that it selects."""

    arms: list[tuple[Node, Node]]
    otherwise: Node


@dataclass(slots=True)
class Loop:
    """Any loop: its body runs any number of times, with `variable` set to one of `words`."""

    body: Node
    variable: str | None = None
    words: list[Word] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Function:
    """A definition. Two are equal only if they are the same object."""

    name: str
    body: Node


@dataclass(slots=True)
class Expansions:
    """Words that are expanded but not run, as in [[ ]] and (( ))."""

    words: list[Word]


@dataclass(slots=True)
class Redirected:
    """A compound command with redirections, as in { a; b; } >file."""

    body: Node
    redirects: list[Redirect]


Node = Simple | Block | Pipeline | Chain | Subshell | Choice | Loop | Function | Expansions | Redirected


def bare(word: Word) -> str | None:
    """The text of a word that has no quoting and no expansion."""
    if len(word) == 1 and isinstance(word[0], Text) and not word[0].quoted:
        return word[0].text
    return None
