"""Finds a subcommand among a program's arguments, when it is not known which options take a value."""

from collections.abc import Sequence
from enum import IntEnum

from ..placeholders import WORDS, could_be, may_vanish
from ..trace import Command

# These take a list of goals in any order, not one subcommand.
TASK_RUNNERS = frozenset({"make", "gmake", "mvn", "mvnw", "gradle", "gradlew", "just", "rake", "ninja"})


class Match(IntEnum):
    """Ordered, so that `min` means all of several and `max` any."""

    NO = 0
    MAYBE = 1  # it depends on text that is not known
    YES = 2


def leads(command: Command, words: Sequence[str]) -> Match:
    """Whether the words may be the first operands. A word right after an option may be that option's value."""
    argv = command.argv
    if command.program in TASK_RUNNERS:
        return min((_is_goal(argv, word) for word in words), default=Match.YES)
    # How many of the words have been matched, for each way to read the arguments so far.
    readings = {0: Match.YES}
    best = Match.NO if words else Match.YES
    follows_option = False
    for at in range(command.subcommand_at or 1, len(argv)):
        argument = argv[at]
        if not readings or best is Match.YES:
            break
        if argument.startswith(("-", "+")):
            follows_option = "=" not in argument and argument != "--"
            continue
        readings = _advance(readings, words, argument, follows_option)
        best = max(best, readings.pop(len(words), Match.NO))
        follows_option = False
    return best


def _advance(readings: dict[int, Match], words: Sequence[str], argument: str, may_be_value: bool) -> dict[int, Match]:
    after = dict(readings) if may_be_value or may_vanish(argument) else {}
    for count, certainty in readings.items():
        if argument == words[count]:
            after[count + 1] = max(certainty, after.get(count + 1, Match.NO))
        elif not may_be_value and could_be(argument, words[count]):
            after.setdefault(len(words) if WORDS in argument else count + 1, Match.MAYBE)
    return after


def _is_goal(argv: list[str], word: str) -> Match:
    if word in argv[1:]:
        return Match.YES
    unknown = (at for at in range(1, len(argv)) if not argv[at].isascii() and not argv[at - 1].startswith("-"))
    return Match.MAYBE if any(could_be(argv[at], word) for at in unknown) else Match.NO
