"""The values that a Python config builds, each with the expression that gave it."""

import ast
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.configs.formats import limits
from sweeps.configs.formats.text import WorkLimit
from sweeps.configs.formats.tree import Node, Unknown
from sweeps.core.errors import SpecError


class NotKnown(Exception):
    """Only running the file would tell."""


@dataclass(eq=False)
class Value:
    data: Any  # a scalar, Unknown, Function or Imported; or a list or dict of Values
    at: tuple[Path, ast.expr] | None = None
    kind: str = ""  # tuple, class, module, or attributes for a mapping such as ConfigDict
    initialisers: tuple["Function", ...] = ()  # of a class, its bases' first
    birth: object = field(default_factory=object)  # one evaluation of `at`; copies share it

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.data, dict)

    @property
    def children(self) -> dict[Any, "Value"]:
        return self.data if self.is_mapping else dict(enumerate(self.data)) if isinstance(self.data, list) else {}

    @property
    def is_setting(self) -> bool:
        return not isinstance(self.data, Function | Imported) and self.kind != "module"


@dataclass
class Scope:
    path: Path
    names: dict[Any, Value] = field(default_factory=dict)
    outer: "Scope | None" = None

    def find(self, name: str) -> Value | None:
        return self.names.get(name) or (self.outer.find(name) if self.outer else None)


class Function(NamedTuple):
    definition: ast.FunctionDef
    scope: Scope


class Imported(NamedTuple):
    """Something from a package, by its dotted name."""

    name: str


def plain(value: Value, budget: WorkLimit) -> Any:
    budget.spend(characters=len(value.data) if isinstance(value.data, str) else 0)
    if isinstance(value.data, Unknown) or not value.is_setting:
        raise NotKnown
    if value.is_mapping:
        return {key: plain(item, budget) for key, item in value.data.items()}
    if isinstance(value.data, list):
        return (tuple if value.kind == "tuple" else list)(plain(item, budget) for item in value.data)
    return value.data


def from_python(data: Any, budget: WorkLimit) -> Value:
    budget.spend(characters=len(data) if isinstance(data, str) else 0)
    if isinstance(data, dict):
        return Value({key: from_python(item, budget) for key, item in data.items()})
    if isinstance(data, list | tuple | range):
        return Value([from_python(item, budget) for item in data], kind="tuple" if isinstance(data, tuple) else "")
    if not isinstance(data, str | int | float | None) or (isinstance(data, int) and data.bit_length() > 256):
        raise NotKnown
    return Value(data)


def copied(value: Value, budget: WorkLimit) -> Value:
    budget.spend()
    items = {key: copied(item, budget) for key, item in value.children.items()}
    is_list = isinstance(value.data, list)
    return replace(value, data=list(items.values()) if is_list else items if value.is_mapping else value.data)


def merged(parent: Value | None, child: Value, budget: WorkLimit) -> Value:
    """As mmengine lays a child over its parent."""
    budget.spend()
    if not child.is_mapping:
        return child
    own = dict(child.data)
    afresh = "_delete_" in own and own.pop("_delete_").data is True
    old = {} if afresh or parent is None or not parent.is_mapping else parent.data
    return replace(child, data=old | {key: merged(old.get(key), item, budget) for key, item in own.items()})


def as_node(value: Value, budget: WorkLimit, path: Path, depth: int = 0) -> Node:
    budget.spend(characters=len(value.data) if isinstance(value.data, str) else 0)
    if depth > limits.MAX_DEPTH:
        raise SpecError(f"{path}: {limits.TOO_DEEP}")
    if isinstance(value.data, Function | Imported) or value.kind == "module":
        return Node(Unknown.of(ast.unparse(value.at[1]) if value.at else "code"))
    items = {key: as_node(item, budget, path, depth + 1) for key, item in value.children.items()}
    if isinstance(value.data, list):
        return Node(list(items.values()), style="(" if value.kind == "tuple" else None)
    return Node(items if value.is_mapping else value.data)
