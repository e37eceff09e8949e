"""YAML read as people type it: every scalar stays text, and every value knows its line."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from jev_calibration import limits
from jev_calibration.errors import ContractError, quoted

_NULLS = {"", "~", "null", "Null", "NULL"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Node(Struct, frozen=True):
    value: "str | list[Node] | dict[str, Node]"
    line: int
    """For a mapping's value, the line of its key."""
    plain: bool = False
    """Whether a scalar was written without quotes."""

    @property
    def null(self) -> bool:
        return self.plain and self.value in _NULLS

    def child(self, *keys: str) -> "Node":
        """The node under these nested keys. One that is missing is null, on its parent's line."""
        node = self
        for key in keys:
            children = node.value if isinstance(node.value, dict) else {}
            node = children.get(key) or Node("", node.line, plain=True)
        return node

    def line_of(self, *keys: str) -> int:
        return self.child(*keys).line


def read_document(path: Path, file: str) -> Node:
    try:
        with path.open("rb") as stream:
            data = stream.read(limits.CONTRACT_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ContractError(f"cannot be read: {error.strerror}.", file) from None
    if len(data) > limits.CONTRACT_BYTES:
        raise ContractError(f"is over {limits.CONTRACT_BYTES:,} bytes, a contract's limit.", file)
    try:
        return _Composer(yaml.parse(data.decode(), _LOADER), file).document()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ContractError("this is not UTF-8 text. Save the file as UTF-8.", file, line) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        remedy = (
            "Indent with spaces, not tabs, and quote text that holds ': ' or starts with a symbol."
        )
        if "\N{NO-BREAK SPACE}" in data.decode():
            remedy = "It holds no-break spaces, as text copied from a page does. Use plain ones."
        problem = f"this is not valid YAML ({error.problem}). {remedy}"
        raise ContractError(problem, file, mark.line + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        problem = "this holds a control character. Remove it, and save the file as UTF-8."
        raise ContractError(problem, file, line) from None


class _Composer:
    """Builds nodes from parser events, so that limits apply before anything large exists."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events = events
        self.file = file
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}
        self.values = 0
        self.characters = 0
        self.deepest = 0

    def document(self) -> Node:
        roots = [self._node(event, 1) for event in self.events if isinstance(event, yaml.NodeEvent)]
        roots = [root for root in roots if not root.null]
        if not roots:
            problem = "is empty. `jev-calibration init RUN` writes a contract to start from."
            raise ContractError(problem, self.file, 1)
        if len(roots) > 1:
            problem = "a second YAML document starts here. Give each contract its own file."
            raise ContractError(problem, self.file, roots[1].line)
        return roots[0]

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                problem = f"*{event.anchor} names no earlier anchor. Quote text that starts with *."
                raise ContractError(problem, self.file, line)
            node, values, characters, height = self.anchors[event.anchor]
            self._spend(values, characters, depth + height, line)
            return node
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self._spend(1, len(getattr(event, "value", "")), depth, line)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, line, plain=not event.style and event.tag is None)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._children(depth)), line)
        else:
            node = Node(self._mapping(self._children(depth)), line)
        if event.anchor:
            size = self.values - values, self.characters - characters, self.deepest - depth
            self.anchors[event.anchor] = (node, *size)
        self.deepest = max(self.deepest, deepest)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, depth + 1)

    def _mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, node in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                raise ContractError("a key must be plain text.", self.file, key.line)
            name = key.value.strip()
            if name in own:
                problem = (
                    f"{quoted(name)} is given twice, first on line {own[name].line}. Keep one."
                )
                raise ContractError(problem, self.file, key.line)
            own[name] = Node(node.value, key.line, node.plain)
        if "<<" in own:
            parents = own.pop("<<")
            for parent in parents.value if isinstance(parents.value, list) else [parents]:
                if not isinstance(parent.value, dict):
                    raise ContractError("<< can only merge mappings.", self.file, parents.line)
                merged = parent.value | merged
        return merged | own

    def _spend(self, values: int, characters: int, depth: int, line: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        for used, limit, unit in (
            (depth, limits.CONTRACT_DEPTH, "levels of nesting"),
            (self.values, limits.CONTRACT_VALUES, "values"),
            (self.characters, limits.CONTRACT_CHARACTERS, "characters"),
        ):
            if used > limit:
                problem = f"a contract may have {limit:,} {unit} with its aliases expanded."
                raise ContractError(f"{problem} Make it smaller.", self.file, line)
