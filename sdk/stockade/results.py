"""What came of a command, and what the policy says of one."""

from typing import Any, Literal, NamedTuple

from stockade.outcomes import Isolation, Outcome, as_sent, isolates

_KEYS = (
    *("outcome", "exit_code", "stdout", "stderr", "truncated", "duration_ms", "timed_out", "signal"),
    *("sandboxed", "isolation", "profile", "warning", "reason", "approval_id"),
)


class Result:
    """How a command ended. One that failed, was blocked or timed out has a result too."""

    # Not a dataclass: importing that module would slow the start of every `stockade run`.
    def __init__(
        self,
        outcome: str,
        exit_code: int,
        *,
        stdout_bytes: bytes = b"",
        stderr_bytes: bytes = b"",
        truncated: bool = False,
        duration_ms: float = 0.0,
        signal: str | None = None,
        isolation: str = Isolation.DOCKER,
        warning: str | None = None,
        reason: str | None = None,
        approval_id: str | None = None,
        profile: str = "strict",
        sandboxed: bool = False,
    ) -> None:
        self.outcome = as_sent(Outcome, outcome)
        self.exit_code = exit_code
        """The command's own; or 124 for a timeout, 125 for a failure of Stockade, 126 if it was not let run."""
        self.stdout_bytes = stdout_bytes
        self.stderr_bytes = stderr_bytes
        self.truncated = truncated
        """Whether a stream passed `max_output`, and its end was dropped."""
        self.duration_ms = duration_ms
        self.signal = signal
        self.isolation = as_sent(Isolation, isolation)
        self._said_sandboxed = sandboxed
        self.profile = profile
        """`strict` or `root`: that of the run, or of the sandbox."""
        self.warning = warning
        self.reason = reason
        """Why the outcome is not `exited`, in words that a model can act on."""
        self.approval_id = approval_id

    @property
    def stdout(self) -> str:
        """The command's output, read as UTF-8, with U+FFFD for bytes that are not. `stdout_bytes` is exact."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """The command's errors, read as UTF-8, with U+FFFD for bytes that are not. `stderr_bytes` is exact."""
        return self.stderr_bytes.decode(errors="replace")

    @property
    def ok(self) -> bool:
        """Whether the command ran and exited with 0."""
        return self.outcome is Outcome.EXITED and self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        """Whether Stockade ended the command at its timeout."""
        return self.outcome is Outcome.TIMED_OUT

    @property
    def sandboxed(self) -> bool:
        """False on the bare host. For an isolation that only a newer supervisor knows, it is that one's word."""
        return isolates(self.isolation) if self.isolation in tuple(Isolation) else self._said_sandboxed

    def to_json(self) -> dict[str, Any]:
        """Return the object that `stockade run --json` prints."""
        values = {key: getattr(self, key) for key in _KEYS}
        return values | {"outcome": self.outcome.value, "isolation": self.isolation.value}

    def __repr__(self) -> str:
        shown = {key: value for key, value in self.to_json().items() if value or key in ("exit_code", "sandboxed")}
        return f"Result({', '.join(f'{key}={value!r:.200}' for key, value in shown.items())})"


class Verdict(NamedTuple):
    """What the policy would do with a command, by which rule, and why."""

    verdict: Literal["allow", "approve", "block"]
    rule: str | None
    reason: str | None
    warning: str | None = None
    """Set while policy.yaml is invalid."""

    def to_json(self) -> dict[str, Any]:
        """Return the verdict, the rule, the reason and the warning, as JSON can hold them."""
        return self._asdict()


class CellError(NamedTuple):
    """An exception's class, message and traceback. For a cell that did not run to its end, its outcome and reason."""

    name: str
    message: str
    traceback: str


class Cell(Result):
    """How a cell of a Python session ended. If it raised, its exit code is 1."""

    text: str | None = None
    """The `repr` of its last statement's value, unless that is None."""
    error: CellError | None = None
    images: list[bytes]
    """PNG files: its matplotlib figures, and a last value that has `_repr_png_`."""

    def to_json(self) -> dict[str, Any]:
        """Return the object that `stockade python --json` prints. Its images are in base64."""
        import base64

        made = {"text": self.text, "error": self.error and self.error._asdict()}
        return super().to_json() | made | {"images": [base64.b64encode(image).decode() for image in self.images]}

    def __repr__(self) -> str:
        return (
            f"Cell(text={self.text!r:.200}, error={self.error!r:.200}, images={len(self.images)}, {super().__repr__()})"
        )


class Output(NamedTuple):
    """What a background process has printed so far, as far as it is kept."""

    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool
    """Whether some was dropped. It is the oldest that goes."""
    dropped: int
    """How many bytes."""
    offsets: tuple[int, int]
    """How far each stream has come."""

    @property
    def stdout(self) -> str:
        """Read as UTF-8, with U+FFFD for bytes that are not."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """Read as UTF-8, with U+FFFD for bytes that are not."""
        return self.stderr_bytes.decode(errors="replace")
