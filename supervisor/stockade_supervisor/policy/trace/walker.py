"""Walks a script's syntax tree along every path, keeping track of variables and of what is piped where.

Each step returns the text that the node may print, since a substitution or a shell may run that text.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from ..limits import Budget
from ..paths import program_name
from ..placeholders import DOWNLOAD, NAME, UNKNOWN, WORDS, derived_from, is_arbitrary
from ..shell import syntax
from ..shell.expansion import Expander
from ..shell.parser import parse
from ..shell.scope import CWD, Scope, union
from .definitions import Definitions, marker
from .findings import Command, Findings
from .setup_code import SET_UP
from .streams import Origin, Stream, Streams

# What dash reads differently from bash, such as ((a)): two subshells there, arithmetic here.
_BASHISM = re.compile(r"\$['\[]|(?<!\$)\(\(|\[\[|&>|\$\{[^}]{0,200}'|\w\[")
_LOOKED_UP = re.compile(rf"{NAME}/[\w./+-]+")
_SUBSCRIPT_CODE = re.compile(r"\w\[[^\]\[\n]{0,80}(?:\$\(|`)")


class Call(NamedTuple):
    """A function that is running, with the walker's counts at its start."""

    function: syntax.Function
    forks: int
    guards: int
    exits: int


class Walker(ABC):
    """The shell's state and control flow. What a command does is left to `run` and `execute`."""

    def __init__(self, scope: Scope, stdin: Stream) -> None:
        self.scope = scope
        self.budget = Budget()
        self.findings = Findings()
        self.expander = Expander(self)
        self.streams = Streams(scope, self.budget, self.expander, self.findings, stdin)
        self.definitions = Definitions()
        self.may_be_dash = False
        self.forks = 0  # pipelines and background jobs around this point
        self.guards = 0  # conditions around this point
        self.exits = 0  # how often return or exit was met
        self.calls: list[Call] = []
        self.expanding: set[str] = set()  # aliases around this point

    @abstractmethod
    def run(self, command: syntax.Simple) -> str:
        """Follow a simple command, whatever its name stands for."""

    @abstractmethod
    def execute(self, argv: list[str], host: Command | None = None) -> str:
        """Follow a program, as opposed to a function or builtin."""

    def record(self, argv: list[str], is_plumbing: bool = False) -> Command:
        command = Command(argv, program_name(argv[0]), self.scope.texts(CWD), is_plumbing=is_plumbing)
        self.budget.spend(1 + len(argv) * len(command.folders) // 4, characters=sum(map(len, argv)))
        self.findings.commands.append(command)
        return command

    def doubt(self, what: str, text: str = "") -> None:
        """Note code that cannot be known before it runs."""
        (self.findings.downloads if DOWNLOAD in text else self.findings.doubts).append(what)

    def check_subscripts(self, texts: Iterable[str]) -> None:
        """Arithmetic runs the substitution in 'a[$(cmd)]', though it is quoted."""
        if any(_SUBSCRIPT_CODE.search(text) for text in texts):
            self.doubt("a substitution inside a quoted array subscript")

    def source(self, text: str, reader: str) -> str:
        """Walk text that `reader` runs as shell code, in the current shell."""
        if is_arbitrary(text):
            self.doubt(f"the code given to {reader}", text)
        # Parsing goes on regardless: a known part may be worse than unknown.
        script, mistake = parse(text, self.budget)
        if mistake:
            self.findings.mistakes.append(mistake)
        if not (self.may_be_dash and _BASHISM.search(text)):
            return self.walk(script)
        as_dash = parse(text, self.budget, posix=True)[0]
        return self.choose([lambda: self.walk(script), lambda: self.walk(as_dash)])

    def capture(self, body: syntax.Node) -> list[str]:
        """Each text that a substitution may give."""
        match body:
            case syntax.Block([syntax.Chain(_, rest) as chain]) if all(operator == "||" for operator, _ in rest):
                with self.scope.child(), self.budget:
                    texts = self._links(chain)
                # These print nothing when they fail, as in `command -v python3 || command -v python`.
                are_alternatives = all(text in (SET_UP, NAME) or _LOOKED_UP.fullmatch(text) for text in texts[:-1])
                return texts if are_alternatives else [derived_from(*texts)]
        return [self._in_subshell(body)]

    def _in_subshell(self, body: syntax.Node) -> str:
        with self.scope.child():
            return self.walk(body)

    def open_pipe(self, part: syntax.ProcessSubstitution) -> str:
        if not part.reads_pipe:
            return self.streams.pipe(self._in_subshell(part.body))
        return self.streams.pipe(self._forked(part.body, Stream(Origin.PIPE)))

    def walk(self, node: syntax.Node) -> str:
        self.budget.spend()
        match node:
            case syntax.Simple():
                return self.run(node)
            case syntax.Block(items):
                with self.budget:
                    return "".join([self.walk(item) for item in items])
            case syntax.Subshell(body, background):
                return self._forked(body, self.streams.stdin) + UNKNOWN if background else self._in_subshell(body)
            case syntax.Expansions(words):
                for word in words:
                    self.check_subscripts(self.expander.texts(word))
                return ""
            case syntax.Function(name):
                self.budget.spend(len(self.definitions.functions.get(name, ())))
                self.scope.set(marker(name), [NAME])
                self.definitions.define(node)
                return ""
        return self._compound(node)

    def _compound(self, node: syntax.Pipeline | syntax.Chain | syntax.Choice | syntax.Loop | syntax.Redirected) -> str:
        match node:
            case syntax.Pipeline(stages):
                return self._pipeline(stages)
            case syntax.Chain():
                return derived_from(*self._links(node))
            case syntax.Choice():
                return self._choice(node)
            case syntax.Loop():
                return self._loop(node)
            case syntax.Redirected(body, redirects):
                outer = self.streams.stdin
                outputs = self.streams.open(redirects)
                self.streams.stdin = self.streams.stdin.shared()
                text = self.walk(body)
                self.streams.stdin = outer
                return self.streams.close(redirects, outputs, text)

    def _forked(self, body: syntax.Node, stdin: Stream, in_child: bool = True) -> str:
        outer, self.streams.stdin = self.streams.stdin, stdin
        self.forks += 1
        with self.scope.child() if in_child else self.scope.maybe():
            text = self.walk(body)
        self.forks -= 1
        self.streams.stdin = outer
        return text

    def _pipeline(self, stages: list[syntax.Node]) -> str:
        stream = self.streams.stdin
        for stage in stages:
            # zsh, and bash with lastpipe, run the last stage in the shell itself.
            stream = Stream(Origin.PIPE, self._forked(stage, stream, in_child=stage is not stages[-1]))
        return stream.text

    def _links(self, chain: syntax.Chain) -> list[str]:
        texts = [self.walk(chain.first)]
        runs: list[list[syntax.Node]] = []
        previous = ""
        for operator, node in chain.rest:
            if operator != previous:
                runs.append([])
            runs[-1].append(node)
            previous = operator
        self.guards += 1
        # Within a run of one operator, a command runs only after those before it.
        for run in runs:
            with self.scope.maybe():
                texts += [self.walk(node) for node in run]
        self.guards -= 1
        return texts

    def _choice(self, choice: syntax.Choice) -> str:
        texts, outcomes = [], []
        for index, (test, body) in enumerate([*choice.arms, (syntax.Expansions([]), choice.otherwise)]):
            # Only the first test is sure to run.
            with self.scope.maybe() if index else nullcontext():
                texts.append(self.walk(test))
            self.guards += 1
            with self.scope.branch() as changes:
                texts.append(self.walk(body))
            self.guards -= 1
            outcomes.append(changes)
        self.scope.merge(outcomes)
        return derived_from(*texts)

    def choose(self, ways: Sequence[Callable[[], str]]) -> str:
        """Follow each of several ways, of which exactly one is taken."""
        if len(ways) == 1:
            return ways[0]()
        texts, outcomes = [], []
        for way in ways:
            with self.scope.branch() as changes:
                texts.append(way())
            outcomes.append(changes)
        self.scope.merge(outcomes)
        return texts[0] if len(set(texts)) == 1 else derived_from(*texts)

    def _loop(self, loop: syntax.Loop) -> str:
        items = union(item.replace(WORDS, UNKNOWN) for argv in self.expander.argvs(loop.words) for item in argv)

        def once() -> str:
            if loop.variable:
                self.scope.set(loop.variable, items or [NAME])
            return self.walk(loop.body)

        self.guards += 1
        text = self.repeat(once)
        self.guards -= 1
        return text

    def repeat(self, step: Callable[[], str]) -> str:
        """Follow code that runs any number of times, until another round could show nothing new."""
        texts = []
        while True:
            before = self.definitions.count, self.streams.replaced, self.scope.aliased
            with self.scope.branch() as changes, self.scope.maybe():
                texts.append(step())
            self.budget.spend(len(changes))
            growing = [name for name, variable in changes.items() if not self.scope.covers(name, variable)]
            self.scope.merge([changes])
            if not growing and before == (self.definitions.count, self.streams.replaced, self.scope.aliased):
                return derived_from(*texts)
            if len(texts) > 2:
                for name in growing:
                    self.scope.set(name, [*self.scope.get(name), UNKNOWN])
