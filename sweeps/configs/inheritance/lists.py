"""One file that lists experiments: as a list of mappings, or as several starts of the trainer."""

from collections import Counter
from dataclasses import replace

from sweeps.configs.config import Config, flat_settings
from sweeps.configs.formats.text import TextDocument
from sweeps.configs.formats.tree import Key, Node, Place
from sweeps.configs.inheritance.parents import descend
from sweeps.configs.inheritance.sections import DEFAULT_NAMES, WRAPPERS
from sweeps.configs.roles import role_by_name

NAME_KEYS = ("name", "exp_name", "experiment_name", "run_name", "experiment", "expname", "id")


def listed_in(file: Config) -> list[Config]:
    """Empty when the file is no such list."""
    if isinstance(file.document, TextDocument) and (runs := file.document.runs):
        return _configs(file, (), runs)
    for key, node in [(None, file.resolved), *file.resolved.entries.items()]:
        wraps = key is None or f"{str(key).lower().removesuffix('s')}s" in (*WRAPPERS, "jobs", "trials", "exps")
        if wraps and node.is_list and node.value and all(item.entries for item in node.value):
            keys = {key for item in node.value for key in flat_settings(item)}
            if any(map(role_by_name, keys)) or (key is not None and _shared(file, keys)):
                configs = _configs(file, () if key is None else (key,), node.value)
                parent = _shared(file, keys)
                return [descend(config, [parent]) if parent else config for config in configs]
    return []


def name_key(node: Node) -> Key | None:
    return next((key for key in NAME_KEYS if key in node.entries and isinstance(node.entries[key].value, str)), None)


def _configs(file: Config, place: Place, nodes: list[Node]) -> list[Config]:
    names = [str(node.entries[key].value) if (key := name_key(node)) else "" for node in nodes]
    counts = Counter(names)
    return [
        replace(
            file,
            own=node,
            resolved=node,
            ancestors=(),
            section=(*place, at),
            file=file,
            listed_as=name if name and counts[name] == 1 and "${" not in name else f"{file.path.stem}-{at + 1}",
        )
        for at, (node, name) in enumerate(zip(nodes, names, strict=True))
    ]


def _shared(file: Config, keys: set[str]) -> Config | None:
    """A `defaults` mapping beside the list; else the top-level values that some experiment overrides."""
    for name, node in file.resolved.entries.items():
        if str(name).lower() in DEFAULT_NAMES and node.entries:
            return Config(file.document, node, node, section=(name,), file=file)
    overridden = Node({key: node for key, node in file.resolved.entries.items() if key in keys - set(NAME_KEYS)})
    return replace(file, resolved=overridden) if overridden.entries else None
