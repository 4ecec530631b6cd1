"""The values that each shell variable may have at one point of a script.

A change is logged where it is made, so a branch or a subshell costs only as much as it changes.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ..placeholders import NAME, UNKNOWN

HOME = "/home/agent"
CWD = "."  # the working folder is kept as a variable that no script can name
ARGUMENTS = "@"
DEFAULT_IFS = " \t\n"
AMBIENT = UNKNOWN * 3  # never set by the caller or the script, though the image may set it
MAX_VALUES = 32

Value = str | tuple[str, ...]  # a tuple is an array
Values = tuple[Value, ...]

_PRESET: dict[str, Value] = {"HOME": HOME, "IFS": DEFAULT_IFS, "SHELL": "/bin/bash", "BASH": "/bin/bash"}
_PRESET |= dict.fromkeys(("PATH", "USER", "UID", "EUID", "PPID", "RANDOM", "SECONDS", "HOSTNAME"), NAME)
_PRESET |= dict.fromkeys(("LINENO", "BASHPID", "BASH_SOURCE", "$", "?", "!", "#", "-"), NAME)
_SET_BY_SHELL = frozenset(
    [
        "_",
        "REPLY",
        "OPTARG",
        "MAPFILE",
        "FUNCNAME",
        "DIRSTACK",
        "BASH_REMATCH",
        "BASH_COMMAND",
        "BASH_ARGV",
        "BASH_EXECUTION_STRING",
    ]
)


class Variable(NamedTuple):
    """Every value that one name may have."""

    values: Values
    exported: bool = False
    process: int = 0  # how many programs deep it was set


Changes = dict[str, Variable]


def union(*groups: Iterable[Value]) -> Values:
    values = tuple(dict.fromkeys(value for group in groups for value in group))
    return values if len(values) <= MAX_VALUES else (*values[: MAX_VALUES - 1], UNKNOWN)


def _either(one: Variable, other: Variable) -> Variable:
    return Variable(union(one.values, other.values), one.exported and other.exported, other.process)


class Saved(NamedTuple):
    """A scope between two commands of a session."""

    variables: dict[str, Variable]
    sticky: frozenset[str] = frozenset()
    aliased: bool = False


class Scope:
    """All variables, with the arguments and the working folder among them. Every name has at least one value."""

    def __init__(self, env: Mapping[str, str], cwd: str) -> None:
        self._variables = {name: Variable((value,), True) for name, value in env.items()}
        self._variables[CWD] = self._variables["PWD"] = Variable((cwd,), True)
        self._undo_logs: list[dict[str, Variable | None]] = []
        self._trails: list[Changes] = []
        self._process = 0
        self._cleared_at = 0
        self.sticky: set[str] = set()  # an assignment may not replace what these hold
        self.aliased = False  # any assignment may have changed any variable

    def get(self, name: str) -> Values:
        if self.aliased and name.isidentifier():
            return union(self._find(name).values, [UNKNOWN])
        return self._find(name).values

    def texts(self, name: str) -> list[str]:
        """The values of $name, which for an array is its first item."""
        return [value if isinstance(value, str) else "".join(value[:1]) for value in self.get(name)]

    def covers(self, name: str, variable: Variable) -> bool:
        """Whether everything that `variable` may hold is already reckoned with."""
        values = self.get(name)
        return UNKNOWN in values or set(variable.values) <= set(values)

    def saved(self) -> "Saved":
        return Saved(dict(self._variables), frozenset(self.sticky), self.aliased)

    def resume(self, saved: "Saved") -> None:
        """Go on from there, but in this scope's folder."""
        self._variables = saved.variables | {name: self._variables[name] for name in (CWD, "PWD")}
        self.sticky, self.aliased = set(saved.sticky), saved.aliased

    def names(self) -> list[str]:
        return list(self._variables)

    def set(self, name: str, values: Iterable[Value], exported: bool | None = None) -> None:
        old = self._find(name)
        new = union(old.values, values) if name in self.sticky else union(values)
        self._change(name, Variable(new, old.exported if exported is None else exported, self._process))

    def _find(self, name: str) -> Variable:
        found = self._variables.get(name)
        if name in _SET_BY_SHELL:
            return Variable((UNKNOWN,))
        if found is None:
            return Variable((_PRESET.get(name, AMBIENT),), name in _PRESET, self._process)
        inherited = found.exported and (found.process >= self._cleared_at or name == CWD)
        return found if inherited or found.process == self._process else Variable((UNKNOWN,))

    def _change(self, name: str, new: Variable) -> None:
        if self._trails:
            trail = self._trails[-1]
            trail[name] = _either(trail.get(name) or self._find(name), new)
        self._put(name, new)

    def _put(self, name: str, new: Variable) -> None:
        if self._undo_logs:
            self._undo_logs[-1].setdefault(name, self._variables.get(name))
        self._variables[name] = new

    @contextmanager
    def maybe(self) -> Iterator[Changes]:
        """Code that may stop at any point: afterwards a variable may hold anything that it held meanwhile."""
        trail: Changes = {}
        self._trails.append(trail)
        yield trail
        self._trails.pop()
        for name, held in trail.items():
            self._change(name, _either(held, self._find(name)))

    @contextmanager
    def called_with(self, arguments: Iterable[Value]) -> Iterator[None]:
        """Like `maybe`, for code with arguments of its own, which the code around it never sees."""
        outer = self._find(ARGUMENTS)
        with self.maybe() as trail:
            self.set(ARGUMENTS, arguments)
            yield
            del trail[ARGUMENTS]
            self._put(ARGUMENTS, outer)

    @contextmanager
    def branch(self) -> Iterator[Changes]:
        """Code whose changes are taken back, and handed out for `merge`."""
        changes: Changes = {}
        self._undo_logs.append({})
        yield changes
        for name, old in self._undo_logs.pop().items():
            changes[name] = self._variables.pop(name)
            if old is not None:
                self._variables[name] = old

    def merge(self, branches: list[Changes]) -> None:
        """Continue after exactly one of these branches ran."""
        outcomes: dict[str, list[Variable]] = {}
        for changes in branches:
            for name, variable in changes.items():
                outcomes.setdefault(name, []).append(variable)
        for name, variables in outcomes.items():
            merged = self._find(name) if len(variables) < len(branches) else variables[0]
            for variable in variables:
                merged = _either(merged, variable)
            self._change(name, merged)

    @contextmanager
    def child(self, program: bool = False, clears_env: bool = False) -> Iterator[None]:
        """A subshell or, with `program`, a process that inherits only what is exported."""
        outer = self._process, self._cleared_at
        self._process += program
        if clears_env:
            self._cleared_at = self._process
        self._trails.append({})
        with self.branch():
            yield
        self._trails.pop()
        self._process, self._cleared_at = outer

    def lend(self, name: str, values: Iterable[Value]) -> Variable:
        """Export a value for one command. Returns what `restore` needs afterwards."""
        old = self._find(name)
        self._put(name, Variable(union(values), True, self._process))
        return old

    def restore(self, name: str, old: Variable) -> None:
        self._put(name, old)
