"""Which of the files that a folder or a glob swept up are variants."""

import re
from collections.abc import Iterable
from pathlib import Path

from sweeps.configs.config import Config
from sweeps.configs.roles import is_number, role_by_name
from sweeps.configs.words import vocabulary, words

_DATA = vocabulary("data dataset datasets datamodule corpus corpora")
_ABOUT_DATA = _DATA | vocabulary("path root dir train val valid test names nc classes labels download split url file")
_PROGRAM = re.compile(r"\.parse_(known_)?args\(|\.backward\(|^@hydra\.main|\bapp\.run\(|^setup\(", re.MULTILINE)


def trains(config: Config) -> bool:
    return not {"lr", "batch_size"}.isdisjoint(map(role_by_name, config.settings))


def best_family(families: dict[str, list[Config]]) -> str:
    """Where YAML, JSON or TOML files train, the scripts and code beside them only start those."""

    def rank(family: str) -> tuple[int, bool, int]:
        configs = [config for config in families[family] if config.settings and not _is_helper(config)]
        trainers = sum(map(has_numbers, configs))
        return max(trainers, bool(configs) and family == "data"), family == "data", len(configs)

    return max(families, key=rank)


def has_numbers(config: Config) -> bool:
    """Whether it sets a learning rate or a batch size."""
    settings = config.settings.items()
    return not _is_helper(config) and any(is_number(v) and role_by_name(k) in ("lr", "batch_size") for k, v in settings)


def not_variants(configs: list[Config], named: dict[Path, bool]) -> dict[Config, str]:
    """With the reason for each."""
    parents = {parent.identity for config in configs for parent in config.ancestors}
    children = [config for config in configs if config.section or config.identity not in parents]
    child_folders = {config.path.parent for config in children}
    trainers = {config for config in configs if trains(config)}
    most_train = 2 * len(trainers.intersection(children)) > len(children)
    has_variants = any(map(has_numbers, configs))
    skipped = {}
    for config in configs:
        if not config.resolved.entries:
            skipped[config] = "holds a list, not settings" if config.resolved.is_list else "holds no settings"
        elif named[config.path] or config.section:
            continue
        elif _is_sweep_file(config):
            skipped[config] = "a sweep file"
        elif _is_program(config):
            skipped[config] = "a program, not a config"
        elif _is_helper(config) and has_variants:
            skipped[config] = "DeepSpeed's settings"
        elif config.identity in parents and (
            config.path.name[0] == "_"
            or config.path.parent not in child_folders
            or (most_train and config not in trainers)
        ):
            skipped[config] = "a part of other configs"
        elif _describes_data(config, trainers):
            skipped[config] = "describes a data set"
        elif most_train and config not in trainers and not _shares_keys(config, trainers):
            skipped[config] = "has nothing in common with the variants"
    return skipped


def _is_helper(config: Config) -> bool:
    return "zero_optimization" in config.resolved.entries or _is_program(config) or _is_sweep_file(config)


def _is_program(config: Config) -> bool:
    return config.document.format == "python" and bool(_PROGRAM.search(config.document.text))


def _is_sweep_file(config: Config) -> bool:
    keys = config.resolved.entries.keys()
    return keys >= {"command", "objective"} or keys >= {"method", "parameters"}


def _describes_data(config: Config, trainers: set[Config]) -> bool:
    """It lies in a folder of data sets apart from what trains, or its keys say where data is."""
    others = [other for other in trainers if not _in_data_folder(other)]
    if not others or config.ancestors or any(role_by_name(key) == "lr" for key in config.settings):
        return False
    if _in_data_folder(config):
        return True
    tops = config.resolved.entries
    about_data = sum(not _ABOUT_DATA.isdisjoint(words(str(key))) for key in tops)
    return config not in trainers and 2 * about_data > len(tops) and not _shares_keys(config, others)


def _in_data_folder(config: Config) -> bool:
    return not _DATA.isdisjoint(words(config.path.parent.name))


def _shares_keys(config: Config, others: Iterable[Config]) -> bool:
    keys = config.settings.keys()
    return any(other is not config and 4 * len(keys & other.settings.keys()) >= len(keys) for other in others)
