"""Reads the shell's grammar: lists, pipelines, compound commands and functions.

It raises Unparsed wherever it cannot be sure how the shell would read the text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from ..limits import Budget
from ..placeholders import show
from .commands import CommandReader
from .syntax import (
    Block,
    Chain,
    Choice,
    Expansions,
    Function,
    Loop,
    Node,
    Parameter,
    Pipeline,
    Redirected,
    Subshell,
    Unparsed,
    Word,
    bare,
)

_END = r"(?=[ \t\n;&|()]|[<>](?!\()|\Z)"
_OPENER = re.compile(rf"\(|(?:\{{|\[\[|if|while|until|for|select|case|function|coproc){_END}")
_CLOSER = re.compile(rf"\)|;;&?|;&|\Z|(?:\}}|then|elif|else|fi|do|done|esac){_END}")
_PREFIX = re.compile(rf"(?:!|time(?:[ \t]+-p)?(?:[ \t]+--)?(?![ \t]+-)){_END}")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_SEMICOLON = re.compile(r";(?![;&])")
_IN = re.compile(f"in{_END}")
_ESAC = re.compile(f"esac{_END}")
_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_COPROC_NAME = re.compile(rf"\w+[ \t]+(?={_OPENER.pattern})")
_TO_NEXT_COMMAND = re.compile(rf"(?:\{{|!|if|then|elif|else|while|until|do){_END}|[^\n;&|()`]*+[\n;&|()`]")
_TEST_OPERATOR = re.compile(r"(?:[ \t|]|\\\n|&&|[<>](?!\())*+")


def parse(text: str, budget: Budget, posix: bool = False) -> tuple[Block, str | None]:
    """The script, or as much of it as can be read and its first mistake.

    A shell runs the commands before a mistake, and may make sense of those around and after it.
    """
    done = Block([])
    parser = Parser(text, budget, posix)
    try:
        parser.script(done)
    except Unparsed as mistake:
        done.items += [Choice([(Block([]), piece)], Block([])) for piece in parser.salvage()]
        return done, str(mistake)
    return done, None


class Parser(CommandReader):
    """Reads one text, once. Raises Unparsed at a mistake, and TooComplex when the budget is spent."""

    _item_at = 0  # where the script's latest item starts

    def salvage(self) -> Iterator[Node]:
        """After a mistake: read on from each place where a command may start, within the one that failed."""
        while True:
            yield from (command for command in self.begun if command.words)
            self.budget.spend(characters=self.at - self._item_at)
            self.at = self._item_at
            if not self.match(_TO_NEXT_COMMAND):
                return
            self.heredocs, self.in_substitution = [], False
            piece, self._item_at, self.begun = Block([]), self.at, []
            with suppress(Unparsed):
                self.script(piece)
            yield piece

    def script(self, into: Block | None = None) -> Node:
        block, closer = self._block(into)
        if closer:
            self.fail(f"{closer} is unexpected")
        return block

    def substitution(self) -> Node:
        outer = self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        body, _ = self._until(")")
        if self.heredocs:
            self.fail("a heredoc has no body")
        self.heredocs, self.in_substitution = outer
        return body

    def _until(self, *closers: str) -> tuple[Block, str]:
        block, closer = self._block()
        if closer not in closers:
            self.fail(f"{closers[-1]} is missing")
        return block, closer

    def _block(self, into: Block | None = None) -> tuple[Block, str]:
        block = into or Block([])
        with self.budget:
            self.newlines()
            while True:
                if into:
                    self._item_at, self.begun = self.at, []
                if closer := self.match(_CLOSER):
                    return block, closer[0]
                item = self._chain()
                background = self.take("&")
                block.items.append(Subshell(item, background=True) if background else item)
                separated = background or self.match(_SEMICOLON)
                if not (self.newlines() or separated or _CLOSER.match(self.text, self.at)):
                    self._unexpected()

    def _unexpected(self) -> None:
        self.fail(f"{show(self.text[self.at : self.at + 1]) or 'the end'} is unexpected")

    def _chain(self) -> Node:
        first = self._pipeline()
        rest = []
        while operator := self.match(_AND_OR):
            self.newlines()
            rest.append((operator[0], self._pipeline()))
        return Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        while self.match(_PREFIX):
            self.blanks()
        stages = [self._command()]
        while self.match(_PIPE):
            self.newlines()
            stages.append(self._command())
        return Pipeline(stages) if len(stages) > 1 else stages[0]

    def _command(self) -> Node:
        self.budget.spend()
        opener = _OPENER.match(self.text, self.at)
        if opener and not (self.posix and opener[0] in ("[[", "function", "select", "coproc")):
            return self._redirected(self._compound(opener[0]))
        command = self.simple()
        if len(command.words) == 1 and self.match(_PARENTHESES):
            return self._function(command.words[0])
        if not (command.words or command.assignments or command.redirects):
            self._unexpected()
        return command

    def _redirected(self, body: Node) -> Node:
        redirects = []
        self.blanks()
        while redirect := self.redirect():
            redirects.append(redirect)
            self.blanks()
        return Redirected(body, redirects) if redirects else body

    def _compound(self, opener: str) -> Node:
        if not self.posix and (computed := self.arithmetic()):
            return Expansions([(computed,)])
        self.take(opener)
        match opener:
            case "(":
                return Subshell(self._until(")")[0])
            case "{":
                return self._until("}")[0]
            case "while" | "until":
                return Loop(Block(self._until("do")[0].items + self._until("done")[0].items))
            case "for" | "select":
                return self._for()
            case "function":
                name = self.required_word()
                self.match(_PARENTHESES)
                return self._function(name)
        return {"if": self._if, "case": self._case, "[[": self._test, "coproc": self._coproc}[opener]()

    def _function(self, name: Word) -> Function:
        self.newlines()
        with self.budget:
            return Function(bare(name) or self.fail("a function's name is not plain"), self._command())

    def _coproc(self) -> Node:
        self.blanks()
        if not _OPENER.match(self.text, self.at):
            self.match(_COPROC_NAME)
        with self.budget:
            return Pipeline([Expansions([]), self._command()])

    def _if(self) -> Choice:
        arms: list[tuple[Node, Node]] = []
        closer = "elif"
        while closer == "elif":
            test, _ = self._until("then")
            body, closer = self._until("elif", "else", "fi")
            arms.append((test, body))
        return Choice(arms, self._until("fi")[0] if closer == "else" else Block([]))

    def _for(self) -> Loop:
        self.blanks()
        header = self.arithmetic()
        variable = None if header else bare(self.required_word()) or self.fail("for needs a name")
        words: list[Word] = [(header or Parameter("@", quoted=True),)]
        self.newlines()
        if self.match(_IN):
            words.clear()
            self.blanks()
            while word := self.word():
                words.append(word)
                self.blanks()
        self.take(";")
        self.newlines()
        if self.take("{"):
            return Loop(self._until("}")[0], variable, words)
        if self._until("do")[0].items:
            self.fail("do is missing")
        return Loop(self._until("done")[0], variable, words)

    def _case(self) -> Node:
        subject = Expansions([self.required_word()])
        self.newlines()
        if not self.match(_IN):
            self.fail("in is missing")
        arms: list[tuple[Node, Node]] = []
        closers = set()
        self.newlines()
        while "esac" not in closers and not self.match(_ESAC):
            patterns = self._patterns()
            body, closer = self._until(";;", ";&", ";;&", "esac")
            arms.append((patterns, body))
            closers.add(closer)
            if closer != "esac":
                self.newlines()
        choice = Choice(arms, Block([]))
        # Falling through runs several arms in a row, as a loop would.
        return Block([subject, Loop(choice) if closers & {";&", ";;&"} else choice])

    def _patterns(self) -> Expansions:
        self.take("(")
        patterns = []
        while True:
            patterns.append(self.required_word())
            self.blanks()
            if self.take(")"):
                return Expansions(patterns)
            if not self.take("|"):
                self._unexpected()

    def _test(self) -> Expansions:
        words: list[Word] = []
        depth = 0
        while True:
            self.match(_TEST_OPERATOR)
            char = self.text[self.at : self.at + 1]
            if char == "\n":
                self.newlines()
            elif char in ("(", ")") or (depth and char in (";", "&")):
                self.budget.spend()
                self.at += 1
                depth += (char == "(") - (char == ")")
            elif char == "#" or not (word := self.word()):
                self.fail("]] is missing")
            elif bare(word) == "]]" and not depth:
                return Expansions(words)
            else:
                words.append(word)
