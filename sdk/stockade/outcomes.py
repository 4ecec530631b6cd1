"""The words in which results, sandboxes and metrics are reported."""

from enum import StrEnum


class Outcome(StrEnum):
    EXITED = "exited"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    BLOCKED = "blocked"
    APPROVAL_REQUIRED = "approval_required"
    ERROR = "error"


class Isolation(StrEnum):
    DOCKER = "docker"
    GVISOR = "gvisor"
    BUBBLEWRAP = "bubblewrap"
    NONE = "none"


class State(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    EXPIRED = "expired"
    QUARANTINED = "quarantined"
    SET_ASIDE = "set_aside"


EXIT_TIMED_OUT = 124
EXIT_FAILURE = 125
EXIT_REFUSED = 126
