"""Judges one command: follows it to all that it may run, and lets the strictest ruling win."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .limits import MAX_ARGV
from .paths import resolve
from .placeholders import show
from .rules import destructive, globs, publishing
from .rules.catalogue import BuiltIn
from .rules.operator_rules import OperatorRules
from .ruling import Ruling, Verdict
from .trace import Findings, ShellMemory, trace


def judge(
    rules: OperatorRules,
    argv: Sequence[str],
    context: Mapping[str, str],
    env: Mapping[str, str],
    stdin: bool,
    cwd: str,
    unattended: bool,
    memory: ShellMemory | None = None,
) -> Ruling:
    if len(argv) + sum(map(len, argv)) > MAX_ARGV:
        return BuiltIn.TOO_COMPLEX.ruling(f"is longer than {MAX_ARGV:,} characters")
    findings = trace(argv or [""], env, stdin, resolve(cwd, "/workspace"), memory)
    if findings.limit:
        return BuiltIn.TOO_COMPLEX.ruling(findings.limit)
    homes = frozenset([resolve(env["HOME"], "/")] if env.get("HOME") else [])
    for command in findings.globbed:
        if globs.may_matter(command, homes) or rules.may_restrict(command, context):
            findings.doubts.append(f"the name of the program in `{command}`")
    rulings = [*_built_in(findings, homes), *rules.rulings(findings, context), *_unseen(findings)]
    upheld = _strictest([ruling for ruling in rulings if not ruling.waivable])
    if not unattended:
        strictest = _strictest(rulings)
        return replace(strictest, waivable=strictest.waivable and upheld.verdict is Verdict.allow)
    waived: dict[str, Ruling] = {}
    for ruling in rulings:
        if ruling.waivable:
            waived.setdefault(ruling.rule, ruling)
    if waived and upheld.verdict is Verdict.allow:
        upheld = replace(upheld, reason=f"`policy: unattended` waives {' and '.join(waived)}.")
    return replace(upheld, waived=tuple(waived.values()))


def _strictest(rulings: list[Ruling]) -> Ruling:
    """Of equally strict rulings the first wins, so the more telling ones come first."""
    return max(rulings, key=lambda ruling: ruling.verdict.strictness)


def _built_in(findings: Findings, homes: frozenset[str]) -> Iterator[Ruling]:
    for name in findings.fork_bombs[:1]:
        yield BuiltIn.FORK_BOMB.ruling(show(name))
    for path in filter(destructive.may_hold_data, findings.written):
        yield BuiltIn.OVERWRITE_DEVICE.ruling(f"> {show(path)}")
    for what in findings.downloads[:1]:
        yield BuiltIn.DOWNLOADED_CODE.ruling(what)
    for command in findings.commands:
        if rule := destructive.check(command, homes) or publishing.check(command):
            yield rule.ruling(f"the subcommand in `{command}`" if rule is BuiltIn.UNKNOWN_CODE else str(command))


def _unseen(findings: Findings) -> Iterator[Ruling]:
    for mistake in findings.mistakes[:1]:
        yield BuiltIn.UNPARSED.ruling(mistake)
    for what in findings.doubts[:1]:
        yield BuiltIn.UNKNOWN_CODE.ruling(what)
