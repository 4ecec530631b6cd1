"""Finds what web pages, chats and word processors leave in pasted text: characters that pass for others, or none.

Each is suspect only where real text does not have it, so Bob’s, 2020–2021, Persian's joiners and emoji all pass.
"""  # noqa: RUF002

import re
import unicodedata

_SPACES = "\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000"
_JOINERS = "\u034f\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0000-\U000e01ef"
_UNSEEN = "\x7f-\x9f\u00ad\u061c\u115f\u1160\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0"
_QUOTES = "\u00ab\u00b4\u00bb\u2018-\u201f\u2032\u2033\uff02\uff07"
_HYPHENS, _DASHES = "\u2010\u2011\u2012\u2043\u2212\ufe63", "\u2013\u2014\u2015\ufe58\uff0d"
COMMAS = "\u060c\u3001\ufe50\uff0c\uff64"
# Cyrillic and Greek letters, and the Latin ones that they cannot be told from.
_TWINS = (
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0458\u0455\u03bf\u0410\u0412\u0415\u041a\u041c\u041d\u041e"
    "\u0420\u0421\u0422\u0425\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7"
)
_LATIN = "aeopcyxijsoABEKMHOPCTXABEZHIKMNOPTYX"
_STYLED = "\ufb00-\ufb06\uff01-\uff5e\U0001d400-\U0001d7ff"
_FOREIGN = f"[^\0-\x7f{_SPACES}{_UNSEEN}]"
_LETTER = r"[^\W\d_]"
_START = r"(?<![^\s\[{,])"

_SUSPECTS = {
    "which cannot be seen. Retype the text around it": (
        f"(?<!{_FOREIGN})([{_UNSEEN}{_JOINERS}])(?!\u20e3)|([{_UNSEEN}])(?!{_FOREIGN})"
    ),
    "which is not a plain space. Retype it": f"(?<!{_FOREIGN})([{_SPACES}])|([{_SPACES}])(?!{_FOREIGN})",
    "which counts as part of the text. Use straight quotes, or none": f"\\A([{_QUOTES}])",
    "which is not a hyphen. Type - or --": (
        f"{_START}-?([{_HYPHENS}{_DASHES}])[-A-Za-z{_HYPHENS}{_DASHES}]|{_START}-[\\w-]*([{_HYPHENS}{_DASHES}])"
        f"|[A-Za-z0-9]([{_HYPHENS}])[A-Za-z0-9]|[a-z]([{_DASHES}])[a-z]"
    ),
    "which separates nothing. Type a plain comma": f"(?<!{_FOREIGN})([{COMMAS}])|([{COMMAS}])(?! ?{_FOREIGN})",
    "which only looks like a plain character. Retype it": (
        f"(?<!{_LETTER})(?=[{_TWINS}]*+[A-Za-z])[A-Za-z]*+([{_TWINS}])[A-Za-z{_TWINS}]*+(?!{_LETTER})"
        f"|\\A[ -~]*+([{_STYLED}])[ -~{_STYLED}]*+\\Z"
    ),
}
_PLAIN = {
    f"[{_UNSEEN}{_JOINERS}]": "",
    f"[{_SPACES}]": " ",
    f"[{_QUOTES}]": "'",
    f"[{_HYPHENS}{_DASHES}]": "-",
    f"[{COMMAS}]": ",",
}


class Scalar(str):
    """Text from a YAML file, which remembers how it was typed."""

    written: str = ""
    """With its quotes and escapes."""
    quoted: bool = False
    in_brackets: bool = False


def disguise(text: str, written: str | None = None) -> str | None:
    """A sentence that names the first such character. One that is not in `written` was an escape, and is meant."""
    for why, pattern in () if text.isascii() else _SUSPECTS.items():
        for found in re.finditer(pattern, text):
            if (char := found[found.lastindex or 0]) in (written or text):
                name = unicodedata.name(char, "control character").lower()
                return f"Holds {'an' if name[0] in 'aeio' else 'a'} {name} (U+{ord(char):04X}), {why}."
    return None


def refuse_disguise(value: object, part: str | None = None) -> None:
    """Raise ValueError if text from a file, or this part of it, is not what it looks like.

    Programs and the journal give exactly what they mean, so their text is left alone.
    """
    if isinstance(value, Scalar) and (problem := disguise(value if part is None else part, value.written)):
        raise ValueError(problem)


def as_it_looks(text: str) -> str:
    """The text that a reader takes it for."""
    if text.isascii():
        return text
    for pattern, plain in _PLAIN.items():
        text = re.sub(pattern, plain, text)
    return unicodedata.normalize("NFKC", text).translate(str.maketrans(_TWINS, _LATIN))
