"""Shows changes as git does, so that people can read them and `git apply` takes them."""

import difflib
import os
import re
from collections.abc import Iterator

from stockade.review.bundle import Change, Stored

LARGEST_TEXT = 1 << 20
_NOTHING = b"/dev/null"


def unified(change: Change) -> Iterator[bytes]:
    old, new = change.old, None if change.kind == "deleted" else change.new
    if old and new and old.entry.kind != new.entry.kind:
        yield from _of_one_kind(change.path, old, None)
        old = None
    yield from _of_one_kind(change.path, old, new)


def _of_one_kind(path: str, old: Stored | None, new: Stored | None) -> Iterator[bytes]:
    first, second = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield b"diff --git %b %b\n" % (first, second)
    if not (old and new):
        yield b"new file mode %b\n" % _mode(new) if new else b"deleted file mode %b\n" % _mode(old)
    elif _mode(old) != _mode(new):
        yield b"old mode %b\nnew mode %b\n" % (_mode(old), _mode(new))
    if _size(old) == _size(new) and all(a == b for a, b in zip(_pieces(old), _pieces(new), strict=True)):
        return
    names = first if old else _NOTHING, second if new else _NOTHING
    texts = [b"".join(_pieces(each)) for each in (old, new) if _size(each) <= LARGEST_TEXT]
    if len(texts) < 2 or any(b"\0" in text for text in texts):
        yield b"Binary files %b and %b differ\n" % names
        return
    before, after = (re.findall(rb"[^\n]*\n|[^\n]+", text) for text in texts)
    # A tab marks the end of a name with spaces.
    heads = [name + b"\t" * (b" " in name) for name in names]
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, heads[0], heads[1]):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _size(stored: Stored | None) -> int:
    return stored.entry.size if stored else 0


def _pieces(stored: Stored | None) -> Iterator[bytes]:
    return stored.pieces() if stored else iter(())


def _mode(stored: Stored | None) -> bytes:
    return b"100%03o" % stored.entry.mode if stored and stored.entry.kind == "file" else b"120000"


def _quoted(path: str) -> bytes:
    """A name must not pass for further lines of the diff."""
    name = os.fsencode(path)
    if path.isprintable() and not re.search(r'["\\]', path):
        return name
    return b'"%b"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], name)
