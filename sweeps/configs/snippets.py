"""A short variant for the user to keep: it inherits from the base in the way that their own variants do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sweeps.configs.config import Config, leaves
from sweeps.configs.editing import changes, edited_text, with_changes
from sweeps.configs.formats.text import TextDocument, read_within_limits
from sweeps.configs.formats.tree import Node, Place, from_plain
from sweeps.configs.formats.writing import dump_tree
from sweeps.configs.inheritance.lists import name_key


def snippet(config: Config, values: Mapping[str, Any], variant: str, like: Config | None) -> str:
    """`like` is a config of the project that names a parent file."""
    if config.listed_as and (key := name_key(config.own)):
        values = {str(key): variant, **values}
    if isinstance(config.document, TextDocument):
        return _text_snippet(config, config.document, values, variant)
    changed, kind = changes(config, values), config.document.format
    if config.listed_as:
        listed = Node([with_changes(config.own, config.resolved, changed)])
        return dump_tree(Node({config.section[0]: listed}) if kind == "toml" else listed, kind)
    if config.section:
        return dump_tree(Node({variant: _section_snippet(config, changed)}), kind)
    header = _comment(f"{variant}{config.path.suffix}, beside {config.path.name}", kind)
    link: dict[Any, Any] = {}
    if hydra := config.hydra:
        changed = {place: node for place in hydra.places if (node := config.resolved.at(*place))} | changed
    if hydra and hydra.entry:
        header = "# @package _global_\n" + header
        if hydra.groups or hydra.places or hydra.rest:
            but = f", except {' '.join(hydra.rest)}" if hydra.rest else ""
            header += _comment(f"It holds the overrides of your command{but}.", kind)
        groups = [group.plain() for group in hydra.groups]
        overrides = [group for group in groups if next(iter(group)).startswith("override ")]
        link = {"defaults": [hydra.entry, *(group for group in groups if group not in overrides), "_self_", *overrides]}
    elif like and like.parent_key is not None:
        link = {like.parent_key: [config.path.name] if like.own.entries[like.parent_key].is_list else config.path.name}
    else:
        header = _comment(f"{variant}: {config.path.name} with these changes", kind)
    return header + dump_tree(Node(from_plain(link).entries | _only(config, changed).entries), kind)


def _text_snippet(config: Config, document: TextDocument, values: Mapping[str, Any], variant: str) -> str:
    """A trial may have had its own copies of the parents, so this sets all that came out differently there."""
    before, after = edited_text(config, document, values, None if config.listed_as else variant)
    text = after.text
    heir = None if config.section else document.heir(variant)
    if heir or any(after.source.text(path) != old for path, old in document.source.texts.items() if path != after.path):
        differences = {place: node for place, node in leaves(after.tree) if not _same(node, before.tree.at(*place))}
        start = read_within_limits(type(document), heir) if heir else before
        text = start.with_values(differences, own_file=True).text
    header = f"# {variant}{config.path.suffix}, beside {config.path.name}\n"
    return text if text.startswith("#!") or document.format == "flags" else header + text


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
