"""Reads simple commands, with their assignments, redirections and heredocs."""

import re
from dataclasses import dataclass

from ..limits import Budget
from .lexer import Lexer
from .syntax import Assignment, Redirect, Simple, Text, Word, bare

DECLARERS = frozenset({"declare", "export", "local", "readonly", "typeset"})

_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(r"([0-9]++|\{\w++\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|()(&>>?)", re.A)
_ASSIGNED = re.compile(r"([A-Za-z_]\w*+)(?=\+?=|\[)", re.A)
_EQUALS = re.compile(r"\+?=")
_DELIMITER = re.compile(r"""(?:[^ \t\n;&|<>()'"\\$`]|\\[^\n]|'[^'\n]*'|"[^"\\$`\n]*")++(?=[ \t\n;&|<>)]|\Z)""")
_DELIMITER_QUOTES = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")
_CONTINUED_SYNTAX = re.compile(r"[\w!{}\[+]*+\\\n(?:[\w+]|\\\n)*+", re.A)
_RESERVED = re.compile(r"[!{}]|\[\[|case|coproc|do|done|elif|else|esac|fi|for|function|if|select|then|time|until|while")


@dataclass(slots=True)
class _Heredoc:
    """A << whose body is due after the next line end."""

    redirect: Redirect
    delimiter: str
    quoted: bool


class CommandReader(Lexer):
    """The part of the parser that reads one simple command at a time."""

    def __init__(self, text: str, budget: Budget, posix: bool = False) -> None:
        super().__init__(text, budget, posix)
        self.heredocs: list[_Heredoc] = []
        self.in_substitution = False
        self.begun: list[Simple] = []  # within the script's latest item, finished or not

    def blanks(self) -> None:
        self.match(_BLANKS)

    def newlines(self) -> bool:
        """Pass blank lines and comments, and read the heredoc bodies that are due."""
        found = False
        self.blanks()
        while self.take("\n"):
            found = True
            self.budget.spend()
            for heredoc in self.heredocs:
                body = self._body(heredoc)
                heredoc.redirect.target = (Text(body, True),) if heredoc.quoted else self.reader(body).template()
            self.heredocs.clear()
            self.blanks()
        return found

    def required_word(self) -> Word:
        self.blanks()
        return self.word() or self.fail("a word is missing")

    def simple(self) -> Simple:
        command = Simple()
        self.begun.append(command)
        declares = False
        while True:
            self.blanks()
            if redirect := self.redirect():
                command.redirects.append(redirect)
                continue
            if not command.words:
                self._refuse_continued_syntax()
            if (declares or not command.words) and (assignment := self._assignment()):
                (command.declared if declares else command.assignments).append(assignment)
            elif word := self.word():
                declares = declares or (not command.words and bare(word) in DECLARERS)
                command.words.append(word)
            else:
                return command

    def redirect(self) -> Redirect | None:
        found = _REDIRECT.match(self.text, self.at)
        if not found or (self.posix and found[4]):
            return None
        self.at = found.end()
        redirect = Redirect(found[1] or "", found[2] or found[4], ())
        if redirect.operator not in ("<<", "<<-"):
            redirect.target = self.required_word()
            return redirect
        self.blanks()
        written = (self.match(_DELIMITER) or self.fail("a heredoc has no plain delimiter"))[0]
        delimiter = _DELIMITER_QUOTES.sub(lambda quoted: "".join(quoted.groups("")), written)
        self.heredocs.append(_Heredoc(redirect, delimiter, delimiter != written))
        return redirect

    def _refuse_continued_syntax(self) -> None:
        """The shell joins continued lines first, so keywords and assignments can be split across them."""
        if found := _CONTINUED_SYNTAX.match(self.text, self.at):
            following = self.text[found.end() : found.end() + 1]
            if _RESERVED.fullmatch(found[0].replace("\\\n", "")) or following in ("=", "[", "<", ">"):
                self.fail("a line is continued inside a keyword or an assignment")

    def _assignment(self) -> Assignment | None:
        name = _ASSIGNED.match(self.text, self.at)
        if not name or (self.posix and self.text[name.end()] != "="):
            return None
        self.at = name.end()
        subscript = self.enclosed("]", quoted=True) if self.take("[") else None
        appends = (self.match(_EQUALS) or self.fail("a program's name holds ["))[0] == "+="
        if not self.take("("):
            return Assignment(name[1], appends, subscript, self.word())
        items = []
        self.newlines()
        while not self.take(")"):
            items.append(self.required_word())
            self.newlines()
        if self.word():
            self.fail("text follows an array")
        return Assignment(name[1], appends, subscript, items)

    def _body(self, heredoc: _Heredoc) -> str:
        lines = []
        while self.at < len(self.text):
            line = self._line(joined=not heredoc.quoted)
            if heredoc.redirect.operator == "<<-" and line != heredoc.delimiter:
                line = line.lstrip("\t")
            if line == heredoc.delimiter:
                break
            if self.in_substitution and line.startswith(heredoc.delimiter) and ")" in line:
                # Shells, and versions of bash, disagree on whether this ends the heredoc.
                self.fail("a heredoc's delimiter shares its line with )")
            lines.append(line + "\n")
        self.budget.spend(len(lines) // 4)
        return "".join(lines)

    def _line(self, joined: bool) -> str:
        pieces: list[str] = []
        while True:
            end = self.text.find("\n", self.at)
            piece = self.text[self.at : end] if end >= 0 else self.text[self.at :]
            self.at = end + 1 if end >= 0 else len(self.text)
            if not joined or end < 0 or (len(piece) - len(piece.rstrip("\\"))) % 2 == 0:
                return "".join([*pieces, piece])
            pieces.append(piece[:-1])
