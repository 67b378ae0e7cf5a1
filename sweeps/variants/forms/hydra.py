"""Hydra's defaults lists, composed as Hydra 1.1 and later compose them, without importing it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from sweeps.documents.tree import Node
from sweeps.errors import SpecError, did_you_mean
from sweeps.variants.config import Config
from sweeps.variants.forms.merging import merge
from sweeps.variants.forms.parents import Files

MAX_PARTS = 2000

_HEADER = re.compile(r"\A(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)")
_PRIMARY_NAMES = ("config", "train", "main", "default", "defaults", "base")
_ROOT_NAMES = re.compile(r"(.*[_-])?(conf|config|configs|cfg|cfgs|hydra)")
_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class _Entry:
    """A line of a defaults list: options of a group, or with no group, a config by its path."""

    group: str | None
    options: tuple[str, ...]
    package: str | None = None
    override: bool = False
    optional: bool = False
    line: int | None = None


@dataclass(frozen=True)
class _Position:
    group: str = ""
    package: str = ""


def has_defaults_list(path: Path, files: Files) -> bool:
    node = files.document(path).tree.at("defaults")
    return path.suffix in _SUFFIXES and node is not None and node.is_list and all(map(_entry, node.value))


class Hydra:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._primaries: dict[Path, list[Path]] = {}
        self._plain: dict[Path, Config] = {}

    def config(self, path: Path) -> Config | None:
        """What the app gets when this file is chosen; None when the file is no part of a Hydra app."""
        if path.suffix not in _SUFFIXES:
            return None
        folders = _folders_above(path)
        for primary in (primary for root in reversed(folders[1:]) for primary in self.primaries(root)):
            for choice in _ways_to_choose(path, primary.parent):
                composition = _Composition(self._files, primary, choice)
                if path in composition.used:
                    return self._child(path, composition, primary)
        if self._is_global(path):
            for primary in (primary for root in folders[1:] for primary in self.primaries(root)):
                return self._child(path, _Composition(self._files, primary, added=path), primary)
        if not has_defaults_list(path, self._files):
            return None
        return self._primary(path)

    def primaries(self, folder: Path) -> list[Path]:
        """The folder's files that could be an app's primary config, the likeliest first."""
        if folder not in self._primaries:
            paths = [folder / f"{name}{suffix}" for name in _PRIMARY_NAMES for suffix in _SUFFIXES]
            if _ROOT_NAMES.fullmatch(folder.name):
                paths += sorted(folder.glob("*.yaml"))
            self._primaries[folder] = [path for path in dict.fromkeys(paths) if self._is_primary(path)]
        return self._primaries[folder]

    def _is_primary(self, path: Path) -> bool:
        try:
            if not has_defaults_list(path, self._files):
                return False
        except SpecError:  # a neighbour that the user did not name
            return False
        groups = [entry.group for entry in _entries(self._files, path) if entry.group and entry.group[0] == "/"]
        return all((path.parent / group[1:]).is_dir() or group.startswith("/hydra") for group in groups)

    def _is_global(self, path: Path) -> bool:
        return _header(self._files, path) == "_global_" and path not in self.primaries(path.parent)

    def _primary(self, path: Path) -> Config:
        if path not in self._plain:
            composition = _Composition(self._files, path, root=self._root_of(path))
            siblings = [used for used in composition.used if used.parent == path.parent and used != path]
            self._plain[path] = composition.config(path, tuple(self._primary(used) for used in siblings))
        return self._plain[path]

    def _root_of(self, path: Path) -> Path:
        names = [entry.group or entry.options[0] for entry in _entries(self._files, path)]
        absolute = [name[1:] for name in names if name.startswith("/")]
        return max(
            _folders_above(path),
            key=lambda root: sum((root / name).is_dir() or bool(_file(root, name)) for name in absolute),
        )

    def _child(self, path: Path, composition: "_Composition", primary: Path) -> Config:
        try:
            ancestors: tuple[Config, ...] = (self._primary(primary),)
        except SpecError:  # it may not compose until a choice is made
            ancestors = ()
        return composition.config(path, ancestors)


class _Composition:
    def __init__(
        self,
        files: Files,
        primary: Path,
        choice: tuple[str, str] | None = None,
        added: Path | None = None,
        root: Path | None = None,
    ) -> None:
        self._files, self._root = files, root or primary.parent
        self._choice = choice
        self._overrides: dict[tuple[str, str], tuple[str, ...]] = {}
        self._chosen: dict[str, str] = {}
        self._left: list[Node] = []  # entries that only the app can resolve
        self._notes: list[str] = []
        self._fault: SpecError | None = None
        self._parts: list[Node] = []
        self.used: list[Path] = []
        self._compose(primary, added)
        if any("${" in option for path in self.used for entry in _entries(files, path) for option in entry.options):
            self._compose(primary, added)  # now that every group's choice is known

    def config(self, path: Path, ancestors: tuple[Config, ...]) -> Config:
        if self._fault:
            raise self._fault
        resolved = self._with_choices(reduce(merge, reversed(self._parts), Node({})))
        overrides_last = sorted([*reversed(self._left), Node("_self_")], key=lambda node: node.is_mapping)
        own = replace(resolved, value={"defaults": Node(overrides_last)} | resolved.entries) if self._left else resolved
        return Config(self._files.document(path), own, resolved, ancestors, notes=tuple(dict.fromkeys(self._notes)))

    def _compose(self, primary: Path, added: Path | None) -> None:
        self._left, self._notes, self._parts, self.used, self._fault = [], [], [], [], None
        for path in filter(None, (added, primary)):
            group = "/".join(path.relative_to(self._root).parts[:-1])
            self._visit(path, _Position(group if path == primary else group.split("/")[0]), placed=False)

    def _visit(self, path: Path, position: _Position, placed: bool) -> None:
        """Goes backwards, as Hydra does, so that the last and outermost override wins."""
        self.used.append(path)
        if len(self.used) > MAX_PARTS:
            raise SpecError(f"{self.used[0]}: its defaults lists pass the limit of {MAX_PARTS} configs. Shorten them.")
        if (header := _header(self._files, path)) and not placed:
            position = replace(position, package=_package("", header, position.group, path.stem))
        entries = _entries(self._files, path)
        if not any(entry.options == ("_self_",) for entry in entries):
            entries.append(_Entry(None, ("_self_",)))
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

    def _override(self, entry: _Entry, position: _Position) -> None:
        target = _target(entry, position)
        self._overrides.setdefault((target.group, target.package), entry.options)
        if target.group.startswith("hydra/"):
            self._leave(f"override {target.group}", self._overrides[target.group, target.package])

    def _follow(self, entry: _Entry, position: _Position, parent: Path) -> None:
        target = _target(entry, position)
        if entry.group is None:
            options = (entry.options[0].rpartition("/")[2],)
        elif self._choice and self._choice[0] == target.group and not entry.package:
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
            if path := _file(self._root / target.group, option):
                self._visit(path, target, placed=entry.package is not None)
            elif not entry.optional:
                self._missing(entry, target, option, parent)

    def _missing(self, entry: _Entry, target: _Position, option: str, parent: Path) -> None:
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


def _is_slip(option: str, existing: str) -> bool:
    """One letter doubled, dropped or swapped, in a name long enough for that to be no accident."""
    if len(existing) < 4 or re.sub(r"\D", "", option) != re.sub(r"\D", "", existing):
        return False
    short, long = sorted((option, existing), key=len)
    return sorted(short) == sorted(long) or any(long[:at] + long[at + 1 :] == short for at in range(len(long) - 1))


def _folders_above(path: Path) -> list[Path]:
    folders = []
    for folder in path.parents[:5]:
        folders.append(folder)
        if (folder / ".git").exists():
            break
    return folders


def _ways_to_choose(path: Path, root: Path) -> Iterator[tuple[str, str]]:
    """`experiment/lra/cifar.yaml` is `experiment=lra/cifar` or `experiment/lra=cifar`."""
    parts = path.relative_to(root).with_suffix("").parts
    for cut in range(1, len(parts)):
        yield "/".join(parts[:cut]), "/".join(parts[cut:])


def _file(folder: Path, option: str) -> Path | None:
    names = [option] if option.endswith(_SUFFIXES) else [option + suffix for suffix in _SUFFIXES]
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    return next((path for path in paths if os.path.isfile(path)), None)


def _header(files: Files, path: Path) -> str | None:
    match = _HEADER.match(files.document(path).text)
    return match[1] if match else None


def _entries(files: Files, path: Path) -> list[_Entry]:
    if not has_defaults_list(path, files):
        return []
    return [entry for node in files.document(path).tree.entries["defaults"].value if (entry := _entry(node))]


def _entry(node: Node) -> _Entry | None:
    if isinstance(node.value, str):
        name, at, package = node.value.partition("@")
        return _Entry(None, (name,), package if at else None, line=node.line)
    choices = node.without("optional").entries
    if len(choices) != 1:
        return None
    ((key, choice),) = choices.items()
    *keywords, name = str(key).split() or [""]
    group, at, package = name.partition("@")
    items = choice.value if choice.is_list else [choice]
    options = tuple(item.text or str(item.value) for item in items if item.value is not None)
    optional = "optional" in keywords or "optional" in node.entries
    return _Entry(group, options, package if at else None, "override" in keywords, optional, node.line)


def _target(entry: _Entry, position: _Position) -> _Position:
    """The group in which an entry's configs are found, and the package in which they land."""
    written = entry.group if entry.group is not None else entry.options[0].rpartition("/")[0]
    absolute = (entry.group or entry.options[0]).startswith(("/", "hydra/"))
    relative = written.strip("/")
    group = relative if absolute else "/".join(filter(None, (position.group, relative)))
    package = relative.replace("/", ".") if entry.package is None else entry.package
    return _Position(group, _package(position.package, package, group, entry.options[0] if entry.options else ""))


def _package(parent: str, written: str, group: str, name: str) -> str:
    written = written.replace("_group_", group.replace("/", ".")).replace("_name_", name).replace("_here_", "")
    return ".".join(filter(None, f"{parent}.{written}".rpartition("_global_")[2].split(".")))
