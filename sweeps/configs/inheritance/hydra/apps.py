"""Which Hydra app a file belongs to, and how the app would choose it."""

import re
from collections.abc import Iterator
from pathlib import Path

from sweeps.configs.config import Config
from sweeps.configs.inheritance.hydra.command import HydraCommand
from sweeps.configs.inheritance.hydra.composition import Composition
from sweeps.configs.inheritance.hydra.defaults import (
    SUFFIXES,
    entries_of,
    has_defaults_list,
    option_file,
    package_header,
)
from sweeps.configs.inheritance.parents import Files
from sweeps.core.errors import SpecError

EXPERIMENT_GROUPS = ("experiment", "experiments", "exp", "exps", "variant", "variants")

_PRIMARY_NAMES = ("config", "train", "main", "default", "defaults", "base")
_ROOT_NAMES = re.compile(r"(.*[_-])?(conf|config|configs|cfg|cfgs|hydra)")


class Hydra:
    def __init__(self, files: Files, command: HydraCommand) -> None:
        self._files, self._command = files, command
        self._primaries: dict[Path, list[Path]] = {}
        self._plain: dict[Path, Config] = {}

    def config(self, path: Path) -> Config | None:
        """What the app gets when this file is chosen; None when the file is no part of a Hydra app."""
        if path.suffix not in SUFFIXES:
            return None
        folders = _folders_above(path)
        for primary in (primary for root in reversed(folders[1:]) for primary in self.primaries(root)):
            for choice in _ways_to_choose(path, primary.parent):
                composition = Composition(self._files, primary, self._command.overrides, choice)
                if path in composition.used:
                    return self._child(path, composition, primary)
        if self._is_global(path):
            for primary in (primary for root in folders[1:] for primary in self.primaries(root)):
                composition = Composition(self._files, primary, self._command.overrides, added=path)
                return self._child(path, composition, primary)
        return self._primary(path) if path == self._command.primary or self._has_hydras_defaults(path) else None

    def selected(self, configs: list[Config]) -> Config | None:
        """The one of these that the command builds."""
        composed = [config for config in configs if config.hydra]
        for override in sorted(self._command.overrides, key=lambda override: override.key not in EXPERIMENT_GROUPS):
            ending = f"/{override.key}/{override.value}".removesuffix(".yaml")
            for config in composed:
                if override.sign != "~" and str(config.path.with_suffix("")).endswith(ending):
                    return config
        primary = (config for config in composed if self._command.selects and config.path == self._command.primary)
        return next(primary, None)

    def primaries(self, folder: Path) -> list[Path]:
        """The folder's files that could be an app's primary config, the likeliest first."""
        if folder not in self._primaries:
            names = [*filter(None, [(self._command.config_name or "").removesuffix(".yaml")]), *_PRIMARY_NAMES]
            paths = [folder / f"{name}{suffix}" for name in names for suffix in SUFFIXES]
            if _ROOT_NAMES.fullmatch(folder.name):
                paths += sorted(folder.glob("*.yaml"))
            self._primaries[folder] = [path for path in dict.fromkeys(paths) if self._is_primary(path)]
        return self._primaries[folder]

    def _is_primary(self, path: Path) -> bool:
        if path == self._command.primary:
            return True
        try:
            if not has_defaults_list(path, self._files):  # then only `+experiment=NAME` gives it away
                experiments = (file for group in EXPERIMENT_GROUPS for file in (path.parent / group).glob("*.yaml"))
                return path.stem == "config" and any(package_header(self._files, file) for file in experiments)
        except SpecError:  # a neighbour that the user did not name
            return False
        groups = [entry.group for entry in entries_of(self._files, path) if entry.group and entry.group[0] == "/"]
        return all((path.parent / group[1:]).is_dir() or group.startswith("/hydra") for group in groups)

    def _has_hydras_defaults(self, path: Path) -> bool:
        """A list of mere words under `defaults` may be the trainer's own data."""
        return any(
            entry.group
            or entry.options == ("_self_",)
            or "/" in entry.options[0]
            or option_file(path.parent, entry.options[0])
            for entry in entries_of(self._files, path)
        )

    def _is_global(self, path: Path) -> bool:
        return package_header(self._files, path) == "_global_" and path not in self.primaries(path.parent)

    def _primary(self, path: Path) -> Config:
        if path not in self._plain:
            composition = Composition(self._files, path, self._command.overrides, root=self._root_of(path))
            siblings = [used for used in composition.used if used.parent == path.parent and used != path]
            self._plain[path] = composition.config(path, tuple(self._primary(used) for used in siblings))
        return self._plain[path]

    def _root_of(self, path: Path) -> Path:
        names = [entry.group or entry.options[0] for entry in entries_of(self._files, path)]
        absolute = [name[1:] for name in names if name.startswith("/")]
        return max(
            _folders_above(path),
            key=lambda root: sum((root / name).is_dir() or bool(option_file(root, name)) for name in absolute),
        )

    def _child(self, path: Path, composition: Composition, primary: Path) -> Config:
        try:
            ancestors: tuple[Config, ...] = (self._primary(primary),)
        except SpecError:  # it may not compose until a choice is made
            ancestors = ()
        return composition.config(path, ancestors)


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
