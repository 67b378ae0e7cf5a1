"""Files, folders and globs to named variants."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweeps.configs.collection import Variants
from sweeps.configs.config import Config
from sweeps.configs.formats.choice import family_of
from sweeps.configs.formats.limits import TooLarge
from sweeps.configs.formats.text import TextDocument
from sweeps.configs.inheritance.hydra.apps import EXPERIMENT_GROUPS, Hydra
from sweeps.configs.inheritance.hydra.command import read_command
from sweeps.configs.inheritance.lists import listed_in
from sweeps.configs.inheritance.overlays import with_implied_parents
from sweeps.configs.inheritance.parents import Files
from sweeps.configs.inheritance.sections import sections_of
from sweeps.configs.selection import best_family, has_numbers, not_variants, trains
from sweeps.configs.words import vocabulary
from sweeps.core.errors import SpecError, did_you_mean

MAX_FILES = 2000

_NOT_CONFIGS = vocabulary(
    "pyproject.toml package.json environment.yml environment.yaml metafile.yml __init__.py setup.cfg requirements.txt"
)
_SKIPPED_FOLDERS = ("results", "outputs", "multirun", "wandb", "node_modules", "venv")


def load_variants(paths: Sequence[str], root: Path, command: Sequence[str] = (), plain: bool = False) -> Variants:
    """With the words of the trainer's `command`, Hydra's configs are composed as that command composes them.

    `plain` reads as the first release did: no overrides, no lists of experiments, and no scripts beside data files.
    """
    files = Files(Path(os.path.abspath(root)))
    hydra = Hydra(files, read_command(() if plain else command, files.root))
    found: dict[Path, bool] = {}  # and whether the user named that very file
    for written in paths:
        for path, named in _expand(str(written), files, hydra).items():
            found[path] = named or found.get(path, False)
    if plain:
        found = {path: named for path, named in found.items() if named or family_of(path) == "data"}
    whole, unread = _read_family(found, files, hydra)
    configs = with_implied_parents(_split(whole, files, plain))
    skipped = not_variants(configs, found)
    reasons = {config.path: reason for config, reason in skipped.items()} | unread
    kept = [config for config in configs if config not in skipped]
    if not kept:
        instead = "".join(f" {path.name}: {reason}." for path, reason in list(reasons.items())[:3])
        raise SpecError(
            f"{', '.join(map(str, paths)) or 'variants'}: no config with settings is there.{instead} "
            "Give YAML, JSON, TOML, Python, shell, gin, INI or flag files, or a folder of them."
        )
    names = _names(kept)
    others = {config.identity: config for config in (*skipped, *(a for config in kept for a in config.ancestors))}
    identities = {config.identity for config in kept}
    parents = [config for identity, config in others.items() if identity not in identities]
    other_names = _names(parents, taken=set(names))
    return Variants(
        dict(zip(names, kept, strict=True)),
        {name: config for name, config in zip(other_names, parents, strict=True) if config.settings},
        {_relative(path, files.root): reason for path, reason in reasons.items()},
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
    if max(Counter(map(family_of, found)).values(), default=0) > MAX_FILES:
        found = [path for path in found if family_of(path) == "data"] or found  # beside code, or a folder of labels
    if len(found) > MAX_FILES:
        raise SpecError(f"{written}: more than the limit of {MAX_FILES} config files. Name a folder inside it.")
    return dict.fromkeys(found, False)


def _is_config_file(path: Path) -> bool:
    return family_of(path) is not None and path.name not in _NOT_CONFIGS and path.name[0] != "." and path.is_file()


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
        if len(found) > 50 * MAX_FILES:
            break
    return found


def _read_family(found: dict[Path, bool], files: Files, hydra: Hydra) -> tuple[dict[Path, Config], dict[Path, str]]:
    """The files that the user named, with those of the one family that holds the variants; and why not the others."""
    swept: dict[str, list[Path]] = {}
    for path, named in found.items():
        swept.setdefault("named" if named else family_of(path) or "data", []).append(path)
    read = {path: hydra.config(path) or files.config(path) for path in swept.pop("named", ())}
    faults: dict[Path, SpecError] = {}
    families: dict[str, list[Config]] = {}
    for family in sorted(swept, key=lambda family: family != "data"):
        families[family] = []
        for path in swept[family]:
            try:
                families[family].append(hydra.config(path) or files.config(path))
            except SpecError as error:
                faults[path] = error
        if family == "data" and any(map(has_numbers, families[family])):
            families = {family: families[family]}
            break
    best = best_family(families) if families else ""
    read |= {config.path: config for config in families.get(best, ())}
    for path in (*swept.get(best, ()), *(() if read else faults)):
        # Notes, lists of labels and data lie among configs, but a slip in a config must not pass in silence.
        if path in faults and not isinstance(faults[path], TooLarge) and not (read and family_of(path) == "text"):
            raise faults[path]
    unread = {path: "is data, or cannot be read" for path in swept.get(best, ()) if path in faults}
    others = [config.path for family in families.keys() - {best} for config in families[family] if has_numbers(config)]
    unread |= dict.fromkeys(others, "in another format than the variants: name it to read it")
    return {path: read[path] for path in found if path in read}, unread


def _split(whole: dict[Path, Config], files: Files, plain: bool) -> list[Config]:
    """A file may hold several variants. Among files that are one each, only sections that inherit count."""
    trainers = [path for path, config in whole.items() if trains(config)]
    lists = {path: [] if file.hydra or plain else listed_in(file) for path, file in whole.items()}
    only_lists = all(lists[path] and not isinstance(whole[path].document, TextDocument) for path in trainers)
    configs = []
    for path, file in whole.items():
        alone = [path] in (list(whole), trainers)  # a file of data sets beside it is no peer
        if lists[path] and (alone or only_lists):
            configs += lists[path]
        elif lists[path] and file.document.format in ("shell", "flags"):
            note = f"{path.name} lists {len(lists[path])} runs and stands for its first: name it alone to read them all"
            configs.append(replace(file, notes=(*file.notes, note)))
        else:
            configs += [file] if file.hydra else sections_of(file, files, alone) or [file]
    return configs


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
    name = config.listed_as or str(config.section[-1])
    return [name, *(f"{file}:{name}" for file in files)]


def _relative(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
