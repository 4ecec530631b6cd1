"""Characters that stand for text which is only known once the command runs.

They are lone surrogates, which no real argument can hold, so partly known text stays a plain string.
"""

import re

UNKNOWN = "\ud800"  # any text, within one word
WORDS = "\ud801"  # any text, as any number of words
DOWNLOAD = "\ud802"  # any text, from the network
NAME = "\ud803"  # a number or a file name: not known, but not shell code
STAR = "\ud804"  # an unquoted *

SHOWN = 80  # characters of a command that a reason quotes

_ANY = re.compile(f"[{UNKNOWN}-{STAR}]")
_ARBITRARY = re.compile(f"[{UNKNOWN}-{DOWNLOAD}]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_known(text: str) -> bool:
    return text.isascii() or not _ANY.search(text)


def is_arbitrary(text: str) -> bool:
    """Whether the text could hold any shell code."""
    return not text.isascii() and bool(_ARBITRARY.search(text))


def may_vanish(word: str) -> bool:
    """Whether the word may expand to no argument at all, as an unquoted variable does."""
    return WORDS in word and not word.strip(UNKNOWN + WORDS + DOWNLOAD)


def could_be(text: str, word: str) -> bool:
    """Whether partly known text might turn out to be this word."""
    first, *rest = _ANY.split(text)
    return bool(rest) and word.startswith(first) and (WORDS in text or word.endswith(rest[-1]))


def fits(pattern: str, text: str) -> bool:
    """Whether the text has the pattern's known pieces, in their places."""
    first, *pieces = _ANY.split(pattern)
    if not pieces or not text.startswith(first):
        return pattern == text
    at = len(first)
    for piece in pieces[:-1]:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return text.endswith(pieces[-1], at)


def derived_from(*texts: str) -> str:
    """Unknown text that remembers whether a download went into it."""
    return DOWNLOAD if DOWNLOAD in "".join(texts) else UNKNOWN


def show(text: str, limit: int = SHOWN) -> str:
    """A short form that is safe in a terminal and in the journal."""
    short = _ANY.sub("...", text[:limit].replace(STAR, "*"))
    return _UNPRINTABLE.sub(" ", short) + ("..." if len(text) > limit else "")
