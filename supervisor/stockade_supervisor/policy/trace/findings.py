"""What following a command brings to light, for the rules to judge."""

from dataclasses import dataclass, field

from ..placeholders import show


@dataclass(slots=True)
class Command:
    """A program or builtin that may run. Its words may hold marks for text that is not known."""

    argv: list[str]
    program: str  # without its folder
    folders: list[str]  # where it may run
    subcommand_at: int | None = None  # where the program's own options end, if they are known
    is_plumbing: bool = False  # it only starts other commands, which are seen, or sets the shell's state
    removes_operands: bool = False  # stands for the effect of `find -delete`
    host: "Command | None" = None  # the `python -m` that runs it

    def __str__(self) -> str:
        return show(" ".join(self.argv[:20]))


@dataclass(slots=True)
class Findings:
    """All that may happen on any path through a command."""

    commands: list[Command] = field(default_factory=list)
    globbed: list[Command] = field(default_factory=list)  # those of them whose name is a pattern
    written: list[str] = field(default_factory=list)  # paths that output is redirected to
    mistakes: list[str] = field(default_factory=list)  # why a script could not be parsed
    doubts: list[str] = field(default_factory=list)  # code that is only known once the command runs
    downloads: list[str] = field(default_factory=list)  # programs that run downloaded code
    fork_bombs: list[str] = field(default_factory=list)
    limit: str | None = None  # the limit that stopped the trace
