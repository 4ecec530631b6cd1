"""What the earlier commands of a shell session have left, so that none hides what a later one runs."""

import copy
from collections.abc import Mapping

from ..placeholders import UNKNOWN
from ..shell.scope import ARGUMENTS, DEFAULT_IFS, Saved, Scope, Variable, union
from . import functions, shells
from .definitions import Definitions
from .walker import Walker


class ShellMemory:
    """A session's variables, functions and aliases. It serves one command at a time."""

    def __init__(self, env: Mapping[str, str]) -> None:
        scope = Scope(env, "/")
        scope.set("IFS", [DEFAULT_IFS])
        scope.set("0", ["sh"])
        scope.set(ARGUMENTS, [()])
        self._now = self._next = scope.saved(), Definitions()

    def follow(self, walker: Walker, argv: list[str]) -> None:
        """Follow `sh -c TEXT` as the session's next command."""
        walker.record(argv, is_plumbing=True)
        walker.scope.resume(self._now[0])
        walker.definitions, walker.may_be_dash = _copy(self._now[1]), True
        for hook in shells.HOOKS:
            shells.follow_hook(walker, hook)
        walker.source(argv[-1], "sh")
        self._next = walker.scope.saved(), _copy(walker.definitions)
        functions.finish(walker)

    def ran(self, *, to_its_end: bool) -> None:
        """The command that was last followed has run. If it broke off, any of its assignments may be the last."""
        (before, _), (after, definitions) = self._now, self._next
        if not to_its_end:
            variables = dict(after.variables)
            for name, new in after.variables.items():
                if (old := before.variables.get(name, Variable(()))) != new:
                    variables[name] = new._replace(values=union(old.values, new.values, [UNKNOWN]))
            after = Saved(variables, after.sticky, after.aliased)
        self._now = after, definitions

    def fingerprint(self) -> str:
        """Changes with anything that could give the same text another meaning."""
        saved, definitions = self._now
        return repr((saved.variables, definitions.functions, definitions.aliases))


def _copy(old: Definitions) -> Definitions:
    """Less what is yet to be followed: each command's own end sees to that."""
    new = Definitions()
    new.functions = {name: copy.copy(bodies) for name, bodies in old.functions.items()}
    new.aliases = {name: copy.copy(texts) for name, texts in old.aliases.items()}
    return new
