"""A document as a tree that remembers how each value was written, whatever the format."""

from dataclasses import dataclass, field, replace
from typing import Any

Key = str | int
Place = tuple[Key, ...]


class Unknown(str):
    """A value that only running the config would tell. It is spelt like an interpolation of its source."""

    @classmethod
    def of(cls, source: str) -> "Unknown":
        return cls("${" + " ".join(source[:200].replace("\0", "...").split()) + "}")


@dataclass(frozen=True, eq=False)
class Node:
    """Nodes are shared between trees, so they are never changed in place."""

    value: Any  # dict[Key, Node], list[Node] or a scalar
    line: int | None = None
    tag: str | None = None  # only a tag that was written out
    text: str | None = None  # a YAML scalar as it was spelt
    style: str | None = None  # its quotes or block sign
    flow: bool = False
    anchor: str | None = None
    alias: bool = False  # to be written as an alias of the anchor that `value` names
    keys: dict[Key, "Node"] = field(default_factory=dict)  # a YAML mapping's keys as they were spelt
    merged: tuple["Node", ...] = ()  # the mappings that `<<` brought in

    @property
    def entries(self) -> dict[Key, "Node"]:
        return self.value if self.is_mapping else {}

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def children(self) -> dict[Key, "Node"]:
        """A mapping's values by key, or a list's by index."""
        return dict(enumerate(self.value)) if self.is_list else self.entries

    def with_children(self, children: dict[Key, "Node"]) -> "Node":
        return replace(self, value=list(children.values()) if self.is_list else children)

    def without(self, *keys: Key) -> "Node":
        return replace(self, value={key: node for key, node in self.entries.items() if key not in keys})

    def at(self, *keys: Key) -> "Node | None":
        if not keys:
            return self
        child = self.children.get(keys[0])
        return child.at(*keys[1:]) if child else None

    def plain(self) -> Any:
        if self.is_mapping:
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if self.is_list else self.value


def from_plain(data: Any) -> Node:
    if isinstance(data, dict):
        return Node({key: from_plain(item) for key, item in data.items()})
    if isinstance(data, list | tuple):
        return Node([from_plain(item) for item in data], flow=not any(isinstance(item, dict) for item in data))
    return Node(data)
