"""Holds the policy in force and judges commands by it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from .ruling import Ruling, Verdict


class Gateway:
    def __init__(self, policy_path: Path, on_reload: Callable[[str | None], None]) -> None:
        self._path = policy_path
        self.problem: str | None = None
        self.refresh()

    def refresh(self) -> None:
        self.problem = f"{self._path} cannot be applied. Remove it." if self._path.exists() else None

    def rule_ids(self) -> list[str]:
        return ["invalid-policy", "remove-root", "git-push", "unparsed"]

    def judge(
        self,
        argv: Sequence[str],
        context: Mapping[str, str],
        *,
        env: Mapping[str, str] = MappingProxyType({}),
        stdin: bool = False,
        cwd: str = "/workspace",
    ) -> Ruling:
        if self.problem:
            return Ruling(Verdict.block, "invalid-policy", self.problem)
        try:
            words = (
                shlex.split(argv[2]) if len(argv) > 2 and argv[1] == "-c" and argv[0].endswith("sh") else argv
            )
        except ValueError:
            return Ruling(Verdict.approve, "unparsed", "The script cannot be parsed. Check its quotes.")
        if "rm" in words and "/" in words:
            return Ruling(Verdict.block, "remove-root", "This removes everything. Name the folder to remove.")
        if "git" in words and "push" in words:
            return Ruling(Verdict.approve, "git-push", "Pushing publishes commits. Ask for approval.")
        return Ruling(Verdict.allow, "default", "No rule applies.")
