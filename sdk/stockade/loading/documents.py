"""Loads a YAML file into a model, and reports every mistake with its file, line and cause."""

import os
import re
from typing import TypeVar

import yaml

from stockade.errors import InvalidInput
from stockade.loading.lookalikes import disguise
from stockade.loading.text_file import located, read_text
from stockade.loading.yaml_tree import TOO_DEEP, Reader, Unreadable
from stockade.spec.mistakes import Mistakes, listing
from stockade.spec.model import Model

M = TypeVar("M", bound=Model)

# What copying from a web page or a chat leaves behind. YAML trips over it somewhere else, or in other words.
_PASTED = {
    r"(?m)^[ -]*+(?:[\w.-]+: *)?[\u00a0\u2000-\u200b\u202f\u3000]": (
        "Holds a no-break or other special space, which YAML takes for text. Retype the line's spaces."
    ),
    r"(?m)^```": "Remove the ``` lines: they belong to Markdown, not to YAML.",
}
_BETWEEN_VALUES = re.compile(r"[\[{,] *|[:-] +")


def load_document(path: str | os.PathLike[str], model: type[M]) -> M:
    """An empty file gives the model's defaults. Raises InvalidInput, which lists the mistakes by line."""
    text = read_text(path)
    try:
        reader = Reader(text)
        root = reader.read()
    except Unreadable as error:
        raise _report(path, text, [(error.line, error.message)]) from None
    except yaml.YAMLError as error:
        raise _report(path, text, [_syntax_mistake(error, text)]) from None
    mistakes = reader.mistakes
    try:
        document = model.parse(root.value)
    except Mistakes as error:
        mistakes += [(root.line_of(mistake.path), str(mistake)) for mistake in error.mistakes]
    if mistakes:
        raise _report(path, text, mistakes)
    return document


def _report(path: str | os.PathLike[str], text: str, mistakes: list[tuple[int, str]]) -> InvalidInput:
    pasted = [
        (text.count("\n", 0, found.start()) + 1, message)
        for pattern, message in _PASTED.items()
        if (found := re.search(pattern, text))
    ]
    explained = {line for line, _ in pasted} | {line for line, message in mistakes if "(U+" in message}
    faulty = {line for line, _ in mistakes} - explained
    pasted += [
        (number, problem)
        for number, line in enumerate(text.split("\n"), 1)
        if number in faulty and (problem := next(filter(None, map(disguise, _BETWEEN_VALUES.split(line))), None))
    ]
    by_line = sorted(pasted + mistakes, key=lambda mistake: mistake[0])
    return InvalidInput(listing([located(path, *mistake) for mistake in by_line]))


def _syntax_mistake(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    """PyYAML's own message quotes the line, which may hold a secret."""
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        return text.count("\n", 0, found.start() if found else 0) + 1, "Remove the control character."
    # libyaml looks ahead, so its own, higher limit can be reached first.
    if "nesting depth" in (error.problem or ""):
        return error.problem_mark.line + 1, TOO_DEEP
    lines = text.rstrip("\n").split("\n")
    mark, context = error.problem_mark, error.context_mark
    if context and (mark.line >= len(lines) or "simple key" in (error.context or "")):
        mark, context = context, None
    index = min(mark.line, len(lines) - 1)
    cause = f"Not valid YAML: {error.problem}"
    if context and context.line != index and "block" not in (error.context or ""):
        cause += f", in the value that starts on line {context.line + 1}"
    return index + 1, f"{cause}. {_remedy(lines[index], mark.column)}"


def _remedy(line: str, column: int) -> str:
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "Indent with spaces, not tabs."
    if line[column : column + 1] in ("@", "`", "%", "{", "*", "&"):
        return f"Put quotes around a value with {line[column]} in it."
    if "\\" in line and '"' in line:
        return "Use single quotes around a value with a backslash in it."
    return "Check the indentation, brackets and quotes; a value with ': ' in it needs quotes."
