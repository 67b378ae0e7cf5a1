"""A trial's config, and a variant to paste, in the shape of the user's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sweeps.documents.tree import Node
from sweeps.documents.writing import dump_tree
from sweeps.variants.config import Config, Place
from sweeps.variants.editing import changes, with_changes
from sweeps.variants.forms.parents import is_parent_key

# A section can be added to the end of a file only where its top level is a block that starts at the margin.
_DOCUMENT_MARK = re.compile(r"^(\.\.\.|---)", re.MULTILINE)
_FIRST_CONTENT = re.compile(r"^(?!---\s*$)[ \t]*[^\s#]", re.MULTILINE)


@dataclass(frozen=True)
class RenderedConfig:
    files: dict[str, str]  # text by path inside the trial's folder
    main: str


def render(config: Config, values: Mapping[str, Any], variant: str) -> RenderedConfig:
    """The file is named after the variant, since many trainers name their output folder after their config."""
    tree = with_changes(config.own, config.resolved, changes(config, values))
    if config.file:
        text = _with_section(config.file, (*config.section[:-1], variant), tree)
    else:
        text = dump_tree(tree, config.document.format)
    main = variant + config.path.suffix
    return RenderedConfig({main: text}, main)


def snippet(config: Config, values: Mapping[str, Any], variant: str) -> str:
    changed = changes(config, values)
    kind = config.document.format
    if config.section:
        return dump_tree(Node({variant: _section_snippet(config, changed)}), kind)
    parent_key = next((key for key in config.own.entries if is_parent_key(key) and config.ancestors), None)
    if parent_key not in (None, "defaults"):
        name = Node(config.path.name)
        link = Node([name], flow=True) if config.own.entries[parent_key].is_list else name
        tree = Node({parent_key: link} | _only(config, changed).entries)
        return _comment(f"{variant}{config.path.suffix}, beside {config.path.name}", kind) + dump_tree(tree, kind)
    return _comment(f"{variant}: {config.path.name} with these changes", kind) + dump_tree(_only(config, changed), kind)


def _with_section(file: Config, place: Place, section: Node) -> str:
    document = file.document
    if len(place) == 1 and file.own is document.tree and _can_append(file):
        return document.text + "\n" * (not document.text.endswith("\n")) + dump_tree(Node({place[0]: section}), "yaml")
    return dump_tree(with_changes(file.own, file.resolved, {place: section}), document.format)


def _can_append(file: Config) -> bool:
    text = file.document.text
    first = _FIRST_CONTENT.search(text)
    if file.document.format != "yaml" or file.own.flow or first is None:
        return False
    return len(first[0]) == 1 and not _DOCUMENT_MARK.search(text, first.start())


def _section_snippet(config: Config, changed: dict[Place, Node]) -> Node:
    """Inherits from the base where it has an anchor; else from what the base inherits from."""
    whole = with_changes(config.own, config.resolved, changed)
    parent = config.own if config.own.anchor else next(iter(config.own.merged[::-1]), None)
    if parent is None or not parent.anchor:
        return whole
    # A merge is shallow, so a nested block with one change stays whole.
    differences = {key: node for key, node in whole.entries.items() if not _same(node, parent.entries.get(key))}
    link = {"<<": Node(parent.anchor, alias=True)}
    return replace(whole, value=link | differences, flow=False, keys=whole.keys | {"<<": Node("<<", text="<<")})


def _same(node: Node, other: Node | None) -> bool:
    return other is not None and repr(node.plain()) == repr(other.plain())


def _only(config: Config, changed: dict[Place, Node]) -> Node:
    """Just the changes; but a list is replaced whole."""
    tree = with_changes(config.resolved, config.resolved, changed)
    kept = {}
    for place in changed:
        end = next((at for at in range(len(place)) if (tree.at(*place[:at]) or tree).is_list), len(place))
        kept[place[:end]] = tree.at(*place[:end]) or tree
    return with_changes(Node({}), Node({}), kept)


def _comment(text: str, kind: str) -> str:
    return "" if kind == "json" else f"# {text}\n"
