"""Reads shell words: quoting, escapes, parameters and substitutions."""

import re
from abc import ABC, abstractmethod
from typing import NoReturn, Self

from ..limits import Budget
from . import escapes
from .syntax import Computed, Node, Parameter, Part, ProcessSubstitution, Substitution, Text, Unparsed, Word

_BARE = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_IN_BRACKETS = re.compile(r"""[^'"\\$`()\[\]}<>]+""")
_VARIABLE = re.compile(r"[A-Za-z_](?:\w|\\\n)*+|[0-9@*#?$!-]", re.A)
_BRACED = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|[0-9]+|[@*#?$!-])", re.A)
_OPERATOR = re.compile(r":?[-=+?]|@P|(?=[}:#%/^,@*])")
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.S)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.S)
_OPENERS = {")": "(", "]": "["}


class Lexer(ABC):
    """With `posix`, the text is read as dash reads it: without bash's additions."""

    def __init__(self, text: str, budget: Budget, posix: bool = False) -> None:
        budget.spend(characters=len(text))
        self.text = text
        self.at = 0
        self.budget = budget
        self.posix = posix
        self._not_arithmetic: set[int] = set()

    @abstractmethod
    def script(self) -> Node:
        """Read commands to the end of the text."""

    @abstractmethod
    def substitution(self) -> Node:
        """Read commands up to and including the closing parenthesis."""

    def fail(self, problem: str) -> NoReturn:
        self.budget.spend(characters=self.at // 16)
        line = self.text.count("\n", 0, self.at) + 1
        raise Unparsed(f"{problem} on line {line}")

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        if found:
            self.at += len(token)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def reader(self, text: str) -> Self:
        return type(self)(text, self.budget, self.posix)

    def word(self) -> Word:
        """Read one word, which is empty at an operator or the end."""
        parts: list[Part] = []
        while True:
            self.budget.spend()
            if run := self.match(_BARE):
                parts.append(Text(run[0], False))
            char = self.text[self.at : self.at + 1]
            if char in " \t\n;&|)":
                return tuple(parts)
            if char in "'\"\\$`":
                parts += self._special(quoted=False)
            elif process := self._process():
                parts.append(process)
            elif run and run[0][-1] in "?*+@!" and self.take("("):
                parts.append(Computed(self.enclosed(")", quoted=False)))
            else:
                return tuple(parts)

    def template(self, closing: str = "") -> Word:
        """Read the inside of double quotes or, without `closing`, the body of an unquoted heredoc."""
        parts: list[Part] = []
        while True:
            self.budget.spend()
            if run := self.match(_IN_QUOTES):
                parts.append(Text(run[0], True))
            char = self.text[self.at : self.at + 1]
            if char == closing:
                self.at += len(closing)
                return tuple(parts) or (Text("", True),)
            if not char:
                self.fail('a " is never closed')
            if not closing and (self.take('"') or self.take('\\"')):
                parts.append(Text('"' if char == '"' else '\\"', True))
            elif char == "`":
                parts.append(self._backticks(quoted=True, in_quotes=bool(closing)))
            else:
                parts += self._special(quoted=True)

    def enclosed(self, closing: str, quoted: bool) -> Word:
        """Read up to and including the bracket that closes one already read."""
        parts: list[Part] = []
        depth = 0
        with self.budget:
            while True:
                self.budget.spend()
                if run := self.match(_IN_BRACKETS):
                    parts.append(Text(run[0], quoted))
                char = self.text[self.at : self.at + 1]
                if not char:
                    self.fail(f"a {closing} is missing")
                if char in "'\"\\$`":
                    parts += self._special(quoted)
                elif not quoted and (process := self._process()):
                    parts.append(process)
                else:
                    self.at += 1
                    depth += (char == _OPENERS.get(closing)) - (char == closing)
                    if depth < 0:
                        return tuple(parts)
                    parts.append(Text(char, quoted))

    def arithmetic(self) -> Computed | None:
        """Read ((...)), or nothing if the parentheses turn out to open two subshells."""
        start = self.at
        if start in self._not_arithmetic or not self.take("(("):
            return None
        inner = self.enclosed(")", quoted=True)
        if self.take(")"):
            return Computed(inner)
        self._not_arithmetic.add(start)
        self.at = start
        return None

    def _process(self) -> ProcessSubstitution | None:
        reads_pipe = self.take(">(")
        return ProcessSubstitution(self.substitution(), reads_pipe) if reads_pipe or self.take("<(") else None

    def _special(self, quoted: bool) -> Word:
        char = self.text[self.at]
        if char == "$":
            return self._dollar(quoted)
        if char == "`":
            return (self._backticks(quoted, in_quotes=False),)
        self.at += 1
        if char == '"':
            return self.template('"')
        if char == "'":
            return self._single_quotes(quoted)
        escaped = self.text[self.at : self.at + 1]
        self.at += len(escaped)
        if escaped == "\n":
            return ()
        keeps_backslash = not escaped or (quoted and escaped not in '$`"\\')
        return (Text("\\" + escaped if keeps_backslash else escaped, True),)

    def _single_quotes(self, quoted: bool) -> Word:
        if quoted and self.posix:
            return (Text("'", True),)
        end = self.text.find("'", self.at)
        if end < 0:
            self.fail("a ' is never closed")
        inside, self.at = self.text[self.at : end], end + 1
        # In "${x:-'...'}" and in arithmetic, single quotes hide brackets but not substitutions.
        return self.reader(f"'{inside}'").template() if quoted else (Text(inside, True),)

    def _backticks(self, quoted: bool, in_quotes: bool) -> Substitution:
        found = self.match(_BACKTICKS) or self.fail("a ` is never closed")
        plain = {"\n": "", "$": "$", "`": "`", "\\": "\\", '"': '"' if in_quotes else '\\"'}
        inside = re.sub(r"(?s)\\(.)", lambda escape: plain.get(escape[1], escape[0]), found[1])
        return Substitution(self.reader(inside).script(), quoted)

    def _dollar(self, quoted: bool) -> Word:
        has_bash_quotes = not quoted and not self.posix
        if has_bash_quotes and (found := self.match(_ANSI_C)):
            return (Text(escapes.decode(found[1]), True),)
        self.at += 1
        if self.take("\\\n"):
            self.fail("a line is continued after $")
        if has_bash_quotes and self.take('"'):
            return self.template('"')
        if computed := self.arithmetic():
            return (computed,)
        if self.take("("):
            return (Substitution(self.substitution(), quoted),)
        if self.take("{"):
            return (self._braced(quoted),)
        if not self.posix and self.take("["):
            return (Computed(self.enclosed("]", quoted=True)),)
        if found := self.match(_VARIABLE):
            # Braces expand first, so $a{b,c} names the variables ab and ac.
            renamed = not quoted and self.text.startswith("{", self.at)
            return (Parameter(found[0].replace("\\\n", ""), quoted, operator="other" if renamed else ""),)
        return (Text("$", True),)

    def _braced(self, quoted: bool) -> Part:
        prefix, name = (self.match(_BRACED) or self.fail("${ is not followed by a name")).groups()
        subscript = self.enclosed("]", quoted=True) if self.take("[") else ()
        operator = (self.match(_OPERATOR) or self.fail("${ holds an unknown operator"))[0]
        is_offset = not operator and self.text.startswith(":", self.at)
        operand = self.enclosed("}", quoted or is_offset)
        if prefix == "#":
            return Computed(subscript + operand)
        if operator != "@P" and (prefix or (operand and not operator)):
            operator = "other"
        return Parameter(name, quoted, subscript, operator, operand)
