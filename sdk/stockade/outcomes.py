"""The words in which results, sandboxes and metrics are reported."""

from enum import StrEnum
from typing import TypeVar

Word = TypeVar("Word", bound=StrEnum)


class Outcome(StrEnum):
    """How a command ended. Only with `EXITED` did it run to its own end. A newer supervisor may send other words."""

    EXITED = "exited"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    BLOCKED = "blocked"
    APPROVAL_REQUIRED = "approval_required"
    ERROR = "error"


class Isolation(StrEnum):
    """What kept a command from the host. `NONE` is the bare host. A newer supervisor may send other words."""

    DOCKER = "docker"
    GVISOR = "gvisor"
    NATIVE = "native"
    KUBERNETES = "kubernetes"
    BUBBLEWRAP = "bubblewrap"
    NONE = "none"


class State(StrEnum):
    """Whether a sandbox runs, or else why not. A newer supervisor may send other words."""

    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"
    EXPIRED = "expired"
    QUARANTINED = "quarantined"
    SET_ASIDE = "set_aside"


EXIT_TIMED_OUT = 124
EXIT_FAILURE = 125
EXIT_REFUSED = 126


def as_sent(kind: type[Word], word: str) -> Word:
    """The member for this word. A newer supervisor's word gets a stand-in, which has the word and equals no member."""
    try:
        return kind(word)
    except ValueError:
        unknown = str.__new__(kind, word)
        # Unpickling a member looks it up.
        vars(unknown).update(_name_=word.upper(), _value_=word, __reduce_ex__=lambda _: (as_sent, (kind, word)))
        return unknown


def isolates(isolation: str) -> bool:
    """An isolation that is not known here promises nothing."""
    return isolation != Isolation.NONE and isolation in tuple(Isolation)
