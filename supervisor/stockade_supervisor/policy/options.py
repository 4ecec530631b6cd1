"""Separates a program's leading options from its operands, as getopt does."""

from collections.abc import Sequence


class Options:
    """The options of one program that take a value, such as "-u --user". All others are flags.

    A trailing ? marks a value that can only be attached (-iX). With `abbreviated`, --us stands for --user.
    """

    def __init__(self, valued: str = "", abbreviated: bool = True) -> None:
        names = valued.split()
        self._valued = frozenset(name for name in names if not name.endswith("?"))
        self._attached = frozenset(name[:-1] for name in names if name.endswith("?"))
        self._long = [name for name in names if name.startswith("--")] if abbreviated else []

    def read(self, argv: Sequence[str], at: int = 1, until: Sequence[str] = ()) -> tuple[list[tuple[str, str]], int]:
        """Each option with its value, and the index of the first operand. Stops after one of `until`."""
        found: list[tuple[str, str]] = []
        while at < len(argv) and argv[at].startswith("-") and argv[at] != "-":
            word = argv[at]
            at += 1
            if word == "--":
                break
            *flags, (name, value) = self._long_option(word) if word[1] == "-" else self._cluster(word)
            if value is None:
                value = argv[at] if at < len(argv) else ""
                at += 1
            found += [*((flag, "") for flag, _ in flags), (name, value)]
            if name in until:
                break
        return found, min(at, len(argv))

    def _long_option(self, word: str) -> list[tuple[str, str | None]]:
        name, equals, value = word.partition("=")
        if name not in self._valued:
            name = next((full for full in self._long if full.startswith(name)), name)
        return [(name, None if name in self._valued and not equals else value)]

    def _cluster(self, word: str) -> list[tuple[str, str | None]]:
        found: list[tuple[str, str | None]] = []
        for letter in dict.fromkeys(word[1:]):
            name = f"-{letter}"
            if name in self._valued or name in self._attached:
                value = word[word.index(letter, 1) + 1 :]
                return [*found, (name, value or (None if name in self._valued else ""))]
            found.append((name, ""))
        return found
