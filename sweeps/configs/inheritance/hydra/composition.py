"""A primary config with all its defaults, composed as Hydra 1.1 and later compose it."""

import os
import re
from dataclasses import replace
from pathlib import Path

from sweeps.configs.config import Config, HydraChoice
from sweeps.configs.formats.tree import Node, Place, from_plain
from sweeps.configs.inheritance.hydra.command import Override
from sweeps.configs.inheritance.hydra.defaults import (
    DefaultsEntry,
    Position,
    entries_of,
    has_defaults_list,
    option_file,
    package_header,
    package_of,
    target_of,
)
from sweeps.configs.inheritance.hydra.merging import Merger
from sweeps.configs.inheritance.parents import Files
from sweeps.core.errors import SpecError, did_you_mean

MAX_PARTS = 2000


class Composition:
    def __init__(
        self,
        files: Files,
        primary: Path,
        command: tuple[Override, ...],
        choice: tuple[str, str] | None = None,
        added: Path | None = None,
        root: Path | None = None,
    ) -> None:
        self._files, self._root = files, root or primary.parent
        self._primary, self._choice = primary, choice
        self._groups = [override for override in command if _chooses(override, self._root)]
        self._values = [override for override in command if override not in self._groups and "/" not in override.key]
        if own := (choice[0] if choice else added and added.relative_to(self._root).parts[0]):
            self._groups = [override for override in self._groups if override.key != own or override.package]
        self._overrides: dict[tuple[str, str], tuple[str, ...]] = {}
        self._chosen: dict[str, str] = {}
        self._left: list[Node] = []  # entries that only the app can resolve
        self._notes: list[str] = []
        self._fault: SpecError | None = None
        self._parts: list[Node] = []
        self.used: list[Path] = []
        self._compose(primary, added)
        if any("${" in option for path in self.used for entry in entries_of(files, path) for option in entry.options):
            self._compose(primary, added)  # now that every group's choice is known

    def config(self, path: Path, ancestors: tuple[Config, ...]) -> Config:
        if self._fault:
            raise self._fault
        # A trial's file leaves out the command's values: Hydra would refuse to add or delete one a second time.
        own = self._with_choices(Merger(reversed(self._parts)).tree)
        merger = Merger([own])
        places: list[Place] = [merger.apply(override) for override in self._values if override.key[:6] != "hydra."]
        resolved = merger.tree
        overrides_last = sorted([*reversed(self._left), Node("_self_")], key=lambda node: node.is_mapping)
        own = replace(own, value={"defaults": Node(overrides_last)} | own.entries) if self._left else own
        at_top = path.parent == self._root or package_header(self._files, path) == "_global_"
        entry = f"/{path.relative_to(self._root).with_suffix('')}" if at_top else None
        notes = tuple(dict.fromkeys(self._notes))
        late = [override for override in self._groups if self._is_listed_after(override, path)]
        choice = HydraChoice(
            entry,
            groups=tuple(_as_default(override) for override in self._groups if override not in late),
            places=tuple(place for place in places if place and resolved.at(*place)),
            rest=tuple(override.word for override in (*late, *(value for value in self._values if value.sign == "~"))),
        )
        return Config(self._files.document(path), own, resolved, ancestors, hydra=choice, notes=notes)

    def _is_listed_after(self, override: Override, path: Path) -> bool:
        """Hydra lets a group's option override only the groups before it."""
        order = [(entry.group or "").split("/")[0] for entry in entries_of(self._files, self._primary)]
        own, other = path.relative_to(self._root).parts[0], override.key.split("/")[0]
        return own in order and other in order[order.index(own) + 1 :]

    def _compose(self, primary: Path, added: Path | None) -> None:
        self._left, self._notes, self._parts, self.used, self._fault = [], [], [], [], None
        for override in reversed(self._groups):
            entry = DefaultsEntry(override.key, _options(override), override.package)
            if override.sign == "+":
                self._follow(entry, Position(), primary)
            else:
                self._override(entry, Position())
        for path in filter(None, (added, primary)):
            group = "/".join(path.relative_to(self._root).parts[:-1])
            self._visit(path, Position(group if path == primary else group.split("/")[0]), placed=False)

    def _visit(self, path: Path, position: Position, placed: bool) -> None:
        """Goes backwards, as Hydra does, so that the last and outermost override wins."""
        self.used.append(path)
        if len(self.used) > MAX_PARTS:
            raise SpecError(f"{self.used[0]}: its defaults lists pass the limit of {MAX_PARTS} configs. Shorten them.")
        if (header := package_header(self._files, path)) and not placed:
            position = replace(position, package=package_of("", header, position.group, path.stem))
        entries = entries_of(self._files, path)
        if not any(entry.options == ("_self_",) for entry in entries):
            entries.append(DefaultsEntry(None, ("_self_",)))
        with self._files.inside(path):
            for entry in reversed(entries):
                if entry.override:
                    self._override(entry, position)
            for entry in reversed(entries):
                if entry.options == ("_self_",):
                    self._parts.append(self._body(path, position.package))
                elif not entry.override:
                    self._follow(entry, position, path)

    def _body(self, path: Path, package: str) -> Node:
        body = self._files.document(path).tree
        if has_defaults_list(path, self._files):
            body = body.without("defaults")
        if body.value is None:
            body = Node({})
        for name in filter(None, reversed(package.split("."))):
            body = Node({name: body})
        return body

    def _override(self, entry: DefaultsEntry, position: Position) -> None:
        target = target_of(entry, position)
        self._overrides.setdefault((target.group, target.package), entry.options)
        if target.group.startswith("hydra/"):
            self._leave(f"override {target.group}", self._overrides[target.group, target.package])

    def _follow(self, entry: DefaultsEntry, position: Position, parent: Path) -> None:
        target = target_of(entry, position)
        options: tuple[str, ...]
        if entry.group is None:
            options = (entry.options[0].rpartition("/")[2],)
        elif self._choice and self._choice[0] == target.group and self._takes_the_choice(entry, parent):
            options = (self._choice[1],)
        else:
            options = self._overrides.get((target.group, target.package), entry.options)
        if target.group.startswith("hydra/") and entry.group:
            self._leave(f"override {target.group}", options)
            return
        for written in reversed(options):
            option = re.sub(r"\$\{([^}]+)\}", lambda match: self._chosen.get(match[1], match[0]), written)
            if entry.group:
                self._chosen[target.group] = option
            if path := option_file(self._root / target.group, option):
                self._visit(path, target, placed=entry.package is not None)
            elif not entry.optional:
                self._missing(entry, target, option, parent)

    def _takes_the_choice(self, entry: DefaultsEntry, parent: Path) -> bool:
        """A group that is listed under several packages, as `optim@actor` and `optim@critic`, has no one choice."""
        uses = [other for other in entries_of(self._files, parent) if other.group == entry.group and not other.override]
        return not entry.package or len(uses) == 1

    def _missing(self, entry: DefaultsEntry, target: Position, option: str, parent: Path) -> None:
        """It may be registered in the app's code, or lie in another package; only a near miss is surely a slip."""
        if option == "???":
            self._notes.append(f"{parent.name}: no option of the group {target.group} is chosen")
            return
        name = f"{target.group}/{option}".lstrip("/")
        for other in (self._root / target.group).glob("*.yaml"):
            if other != parent and _is_slip(option, other.stem):
                hint = did_you_mean(option, [other.stem])
                self._fault = SpecError(f"{parent}, line {entry.line}: the default {name!r} does not exist.{hint}")
        self._notes.append(f"{parent.name}: the default {name} is no file here, so its values are unknown")
        usual = target.package == target.group.replace("/", ".")
        self._left.append(Node(name if usual else f"{name}@{target.package or '_global_'}"))

    def _leave(self, key: str, options: tuple[str, ...]) -> None:
        if not any(key in node.entries for node in self._left):
            self._left.append(Node({key: Node(options[0] if options else None)}))

    def _with_choices(self, node: Node) -> Node:
        """The composed file has no groups left, so it cannot ask Hydra which option was chosen."""
        if isinstance(node.value, str) and "runtime.choices." in node.value:
            pattern = r"\$\{hydra[:.]runtime\.choices\.([\w/]+)\}"
            return Node(re.sub(pattern, lambda match: self._chosen.get(match[1], match[0]), node.value))
        children = {key: self._with_choices(child) for key, child in node.children.items()}
        return node if children == node.children else node.with_children(children)


def _chooses(override: Override, root: Path) -> bool:
    return os.path.isdir(root / override.key) and not isinstance(override.value, dict)


def _options(override: Override) -> tuple[str, ...]:
    values = override.value if isinstance(override.value, list) else [override.value]
    return () if override.sign == "~" else tuple(str(value) for value in values if value is not None)


def _as_default(override: Override) -> Node:
    """The line of a defaults list that does the same."""
    key = f"/{override.key}" + (f"@{override.package}" if override.package else "")
    options = list(_options(override))
    chosen = options if len(options) > 1 else next(iter(options), None)
    return from_plain({key if override.sign == "+" else f"override {key}": chosen})


def _is_slip(option: str, existing: str) -> bool:
    """One letter doubled, dropped or swapped, in a name long enough for that to be no accident."""
    if len(existing) < 4 or re.sub(r"\D", "", option) != re.sub(r"\D", "", existing):
        return False
    short, long = sorted((option, existing), key=len)
    return sorted(short) == sorted(long) or any(long[:at] + long[at + 1 :] == short for at in range(len(long) - 1))
