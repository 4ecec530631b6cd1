"""Turns YAML into dicts, lists and text, within fixed bounds, and remembers the line of every key.

Scalars stay as typed: only the model knows whether `no`, `010` or `22:22` is a boolean, a number or text.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from stockade.loading.lookalikes import Scalar
from stockade.loading.text_file import MAX_FILE_BYTES
from stockade.spec.mistakes import KeyPath, show_key
from stockade.spec.model import Blank

MAX_DEPTH = 32
# Both count an alias as everything that it stands for.
MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * MAX_FILE_BYTES
TOO_DEEP = f"Nested more than {MAX_DEPTH} levels deep. Is it the right file?"

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")),
}
_NULLS = ("", "~", "null", "Null", "NULL")


class Unreadable(Exception):
    """The text cannot be read past this line."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line, self.message = line, message


@dataclass
class Node:
    """A value and its line. `values`, `characters` and `height` measure it with its aliases expanded."""

    line: int
    value: object
    # For each key or index: the line that it is written on, and its value.
    children: dict[str | int, tuple[int, "Node"]] = field(default_factory=dict)
    values: int = 1
    characters: int = 0
    height: int = 0

    def line_of(self, path: KeyPath) -> int:
        """The line of the key, or of its nearest parent if the key is not written."""
        line, node = self.line, self
        for step in path:
            if step not in node.children:
                break
            line, node = node.children[step]
        return line


class Reader:
    """Reads one document. Mistakes that do not stop it are collected in `mistakes`, as (line, message)."""

    def __init__(self, text: str) -> None:
        self.mistakes: list[tuple[int, str]] = []
        self._text = text
        self._events: Iterator[yaml.Event] = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, Node] = {}
        self._values = self._characters = 0

    def read(self) -> Node:
        documents = []
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            if not isinstance((node := self._node(event, 0)).value, Blank):
                documents.append(node)
            if len(documents) > 1:
                raise Unreadable(node.line, "A second document starts here. Remove the --- before it.")
        return documents[0] if documents else Node(1, {})

    def _node(self, event: yaml.Event, depth: int, in_brackets: bool = False) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Unreadable(line, "No finished anchor has this name. Quote text that starts with *.")
            return self._counted(self._anchors[event.anchor], line, depth)
        if getattr(event, "tag", None) not in _TAGS:
            raise Unreadable(line, "YAML tags are not supported. Quote text that starts with !.")
        if isinstance(event, yaml.ScalarEvent):
            blank = not event.style and event.value in _NULLS and event.tag != "tag:yaml.org,2002:str"
            value = Blank(event.value) if blank else self._scalar(event, in_brackets)
            node = self._counted(Node(line, value, characters=len(value)), line, depth)
        else:
            node = self._collection(event, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: yaml.ScalarEvent, in_brackets: bool) -> Scalar:
        assert event.start_mark and event.end_mark
        scalar = Scalar(event.value)
        scalar.written = self._text[event.start_mark.index : event.end_mark.index]
        scalar.quoted, scalar.in_brackets = bool(event.style), in_brackets
        return scalar

    def _counted(self, node: Node, line: int, depth: int) -> Node:
        self._values += node.values
        self._characters += node.characters
        if depth + node.height > MAX_DEPTH:
            raise Unreadable(line, TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise Unreadable(
                line,
                f"Too large: with its aliases expanded, the file has over {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS:,} characters. Repeat less.",
            )
        return node

    def _collection(self, start: yaml.Event, line: int, depth: int) -> Node:
        in_brackets = isinstance(start, yaml.SequenceStartEvent) and bool(start.flow_style)
        node = self._counted(Node(line, None), line, depth)
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(item := self._node(event, depth + 1, in_brackets))
            node.values += item.values
            node.characters += item.characters
            node.height = max(node.height, item.height + 1)
        if isinstance(start, yaml.MappingStartEvent):
            node.children = self._entries(items)
            node.value = {key: child.value for key, (_, child) in node.children.items()}
        else:
            node.children = {index: (item.line, item) for index, item in enumerate(items)}
            node.value = [item.value for item in items]
        return node

    def _entries(self, items: list[Node]) -> dict[str | int, tuple[int, Node]]:
        entries: dict[str | int, tuple[int, Node]] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                raise Unreadable(key.line, "A key must be plain text. Quote text that starts with { or [.")
            if (name := key.value if isinstance(key.value, Scalar) else str(key.value)) in entries:
                message = f"{show_key(name)}: Duplicate key, first set on line {entries[name][0]}. Keep one."
                self.mistakes.append((key.line, message))
            entries.setdefault(name, (key.line, value))
        if merge := entries.pop("<<", None):
            line, merged = merge
            listed = isinstance(merged.value, list)
            for source in [item for _, item in merged.children.values()] if listed else [merged]:
                if not isinstance(source.value, dict):
                    raise Unreadable(line, "<< merges mappings only, like <<: *defaults.")
                for inherited, entry in source.children.items():
                    entries.setdefault(inherited, entry)
        return entries
