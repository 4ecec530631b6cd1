"""Tells whether a publishing command is sure to be a dry run."""

import re

from ..placeholders import WORDS, is_known
from ..trace import Command

_LONG = "--dry-run(?:=true)?"
# Only where the option exists: `yarn publish --dry-run` ignores it, and publishes.
_SWITCHES = {
    "git push": "--dry(?:-r|-ru|-run)?|-[fquvd]*n[fquvd]*",
    **dict.fromkeys(["git send-pack", "git http-push", "git send-email", "git lfs push", "git svn dcommit"], _LONG),
    **dict.fromkeys(["npm publish", "npm unpublish", "pnpm publish", "yarn npm publish", "bun publish"], _LONG),
    **dict.fromkeys(["deno publish", "jsr publish", "uv publish", "poetry publish", "mix hex.publish"], _LONG),
    "docker compose push": _LONG,
    **dict.fromkeys(["cargo publish", "dart pub publish", "flutter pub publish"], "--dry-run|-n"),
    **dict.fromkeys(["gradle publish", "gradlew publish"], "--dry-run|-m"),
}
# Options that take no value. After any other, `--dry-run` may be the value.
_FLAG = re.compile(
    r"--no-.+|--[^=]+=.*|-[fqv]+|--(?:force(?:-with-lease|-if-includes)?|all|tags|follow-tags|mirror|delete|prune|atomic"
    r"|set-upstream|porcelain|verbose|quiet|silent|json|recursive|workspaces|provenance|ignore-scripts|allow-dirty"
    r"|locked|frozen|offline|all-features|build|skip-existing|yes)"
)
_SHORT_FLAG = {"git": re.compile("-[fquvd]+"), "pnpm": re.compile("-r")}
# These turn a dry run off again, even abbreviated, or name a program that git runs all the same.
_UNDOES = re.compile(r"-+(?:no-)*dr|--no-d\Z|--rece|--e(?:x|xe|xec)?(?:=|\Z)|(?:false|null|--)\Z", re.I)


def is_dry_run(command: Command, subcommand: list[str]) -> bool:
    switch = _SWITCHES.get(" ".join([command.program, *subcommand]))
    if not switch:
        return False
    short_flag = _SHORT_FLAG.get(command.program, _FLAG)
    is_dry = may_be_value = follows_operand = False
    for word in command.argv[command.subcommand_at or 1 :]:
        is_option = word.startswith("-")
        is_switch = is_option and bool(re.fullmatch(switch, word))
        if is_switch:
            is_dry |= not may_be_value
        elif _UNDOES.match(word) or _may_be_any_option(word, is_placed=may_be_value or follows_operand):
            return False
        may_be_value = is_option and not (is_switch or _FLAG.fullmatch(word) or short_flag.fullmatch(word))
        follows_operand = not is_option and word not in subcommand
    return is_dry


def _may_be_any_option(word: str, is_placed: bool) -> bool:
    """One unknown word passes where a value is due, as in `--tag "$tag"` or `origin "$branch"`."""
    if word.startswith("-") and not is_known(word.partition("=")[0]):
        return True
    return WORDS in word or not (is_placed or is_known(word[:1]))
