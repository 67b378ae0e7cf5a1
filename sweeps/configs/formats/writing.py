"""A tree back to text. A YAML value that came from a file is spelt as it was there."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from sweeps.configs.formats import scalars
from sweeps.configs.formats.tree import Node, from_plain

_LINE_BREAKS = frozenset("\n\r\x85\u2028\u2029")


class _Emitter(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        # PyYAML would quote every tagged scalar, and loaders of custom tags can tell the difference.
        event: Any = self.event
        if event.tag and not event.style:
            plain = self.analyze_scalar(event.value)
            if plain.allow_flow_plain if self.flow_level else plain.allow_block_plain:
                return ""
        return super().choose_scalar_style()


def dump_yaml(data: Any) -> str:
    """YAML that PyYAML and `read_document` both read back unchanged."""
    return dump_tree(from_plain(data), "yaml")


def dump_tree(tree: Node, kind: str) -> str:
    if kind == "json":
        return json.dumps(tree.plain(), indent=2, default=str) + "\n"
    if kind == "toml":
        import tomlkit

        return tomlkit.dumps(tree.plain())
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(),
        *_events(tree),
        yaml.DocumentEndEvent(),
        yaml.StreamEndEvent(),
    ]
    return yaml.emit(events, Dumper=_Emitter, allow_unicode=True, width=10**6)


def _events(node: Node, in_flow: bool = False) -> Iterator[yaml.Event]:
    flow = in_flow or (node.flow and _fits_in_brackets(node))
    if node.alias:
        yield yaml.AliasEvent(node.value)
    elif node.is_mapping:
        yield yaml.MappingStartEvent(None, node.tag, not node.tag, flow_style=flow)
        for key, child in node.value.items():
            yield from _events(node.keys.get(key) or Node(key), flow)
            yield from _events(child, flow)
        yield yaml.MappingEndEvent()
    elif node.is_list:
        yield yaml.SequenceStartEvent(None, node.tag, not node.tag, flow_style=flow)
        for child in node.value:
            yield from _events(child, flow)
        yield yaml.SequenceEndEvent()
    else:
        text, style = _spelling(node)
        yield yaml.ScalarEvent(None, node.tag, (not node.tag, not node.tag), text, style=style)


def _fits_in_brackets(node: Node) -> bool:
    """Inside brackets an unquoted `1:30` would gain quotes, and so turn into text."""
    return not any(
        ":" in (child.text or "") and not isinstance(child.value, str) for child in node.children.values()
    ) and all(map(_fits_in_brackets, node.children.values()))


def _spelling(node: Node) -> tuple[str, str | None]:
    if node.text or (node.text is not None and (node.style or node.tag)):
        return node.text or "", node.style
    if node.value is None or isinstance(node.value, bool | int):
        return scalars.spell(node.value), None
    if isinstance(node.value, float):
        return scalars.spell(float(node.value)), None
    text = str(node.value)
    if not _LINE_BREAKS.isdisjoint(text):
        return text, '"'
    return text, node.style or ("'" if scalars.needs_quotes(text) else None)
