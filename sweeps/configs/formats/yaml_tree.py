"""YAML text to a tree. It works on the parser's events, so no tag is ever run and no alias is ever copied."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NoReturn

import yaml

from sweeps.configs.formats import limits, scalars
from sweeps.configs.formats.tree import Key, Node
from sweeps.core.errors import SpecError, did_you_mean

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KNOWN_TAGS = scalars.TYPED | {scalars.STANDARD + name for name in ("str", "seq", "map")}
_MERGE_AT_MARGIN = re.compile(r"^<<\s*:\s*\*(\S+)", re.MULTILINE)
_INDENTED = re.compile(r"^[ \t]+[\w<-]", re.MULTILINE)
_HINTS = {
    "mapping values are not allowed": "Check the indentation, and quote a value that holds ': '.",
    "cannot start any token": "Quote a value that starts with @, ` or %.",
    "expected ':'": "Write each setting as 'key: value', with a space after the colon.",
    "expected ','": "Close the bracket, and inside brackets quote any value that holds ${...}.",
    "end of stream": "Close the quote.",
    "escape": "Put text with backslashes in single quotes.",
}


def parse_yaml(text: str, name: str, strict: bool) -> Node:
    try:
        _refuse_lost_indentation(text, name)
        return _Builder(yaml.parse(text, _Parser), name, strict).document()
    except yaml.MarkedYAMLError as error:
        raise SpecError(_explain(error, name, text)) from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise SpecError(f"{name}: not valid YAML: {cause}. Remove that character.") from None


def _refuse_lost_indentation(text: str, name: str) -> None:
    """Sections pasted from a web page can still be valid YAML, with every setting at the top level."""
    merge = _MERGE_AT_MARGIN.search(text)
    if merge and not _INDENTED.search(text) and re.search(rf"&{re.escape(merge[1])}[ \t]*(#.*)?$", text, re.MULTILINE):
        line = text.count("\n", 0, merge.start()) + 1
        raise SpecError(
            f"{name}, line {line}: the file has lost its indentation: {merge[0]!r} starts at the margin, so it "
            "belongs to no section. Copying from a web page does this. Download the raw file, or indent each "
            "section's keys."
        )


def _explain(error: yaml.MarkedYAMLError, name: str, text: str) -> str:
    where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    cause = error.problem or ""
    if error.context and error.context_mark:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "Check the indentation and the quotes.")
    if error.problem_mark and (tab := _tab_near(text, error.problem_mark.line + 1)):
        hint = f"Line {tab} holds a tab: indent with spaces, never tabs."
    return f"{name}{where}: not valid YAML: {cause}. {hint}"


def _is_changed_by_no_break_spaces(text: str) -> bool:
    """It is valid YAML, but a key has left its section, a mapping or a list has become text, or a number has."""
    spaced = text.replace("\xa0", " ")
    return bool(re.search(r"^-?\xa0|^[\w.-]+:\xa0|\xa0#", text)) or not isinstance(
        scalars.unquoted_value(spaced.strip()), str
    )


def _tab_near(text: str, line: int) -> int | None:
    """The parser may stumble only on the line after it."""
    lines = dict(enumerate(text.split("\n"), 1))
    return next((number for number in (line, line - 1) if "\t" in lines.get(number, "").partition("#")[0]), None)


class _Builder:
    def __init__(self, events: Iterator[Any], name: str, strict: bool) -> None:
        self._events = events
        self._name = name
        self._strict = strict
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}  # with its values, characters and height
        self._open: set[str] = set()
        self._values = self._characters = 0
        self._deepest = 0

    def document(self) -> Node:
        root = Node(None)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if root.value is not None and node.value is not None:
                    self._fail(node.line, "a second YAML document starts here. Keep one document in a file.")
                root = root if node.value is None else node
        return root

    def _fail(self, line: int | None, message: str) -> NoReturn:
        raise SpecError(f"{self._name}, line {line}: {message}")

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > limits.MAX_DEPTH:
            self._fail(line, limits.TOO_DEEP)
        if self._values > limits.MAX_VALUES or self._characters > limits.MAX_CHARACTERS:
            self._fail(line, limits.TOO_MANY)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        if self._strict and event.tag and event.tag not in _KNOWN_TAGS:
            tag = event.tag.replace(scalars.STANDARD, "!!")
            self._fail(line, f"the tag {tag} means nothing here. Write a plain value, in quotes if it starts with '!'.")
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        characters_before = self._characters
        self._count(line, 1, len(getattr(event, "value", "")), depth)
        self._open.add(event.anchor)
        node = self._content(event, Node(None, line, event.tag, anchor=event.anchor), depth)
        if event.anchor:
            size = self._values - values_before, self._characters - characters_before
            self._anchors[event.anchor] = node, *size, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _content(self, event: Any, node: Node, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            return replace(node, value=self._scalar(event, node.line), text=event.value, style=event.style or None)
        items = []
        while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
            items.append(self._node(inner, depth + 1))
        node = replace(node, value=items, flow=bool(event.flow_style))
        return node if isinstance(event, yaml.SequenceStartEvent) else self._mapping(node)

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self._anchors:
            if anchor in self._open:
                self._fail(line, f"the alias *{anchor} is inside its own anchor, a cycle. Remove it.")
            hint = did_you_mean(anchor, self._anchors) or " Quote text that starts with '*'."
            self._fail(line, f"the alias *{anchor} has no anchor &{anchor} above it.{hint}")
        node, values, characters, height = self._anchors[anchor]
        self._count(line, values, characters, depth + height)
        return node

    def _scalar(self, event: Any, line: int | None) -> Any:
        if event.tag in scalars.TYPED:
            try:
                return scalars.typed_value(event.value, event.tag)
            except ValueError:
                kind = event.tag.removeprefix(scalars.STANDARD)
                self._fail(line, f"{event.value!r} is no {kind}. Correct it, or remove the tag !!{kind}.")
        if event.style or event.tag in (scalars.STANDARD + "str", "!"):
            return event.value
        if event.tag and not event.value:
            return event.tag.removeprefix(scalars.STANDARD)  # `!name:torch.optim.Adam`: the tag is all there is
        if "\xa0" in event.value and _is_changed_by_no_break_spaces(event.value):
            self._fail(line, f"{event.value[:40]!r} holds a no-break space, as on a web page. Make it a plain one.")
        return scalars.unquoted_value(event.value, self._strict)

    def _mapping(self, node: Node) -> Node:
        own: dict[Key, Node] = {}
        keys: dict[Key, Node] = {}
        merged: list[Node] = []  # weakest first
        for key, value in zip(node.value[::2], node.value[1::2], strict=True):
            if key.text == "<<" and not key.style and not (value.tag and value.text):
                merged += self._merged(value, key.line)
                continue
            name = self._key(key)
            if self._strict and name in own:
                self._fail(key.line, f"duplicate key {name!r}: line {keys[name].line} sets it too. Keep one of them.")
            own[name], keys[name] = value, key
        inherited = {name: value for parent in merged for name, value in parent.entries.items()}
        spellings = {name: key for parent in merged for name, key in parent.keys.items()}
        return replace(node, value=inherited | own, keys=spellings | keys, merged=tuple(merged))

    def _merged(self, value: Node, line: int | None) -> list[Node]:
        parents = value.value[::-1] if value.is_list else [value]
        if not all(parent.is_mapping for parent in parents):
            self._fail(line, "'<<' can only merge mappings. Check the indentation of the keys under its anchor.")
        return parents

    def _key(self, key: Node) -> Key:
        if key.text and key.text[-1] == "\xa0" and not key.style:
            self._fail(key.line, f"{key.text!r} ends in a no-break space, as on a web page. Remove it.")
        if key.text is not None:
            return key.value if type(key.value) is int else key.text
        if self._strict:
            self._fail(key.line, "a key must be plain text. Quote a value that starts with '{' or '['.")
        return str(key.plain())
