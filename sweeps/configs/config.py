"""One config, whichever form it came in."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeps.configs.formats import Document
from sweeps.configs.formats.tree import Key, Node, Place
from sweeps.configs.roles import is_number, role_by_name
from sweeps.core.strict_json import strict

NUMERAL = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class HydraChoice:
    """What a new config file needs in order to build the same config."""

    entry: str | None  # how a config beside it would name it in a defaults list
    groups: tuple[Node, ...]  # the command's choices, as further lines of that list
    places: tuple[Place, ...]  # the values that the command sets
    rest: tuple[str, ...]  # the command's overrides that such a file cannot say, as `~key`


@dataclass(frozen=True, eq=False)
class Config:
    document: Document
    own: Node  # what a trial's copy starts from; it works from any folder
    resolved: Node  # with all that it inherits
    ancestors: tuple["Config", ...] = ()  # nearest first
    section: Place = ()  # where it stands in a file of sections
    file: "Config | None" = None  # that file as a whole
    listed_as: str | None = None  # its name, where that file is a list of experiments
    parent_key: Key | None = None  # how it names its parent files
    hydra: HydraChoice | None = None
    notes: tuple[str, ...] = ()  # what could not be followed

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def identity(self) -> tuple[Path, Place]:
        return self.path, self.section

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flat_settings(self.resolved)


def flat_settings(tree: Node) -> dict[str, Any]:
    return {dotted(place): _json_value(place, node) for place, node in leaves(tree)}


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def leaves(node: Node, place: Place = ()) -> Iterator[tuple[Place, Node]]:
    """A list is one value, unless it holds mappings: those are reached by index."""
    if node.entries or (node.is_list and any(item.entries for item in node.value)):
        for key, child in node.children.items():
            yield from leaves(child, (*place, key))
    elif place:
        yield place, node


def _json_value(place: Place, node: Node) -> Any:
    value = node.plain()
    if isinstance(value, str | list) and role_by_name(dotted(place)) in ("lr", "batch_size", "warmup"):
        value = _number_in(value)
    return strict(_dates_as_text(value))


def _number_in(value: Any) -> Any:
    """Some trainers want `lr: "1e-3"` and some `lr: [0.001]`."""
    if isinstance(value, list):
        return value[0] if len(value) == 1 and is_number(value[0]) else value
    if NUMERAL.fullmatch(value):
        return int(value) if value.isdigit() else float(value)
    return value


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value
