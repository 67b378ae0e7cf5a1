"""Files, folders and globs to named variants."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sweeps.configs.collection import Variants
from sweeps.configs.config import Config
from sweeps.configs.formats.reading import FORMATS
from sweeps.configs.inheritance.hydra.apps import EXPERIMENT_GROUPS, Hydra
from sweeps.configs.inheritance.hydra.command import read_command
from sweeps.configs.inheritance.overlays import with_implied_parents
from sweeps.configs.inheritance.parents import Files
from sweeps.configs.inheritance.sections import sections_of
from sweeps.configs.roles import role_by_name
from sweeps.core.errors import SpecError, did_you_mean

MAX_FILES = 2000

_NOT_CONFIGS = ("pyproject.toml", "package.json", "environment.yml", "environment.yaml", "metafile.yml")
_SKIPPED_FOLDERS = ("results", "outputs", "multirun", "wandb", "node_modules", "venv")


def load_variants(paths: Sequence[str], root: Path, command: Sequence[str] = ()) -> Variants:
    """With the words of the trainer's `command`, Hydra's configs are composed as that command composes them."""
    files = Files(Path(os.path.abspath(root)))
    hydra = Hydra(files, read_command(command, files.root))
    found: dict[Path, bool] = {}  # and whether the user named that very file
    for written in paths:
        for path, named in _expand(str(written), files, hydra).items():
            found[path] = named or found.get(path, False)
    configs = with_implied_parents(_configs_in(list(found), files, hydra))
    skipped = _not_variants(configs, found)
    kept = [config for config in configs if config not in skipped]
    if not kept:
        instead = "".join(f" {config.path.name}: {reason}." for config, reason in list(skipped.items())[:3])
        raise SpecError(
            f"{', '.join(map(str, paths)) or 'variants'}: no config with 'key: value' settings is there.{instead} "
            "Give YAML, JSON or TOML files, or a folder of them."
        )
    names = _names(kept)
    others = {config.identity: config for config in (*skipped, *(a for config in kept for a in config.ancestors))}
    identities = {config.identity for config in kept}
    parents = [config for identity, config in others.items() if identity not in identities]
    other_names = _names(parents, taken=set(names))
    return Variants(
        dict(zip(names, kept, strict=True)),
        {name: config for name, config in zip(other_names, parents, strict=True) if config.settings},
        {_relative(config.path, files.root): reason for config, reason in skipped.items()},
        hydra.selected([*kept, *(config for config in parents if config.settings)]),
    )


def hydra_config_of(command: Sequence[str], root: Path) -> Path | None:
    """The primary config of the Hydra app that the command starts, if it starts one."""
    return read_command(command, Path(os.path.abspath(root))).primary


def _expand(written: str, files: Files, hydra: Hydra) -> dict[Path, bool]:
    path = Path(os.path.normpath(files.root / os.path.expanduser(written)))
    if os.path.isdir(path):
        found = _in_folder(path, hydra)
    elif os.path.exists(path):
        return {path: True}
    else:
        matches = glob.glob(os.path.expanduser(written), root_dir=files.root, recursive=True)
        if not matches:
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
            raise SpecError(f"{written}: no such file or folder in {files.root}.{hint}")
        paths = sorted(Path(os.path.normpath(files.root / match)) for match in matches)
        found = [path for path in paths if _is_config_file(path)]
        found = found or [file for path in paths if path.is_dir() for file in _in_folder(path, hydra)]
    if len(found) > MAX_FILES:
        raise SpecError(f"{written}: more than the limit of {MAX_FILES} config files. Name a folder inside it.")
    return dict.fromkeys(found, False)


def _is_config_file(path: Path) -> bool:
    return path.suffix.lower() in FORMATS and path.name not in _NOT_CONFIGS and path.name[0] != "." and path.is_file()


def _in_folder(folder: Path, hydra: Hydra) -> list[Path]:
    direct = sorted(filter(_is_config_file, folder.iterdir())) if os.access(folder, os.R_OK) else []
    if _is_hydra_root(folder, hydra):
        groups = [folder / name for name in EXPERIMENT_GROUPS if (folder / name).is_dir()]
        return [path for group in groups for path in _walk(group)] or direct
    return _walk(folder)


def _is_hydra_root(folder: Path, hydra: Hydra) -> bool:
    above = (primary for parent in folder.parents[:2] for primary in hydra.primaries(parent))
    return bool(hydra.primaries(folder)) and any(path.is_dir() for path in folder.glob("*")) and not any(above)


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] not in "._" and name not in _SKIPPED_FOLDERS)
        found += filter(_is_config_file, (Path(parent, name) for name in sorted(names)))
        if len(found) > MAX_FILES:
            break
    return found


def _configs_in(paths: list[Path], files: Files, hydra: Hydra) -> list[Config]:
    composed = {path: hydra.config(path) for path in paths}
    whole = {path: config or files.config(path) for path, config in composed.items()}
    trainers = [path for path, config in whole.items() if _trains(config)]
    configs = []
    for path, file in whole.items():
        alone = [path] in (paths, trainers)  # a file of datasets beside it is no peer
        configs += [file] if composed[path] else sections_of(file, files, alone) or [file]
    return configs


def _trains(config: Config) -> bool:
    return not {"lr", "batch_size"}.isdisjoint(map(role_by_name, config.settings))


def _not_variants(configs: list[Config], named: dict[Path, bool]) -> dict[Config, str]:
    """What a folder or a glob swept up besides the variants."""
    parents = {parent.identity for config in configs for parent in config.ancestors}
    children = [config for config in configs if config.section or config.identity not in parents]
    child_folders = {config.path.parent for config in children}
    trains = {config: _trains(config) for config in configs}
    most_train = 2 * sum(trains[config] for config in children) > len(children)
    skipped = {}
    for config in configs:
        if not config.resolved.entries:
            skipped[config] = "holds a list, not settings" if config.resolved.is_list else "holds no settings"
        elif named[config.path] or config.section:
            continue
        elif _is_sweep_file(config):
            skipped[config] = "a sweep file"
        elif config.identity in parents and (
            config.path.name[0] == "_" or config.path.parent not in child_folders or (most_train and not trains[config])
        ):
            skipped[config] = "a part of other configs"
        elif most_train and not trains[config] and not _shares_keys(config, children):
            skipped[config] = "has nothing in common with the variants"
    return skipped


def _is_sweep_file(config: Config) -> bool:
    keys = config.resolved.entries.keys()
    return keys >= {"command", "objective"} or keys >= {"method", "parameters"}


def _shares_keys(config: Config, others: list[Config]) -> bool:
    keys = config.settings.keys()
    return any(other is not config and 4 * len(keys & other.settings.keys()) >= len(keys) for other in others)


def _names(configs: list[Config], taken: set[str] | None = None) -> list[str]:
    """The section or the file's stem; with more of the path where that is not enough."""
    if not configs:
        return []
    folder = Path(os.path.commonpath([config.path.parent for config in configs]))
    spellings = [_spellings(config, folder) for config in configs]
    counts = Counter(name for names in spellings for name in set(names)) + Counter(taken)
    return [next((name for name in names if counts[name] == 1), names[-1]) for names in spellings]


def _spellings(config: Config, folder: Path) -> list[str]:
    relative = config.path.relative_to(folder)
    files = [relative.stem, str(relative.with_suffix("")), str(relative), str(config.path)]
    if not config.section:
        return files
    return [str(config.section[-1]), *(f"{file}:{config.section[-1]}" for file in files)]


def _relative(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
