"""The lines of a defaults list, and where each one points."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sweeps.configs.formats.tree import Node
from sweeps.configs.inheritance.parents import Files

_HEADER = re.compile(r"\A(?:\s*#[ \t]*@.*\n)*?\s*#\s*@package\s+(\S+)")  # any other comment ends the header
SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class DefaultsEntry:
    """A line of a defaults list: options of a group, or with no group, a config by its path."""

    group: str | None
    options: tuple[str, ...]
    package: str | None = None
    override: bool = False
    optional: bool = False
    line: int | None = None


@dataclass(frozen=True)
class Position:
    group: str = ""
    package: str = ""


def has_defaults_list(path: Path, files: Files) -> bool:
    node = files.document(path).tree.at("defaults")
    return path.suffix in SUFFIXES and node is not None and node.is_list and all(map(_entry, node.value))


def option_file(folder: Path, option: str) -> Path | None:
    names = [option] if option.endswith(SUFFIXES) else [option + suffix for suffix in SUFFIXES]
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    return next((path for path in paths if os.path.isfile(path)), None)


def package_header(files: Files, path: Path) -> str | None:
    match = _HEADER.match(files.document(path).text)
    return match[1] if match else None


def entries_of(files: Files, path: Path) -> list[DefaultsEntry]:
    if not has_defaults_list(path, files):
        return []
    return [entry for node in files.document(path).tree.entries["defaults"].value if (entry := _entry(node))]


def _entry(node: Node) -> DefaultsEntry | None:
    if isinstance(node.value, str):
        name, at, package = node.value.partition("@")
        return DefaultsEntry(None, (name,), package if at else None, line=node.line)
    choices = node.without("optional").entries
    if len(choices) != 1:
        return None
    ((key, choice),) = choices.items()
    *keywords, name = str(key).split() or [""]
    group, at, package = name.partition("@")
    items = choice.value if choice.is_list else [choice]
    options = tuple(item.text or str(item.value) for item in items if item.value is not None)
    optional = "optional" in keywords or "optional" in node.entries
    return DefaultsEntry(group, options, package if at else None, "override" in keywords, optional, node.line)


def target_of(entry: DefaultsEntry, position: Position) -> Position:
    """The group in which an entry's configs are found, and the package in which they land."""
    written = entry.group if entry.group is not None else entry.options[0].rpartition("/")[0]
    absolute = (entry.group or entry.options[0]).startswith(("/", "hydra/"))
    relative = written.strip("/")
    group = relative if absolute else "/".join(filter(None, (position.group, relative)))
    package = relative.replace("/", ".") if entry.package is None else entry.package
    return Position(group, package_of(position.package, package, group, entry.options[0] if entry.options else ""))


def package_of(parent: str, written: str, group: str, name: str) -> str:
    written = written.replace("_group_", group.replace("/", ".")).replace("_name_", name).replace("_here_", "")
    return ".".join(filter(None, f"{parent}.{written}".rpartition("_global_")[2].split(".")))
