"""A child's values laid over its parent's."""

from dataclasses import replace

from sweeps.configs.formats.tree import Node

# With one of these, a mapping replaces its parent's instead of adding to it.
_FRESH_START = {"_delete_": True, "_overwrite_": True, "_inherited_": False}


def merge(parent: Node | None, child: Node) -> Node:
    if not child.is_mapping:
        return child
    marks = {key: child.entries[key].value for key in _FRESH_START if key in child.entries}
    if parent is None or not parent.is_mapping or any(_FRESH_START[key] == value for key, value in marks.items()):
        parent = Node({})
    own = {key: merge(parent.entries.get(key), node) for key, node in child.without(*marks).entries.items()}
    return replace(child, value=parent.entries | own, keys=parent.keys | child.keys, tag=child.tag or parent.tag)
