"""Puts values into a config's tree, each written like the one that it replaces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sweeps.configs.config import NUMERAL, Config, dotted, leaves
from sweeps.configs.formats import scalars
from sweeps.configs.formats.text import TextDocument, read_within_limits
from sweeps.configs.formats.tree import Node, Place, from_plain
from sweeps.configs.roles import is_number, is_plain_name, role_by_name
from sweeps.configs.words import EVALUATION, words
from sweeps.core.errors import SpecError


def changes(config: Config, values: Mapping[str, Any]) -> dict[Place, Node]:
    """The new nodes by place; a value that the config has already is no change."""
    return {place: new for place, new in wanted(config, values).items() if new is not config.resolved.at(*place)}


def wanted(config: Config, values: Mapping[str, Any]) -> dict[Place, Node]:
    followers: dict[Place, Node] = {}
    direct = {}
    for key, value in values.items():
        place = (key,) if _has_flat_keys(config) else _locate(config.resolved, key, config)
        old = config.resolved.at(*place)
        if value is None and config.document.format == "toml":
            raise SpecError(f"{config.path}: TOML has no null, so {key} cannot be set to it. Give it another value.")
        direct[place] = new = _written_like(old, value)
        if old and old.anchor and not old.children:
            followers |= dict.fromkeys(_aliases(config.resolved, place, old), new)
    return followers | direct


def edited_text(
    config: Config, document: TextDocument, values: Mapping[str, Any], name: str | None
) -> tuple[TextDocument, TextDocument]:
    """The file as it selects this config, before and after the values go in. `name` is for a new section."""
    source, place = document.selected(config.section, name)
    before = document if source is document.source else read_within_limits(type(document), source)
    nodes = wanted(config, values)
    # What the file leaves to defaults that the trainer lays under it stays out, unless it changes.
    needed = {
        (*place, *inner): node
        for inner, node in nodes.items()
        if node is not config.resolved.at(*inner) or config.own.at(*inner)
    }
    return before, before.with_values(needed)


def with_changes(own: Node, resolved: Node, changed: Mapping[Place, Node]) -> Node:
    for place, new in changed.items():
        own = _put(own, resolved, place, new)
    return own


def _put(own: Node | None, resolved: Node | None, place: Place, new: Node) -> Node:
    if not place:
        return new
    # An inherited block is copied whole: not every loader merges below the top level.
    node = own or resolved
    if node is None or not (node.is_mapping or node.is_list):
        node = Node({})
    key = place[0]
    child = _put(node.children.get(key), resolved and resolved.children.get(key), place[1:], new)
    return node.with_children(node.children | {key: child})


def _has_flat_keys(config: Config) -> bool:
    tree = config.document.tree
    has_sections = any(node.is_mapping for node in tree.entries.values())
    return isinstance(config.document, TextDocument) and config.document.format != "python" and not has_sections


def _locate(node: Node, key: str, config: Config) -> Place:
    """A dotted key as a path; a key of the config may itself hold dots."""
    place: Place = ()
    rest = key
    while True:
        names = [name for name in node.children if rest == str(name) or rest.startswith(f"{name}.")]
        if not names:
            if place and not node.is_mapping and node.value not in (None, "None", "???"):
                raise SpecError(f"{config.path}: {key} cannot be set, since {dotted(place)} has no part {rest!r}.")
            return (*place, *rest.split("."))
        name = max(names, key=lambda name: len(str(name)))
        place, node = (*place, name), node.children[name]
        if rest == str(name):
            return place
        rest = rest[len(str(name)) + 1 :]


def _aliases(tree: Node, place: Place, node: Node) -> list[Place]:
    """The aliases of an anchored value that are the same setting under another key, as `optimizer.lr: *lr` is."""
    key = dotted(place)
    role = role_by_name(key)
    return [
        other
        for other, leaf in leaves(tree)
        if leaf is node
        and EVALUATION.isdisjoint(words(dotted(other)))
        and (other[-1] == place[-1] or (role and role_by_name(dotted(other)) == role and is_plain_name(dotted(other))))
    ]


def _written_like(old: Node | None, value: Any) -> Node:
    if old is None:
        return from_plain(value)
    was = old.value
    if old.is_list and len(was) == 1 and is_number(was[0].value) and is_number(value):
        item = _written_like(was[0], value)
        return old if item is was[0] else replace(old, value=[item])
    if type(was) is float and type(value) is int:
        value = float(value)
    elif type(was) is int and type(value) is float and value.is_integer():
        value = int(value)
    elif was == "None" and value is None:
        value = was
    elif isinstance(was, str) and NUMERAL.fullmatch(was) and type(value) in (int, float):
        value = repr(value)
    new = from_plain(value)
    if type(new.value) is not type(was):
        return new
    if repr(new.plain()) == repr(old.plain()):
        return old
    keeps_tag = old.tag == scalars.STANDARD + "str" or not isinstance(value, str)
    quotes = old.style if old.style in ("'", '"') and isinstance(value, str) else None
    return replace(new, tag=old.tag if keeps_tag else None, style=quotes)
