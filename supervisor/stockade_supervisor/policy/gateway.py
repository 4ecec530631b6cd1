"""Holds the policy in force, reloads it when its file changes, and judges commands by it."""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import structlog

from stockade.errors import InvalidInput
from stockade.loading.documents import load_document
from stockade.spec.sandbox import PolicyName

from .judge import judge
from .rules.catalogue import DEFAULT_ID, BuiltIn
from .rules.operator_rules import OperatorRules
from .rules.policy_file import Policy
from .ruling import Ruling
from .trace import ShellMemory

_log = structlog.get_logger()

Stamp = tuple[int, ...] | None


class Gateway:
    """Judges by the last valid policy file, and blocks everything if there has been none. A missing file is valid.

    `problem` says why the present file is not in force.
    `on_reload` gets None after a good reload, and the message once for each invalid state of the file.
    """

    def __init__(self, policy_path: Path, on_reload: Callable[[str | None], None]) -> None:
        self._path = policy_path
        self._on_reload = on_reload
        # Until a policy has loaded, the ruling that every command gets.
        self._in_force: OperatorRules | Ruling = BuiltIn.INVALID_POLICY.ruling("")
        self.problem: str | None = None
        self._stamp = self._look()
        self._load()
        if self.problem:
            on_reload(self.problem)

    def refresh(self) -> None:
        """Reload the file if it has changed. Costs one stat when it is there and has not."""
        stamp = self._look()
        if stamp != self._stamp:
            self._stamp = stamp
            self._load()
            self._on_reload(self.problem)

    def rule_ids(self) -> list[str]:
        """Every id that a ruling can carry under the policy in force."""
        rules = self._in_force.policy.rules if isinstance(self._in_force, OperatorRules) else ()
        return [*(rule.id for rule in BuiltIn), DEFAULT_ID, *(rule.id for rule in rules)]

    def judge(
        self,
        argv: Sequence[str],
        context: Mapping[str, str],
        *,
        env: Mapping[str, str] = MappingProxyType({}),
        stdin: bool = False,
        cwd: str = "/workspace",
        policy: PolicyName = "standard",
        memory: ShellMemory | None = None,
    ) -> Ruling:
        """The strictest ruling on all that the command may run. `stdin` says whether the caller feeds it input.

        With a `memory`, it is the next command of that shell session.
        Thread-safe. It never raises, and does not look at the file.
        """
        in_force = self._in_force
        if isinstance(in_force, Ruling):
            return in_force
        try:
            return judge(in_force, argv, context, env, stdin, cwd, policy == "unattended", memory)
        except RecursionError:
            return BuiltIn.TOO_COMPLEX.ruling("is nested too deeply")
        except Exception as error:
            # Approval would be too lenient: the command may be one that a rule blocks.
            _log.error("policy.failed", error=type(error).__name__, exc_info=True)
            return BuiltIn.TOO_COMPLEX.ruling(f"could not be judged ({type(error).__name__})")

    def _look(self) -> Stamp:
        """What identifies the file's state, or None if there is no file."""
        try:
            found = os.stat(self._path)
        except FileNotFoundError:
            # A link to nowhere is a policy that went missing, not one that was withdrawn.
            return (0,) if self._path.is_symlink() else None
        except OSError as error:
            return (0, error.errno or 0)
        return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _load(self) -> None:
        try:
            self._in_force, self.problem = OperatorRules(self._read()), None
        except InvalidInput as error:
            self.problem = str(error)
            if not isinstance(self._in_force, OperatorRules):
                self._in_force = BuiltIn.INVALID_POLICY.ruling(self.problem)

    def _read(self) -> Policy:
        if self._stamp is None:
            return Policy()
        # Opening a named pipe would hang the supervisor.
        if self._stamp[0] and not stat.S_ISREG(self._stamp[0]):
            raise InvalidInput(f"{self._path} is not an ordinary file. Replace it with one, or remove it.")
        policy = load_document(self._path, Policy)
        # Saving a file empties it for a moment, and a failed save leaves it so.
        has_rules = isinstance(self._in_force, OperatorRules) and self._in_force.policy != Policy()
        if has_rules and self._stamp[0] and self._stamp[2] == 0:
            raise InvalidInput(f"{self._path} is empty. To drop its rules, write `rules: []` or delete it.")
        return policy
