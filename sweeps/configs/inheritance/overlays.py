"""Files that give only their differences from a `default.yaml`, which the trainer's own code lays under them."""

from sweeps.configs.config import Config
from sweeps.configs.inheritance.parents import descend
from sweeps.configs.inheritance.sections import DEFAULT_NAMES
from sweeps.configs.words import words

_FILE_WORDS = {"config", "cfg", "conf", "params"}


def with_implied_parents(configs: list[Config]) -> list[Config]:
    implied: dict[Config, Config] = {}
    for default in filter(_is_default, configs):
        beside = [config for config in configs if config.path.parent == default.path.parent and config is not default]
        # Where any file names its parents, or is complete, the trainer reads just the one that it is given.
        if all(_is_plain(config) and not _is_default(config) and _is_partial(config, default) for config in beside):
            related = [config for config in beside if config.settings.keys() & default.settings.keys()]
            if 2 * len(related) > len(beside):
                implied |= {config: descend(config, [default]) for config in related}
    return [implied.get(config, config) for config in configs]


def _is_plain(config: Config) -> bool:
    return not (config.document.format == "shell" or config.section or config.ancestors or config.hydra)


def _is_default(config: Config) -> bool:
    name = [word for word in words(config.path.stem) if word not in _FILE_WORDS]
    return len(name) == 1 and name[0] in DEFAULT_NAMES and _is_plain(config)


def _is_partial(config: Config, default: Config) -> bool:
    return 3 * len(config.settings.keys() & default.settings.keys()) <= 2 * len(default.settings)
