"""OmegaConf's rules for laying one config over another, and for a command's overrides of values."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sweeps.configs.formats import limits
from sweeps.configs.formats.tree import Key, Node, Place, from_plain
from sweeps.configs.inheritance.hydra.command import Override
from sweeps.core.errors import SpecError

_POINTER = re.compile(r"\$\{(\.*)([\w.\[\]-]+)\}")


class Merger:
    """Holds a copy of its own, which it changes in place."""

    def __init__(self, parts: Iterable[Node]) -> None:
        self.tree = Node({})
        self._copied = 0
        for part in parts:
            self._merge((), self.tree, part)

    def apply(self, override: Override) -> Place:
        """Returns the place that it set."""
        *parents, last = override.key.split(".")
        place: Place = ()
        node = self.tree
        for name in parents:
            key = _key(node, name)
            found = self._followed((*place, key))
            if found is None and override.sign == "~":
                return ()
            if found is None:
                found = (*place, key), _set(node, key, Node({}))
            place, node = found
        key = _key(node, last)
        if override.sign != "~":
            new = from_plain(override.value)
            if new.is_mapping and (found := self._followed((*place, key))) and found[1].is_mapping:
                self._merge(*found, new)
                return found[0]
            _set(node, key, new)
        elif key in node.children:
            del node.value[key]
        return (*place, key)

    def _merge(self, place: Place, into: Node, child: Node) -> None:
        into.keys.update(child.keys)
        for key, new in child.entries.items():
            old = into.value.get(key)
            if old and isinstance(old.value, str) and (found := self._followed((*place, key))):
                old = into.value[key] = self._copy(found[1])
            if old and old.is_mapping and new.is_mapping:
                self._merge((*place, key), old, new)
            elif not (old and new.value == "???"):
                into.value[key] = self._copy(new)

    def _followed(self, place: Place) -> tuple[Place, Node] | None:
        """The mapping or list at the place, or the one that an interpolation there points at."""
        for _ in range(limits.MAX_DEPTH):
            node = self.tree.at(*place)
            if node and (node.is_mapping or node.is_list):
                return place, node
            if not (node and (pointer := _POINTER.fullmatch(str(node.value)))):
                break
            place = place[: -len(pointer[1])] if pointer[1] else ()
            for name in re.findall(r"[\w-]+", pointer[2]):
                place = (*place, _key(self.tree.at(*place) or Node(None), name))
        return None

    def _copy(self, node: Node, depth: int = 0) -> Node:
        self._copied += 1
        if self._copied > limits.MAX_VALUES or depth > limits.MAX_DEPTH:
            raise SpecError(f"the composed config passes the limit of {limits.MAX_VALUES:,} values, or that of depth.")
        if not (node.is_mapping or node.is_list):
            return node
        children = {key: self._copy(child, depth + 1) for key, child in node.children.items()}
        return replace(node.with_children(children), keys=dict(node.keys))


def _key(node: Node, name: str) -> Key:
    return int(name) if name.isdecimal() and int(name) in node.children else name


def _set(node: Node, key: Key, new: Node) -> Node:
    if node.is_list and key not in node.children:
        raise SpecError(f"the command sets item {key} of a list that has none such.")
    node.value[key] = new
    return new
