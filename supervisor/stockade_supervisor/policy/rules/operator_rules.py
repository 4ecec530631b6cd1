"""Applies policy.yaml to a command. Rules that restrict match widely; rules that admit match narrowly."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..paths import SYSTEM_FOLDERS, program_name
from ..placeholders import fits
from ..ruling import Ruling, Verdict
from ..trace import Command, Findings
from .catalogue import DEFAULT_ID, BuiltIn
from .policy_file import Policy, Rule
from .subcommands import Match, leads

_SYSTEM_FOLDERS = ("", *(f"{folder}/" for folder in SYSTEM_FOLDERS))
_NO_RULE = Ruling(Verdict.allow, DEFAULT_ID, "No rule applies.")
_REASONS = {
    Verdict.allow: "The operator's policy allows this command.",
    Verdict.approve: "The operator's policy asks for approval of this command.",
    Verdict.block: "The operator's policy forbids this command.",
}


class OperatorRules:
    """One version of policy.yaml, indexed by program. It never changes, so threads can share it."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._by_program: dict[str, list[Rule]] = {}
        self._for_all = [rule for rule in policy.rules if not rule.command]
        for rule in policy.rules:
            if rule.command:
                self._by_program.setdefault(program_name(rule.command[0]), []).append(rule)

    def rulings(self, findings: Findings, context: Mapping[str, str]) -> Iterator[Ruling]:
        """The ruling of every rule that matches, then the default's for the first part that none matches."""
        commands = findings.commands
        general = [_ruling(rule) for rule in self._for_all if _applies(rule, context)]
        yield from general
        # A rule without a command lifts a strict default only if it says `allow`.
        is_admitted = any(ruling.verdict is Verdict.allow for ruling in general)
        matched: set[int] = set()
        for command in commands:
            for rule in self._by_program.get(command.program, ()):
                match = _match(rule, command) if _applies(rule, context) else Match.NO
                if match is Match.YES:
                    matched.add(id(command))
                    yield _ruling(rule)
                elif match is Match.MAYBE:
                    yield _upheld(BuiltIn.UNKNOWN_CODE, f"whether `{command}` meets the rule {rule.id}")
        if self.policy.default is Verdict.allow or is_admitted:
            yield _NO_RULE
            return
        parts = [command for command in commands if not command.is_plumbing] or commands[:1]
        for part in parts:
            if not {id(part), id(part.host)} & matched:
                yield self._default(part)
                return
        # No rule has admitted what could not be read.
        for mistake in findings.mistakes[:1]:
            yield _upheld(BuiltIn.UNPARSED, mistake)

    def may_restrict(self, command: Command, context: Mapping[str, str]) -> bool:
        """Whether a program that a glob names may be one that a rule stops."""
        return any(
            rule.verdict is not Verdict.allow
            and _applies(rule, context)
            and _match(rule, replace(command, program=name))
            for name, rules in self._by_program.items()
            if fits(command.program, name)
            for rule in rules
        )

    def _default(self, command: Command) -> Ruling:
        remedy = "Get approval, or use" if self.policy.default is Verdict.approve else "Use"
        reason = f"No rule of the policy admits `{command}`. {remedy} a command that it lists."
        return Ruling(self.policy.default, DEFAULT_ID, reason)


def _ruling(rule: Rule) -> Ruling:
    return Ruling(rule.verdict, rule.id, (rule.reason or _REASONS[rule.verdict]).strip())


def _upheld(rule: BuiltIn, subject: str) -> Ruling:
    """A doubt about the operator's rules is theirs too, so no caller can waive it."""
    return replace(rule.ruling(subject), waivable=False)


def _applies(rule: Rule, context: Mapping[str, str]) -> bool:
    return all(context.get(key) in values for key, values in rule.when.items())


def _match(rule: Rule, command: Command) -> Match:
    if rule.verdict is Verdict.allow:
        program, *words = rule.command or ("",)
        return Match.YES if _admits(program, words, command) else Match.NO
    return max(_restricts(reading[1:], command) for reading in rule.readings)


def _restricts(words: tuple[str, ...], command: Command) -> Match:
    options = [word for word in words if word.startswith("-")]
    operands = [word for word in words if not word.startswith("-")]
    if not all(_has_option(command.argv, option) for option in options):
        return Match.NO
    at = command.subcommand_at
    # Where the subcommand's place is known, `git stash push` is not `git push`.
    is_placed = at is None or not operands or command.argv[at : at + 1] == operands[:1]
    remaining = (word.partition("=")[2] if word.startswith("--") else word for word in command.argv[at or 1 :])
    if is_placed and all(word in remaining for word in operands):
        return Match.YES
    return min(leads(command, operands), Match.MAYBE)


def _has_option(argv: list[str], option: str) -> bool:
    if len(option) == 2:
        return any(word[:1] == "-" and word[1:2] != "-" and option[1] in word for word in argv)
    return any(word == option or word.startswith(option + "=") for word in argv)


def _admits(program: str, words: list[str], command: Command) -> bool:
    path, *arguments = command.argv
    # Anybody can call a file ./ls.
    if path != program and ("/" in program or path.removesuffix(program) not in _SYSTEM_FOLDERS):
        return False
    if arguments[: len(words)] == words:
        return True
    operands = (at for at, word in enumerate(command.argv) if at and not (word.startswith("-") and "=" in word))
    at = command.subcommand_at or next(operands, 1)
    return command.argv[at : at + len(words)] == words
