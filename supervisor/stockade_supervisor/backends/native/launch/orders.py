"""What the supervisor and the launcher tell each other. Orders are marshalled, and reports are lines of JSON."""

from typing import Any, NamedTuple

LARGEST_JOB = 1 << 17
SIZE_BYTES = 4
"""A command's size comes before it."""
MOST_FILES = 250
"""Descriptors that come with a job: its link, stdin, stdout, stderr, and any that the command is to inherit."""

READY, BEGUN, EXITED, OVERDUE, FAILED, GONE = "ready", "begun", "exited", "overdue", "failed", "gone"
"""The first word of a report. The first process sends the others, and the launcher sends GONE, always and last."""


class Cell(NamedTuple):
    """What a run sees."""

    image: str
    """The folder that holds its files."""
    texts: dict[str, str]
    """Files to put into the image, by path."""
    scratch: list[tuple[str, str, bool]]
    """Folders in memory: the path, mount options, and whether it starts with the image's files."""
    binds: list[tuple[str, str, bool]]
    """Paths of the host: the target, the source, and whether it is read-only. A folder comes before what lies in it."""
    shm: int
    workdir: str
    hostname: str
    sysctls: dict[str, str]
    open_files: int


class Job(NamedTuple):
    """All that is fixed before the command is known."""

    name: str
    memory: int
    cpus: float
    pids: int
    user: tuple[int, int] | None
    """None stays the launcher's."""
    cell: tuple[Any, ...] | None
    """Without one it gets only the limits, for a command that makes its own namespaces."""
    inherited: list[int]
    """The numbers under which the command gets the further descriptors."""


class Command(NamedTuple):
    """What a first process is to start."""

    argv: list[str]
    env: dict[str, str]
    stdin: bool
    timeout: float
