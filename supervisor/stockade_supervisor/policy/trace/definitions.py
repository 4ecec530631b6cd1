"""The code that a script has stored to run later."""

from ..shell.syntax import Function


def marker(name: str) -> str:
    """The variable that tells whether a function is sure to be defined."""
    return f"{name}()"


class Definitions:
    """Functions, aliases and traps. A name keeps every body that it had on any path."""

    def __init__(self) -> None:
        self.functions: dict[str, list[Function]] = {}
        self.aliases: dict[str, set[str]] = {}
        self.uncalled: dict[Function, None] = {}
        self.traps: dict[str, None] = {}
        self.count = 0  # grows with each new definition

    def define(self, function: Function) -> None:
        bodies = self.functions.setdefault(function.name, [])
        # Text that is evaluated in a loop is parsed anew in each round.
        if not any(known.body is function.body or known.body == function.body for known in bodies):
            bodies.append(function)
            self.uncalled[function] = None
            self.count += 1

    def alias(self, name: str, text: str) -> None:
        texts = self.aliases.setdefault(name, set())
        self.count += text not in texts
        texts.add(text)
