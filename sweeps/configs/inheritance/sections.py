"""One file whose top-level sections are the variants, told apart from one config with nested keys."""

from dataclasses import replace

from sweeps.configs.config import Config, flat_settings
from sweeps.configs.formats.limits import refuse_cycle
from sweeps.configs.formats.tree import Key, Node, Place
from sweeps.configs.inheritance.parents import Files, descend, is_parent_key, references
from sweeps.configs.roles import recognise_roles, role_by_name
from sweeps.configs.words import EVALUATION, TRAINING, vocabulary, words
from sweeps.core.errors import SpecError, did_you_mean

WRAPPERS = ("experiments", "variants", "configs", "configurations", "presets", "runs", "profiles")
DEFAULT_NAMES = ("default", "defaults", "base", "common")
_DEFAULTS = tuple(spell(name) for spell in (str.lower, str.capitalize, str.upper) for name in DEFAULT_NAMES)
# A section with such a name is a part of one config, however much it resembles its neighbour.
_COMPONENTS = vocabulary("model optimizer optim optimiser scheduler data dataset loader dataloader reader tokenizer")
_PARTS = (TRAINING | EVALUATION | _COMPONENTS) | vocabulary(
    "encoder decoder generator discriminator actor critic teacher student backbone head stage phase config cfg "
    "params args ds set lr gen dis disc opt"
)
# Beside shared settings, sections with such names are the stages of one run.
_STAGES = _PARTS | vocabulary("pre pretrain pretraining fine tune tuning finetune finetuning ft sft linear probe adapt")
_EXTENDS = ("extends", "inherit", "inherits")


def sections_of(file: Config, files: Files, alone: bool) -> list[Config]:
    """Empty when the file is one config. Among other files, only sections that inherit from one another count."""
    for place in ((), *((name,) for name in WRAPPERS)):
        holder = file.resolved.at(*place)
        if holder and (names := _variant_names(holder, alone)) and not (place and _is_one_config(file, place)):
            reader = _Sections(file, place, files, names)
            return [reader.config(name) for name in names]
    return []


def _is_one_config(file: Config, wrapper: Place) -> bool:
    """Whether the settings outside the wrapper train something by themselves."""
    outside = {
        key: node for key, node in file.resolved.without(*wrapper, *_DEFAULTS).entries.items() if not node.anchor
    }
    return bool(_roles(Node(outside)))


def _roles(node: Node) -> set[str]:
    return {"lr", "batch_size"}.intersection(
        recognise_roles({key: [value] for key, value in flat_settings(node).items()})
    )


def _has_rate(node: Node) -> bool:
    """Also one that is no number, such as null or `auto`."""
    return any(role_by_name(key) == "lr" and not isinstance(value, bool) for key, value in flat_settings(node).items())


def _variant_names(holder: Node, alone: bool) -> list[Key]:
    mappings = {key: node for key, node in holder.entries.items() if node.entries}
    heirs = {key: parents for key in mappings if (parents := _parent_names(key, mappings))}
    linked = set(heirs) | {parent for parents in heirs.values() for parent in parents}
    linked |= {key for key, node in mappings.items() if node.merged and _roles(node)}
    if not (alone or linked):
        return []
    family = linked | _lookalikes(mappings) if len(mappings) > 1 else mappings.keys() & set(_DEFAULTS)
    pieces = {key for key, node in holder.entries.items() if node.anchor and _is_piece(key, holder.entries, family)}
    family -= pieces
    others = {key: node for key, node in holder.entries.items() if key not in family | pieces}
    rates = sum(_has_rate(mappings[key]) for key in family)
    if not family or _are_parts(family) or any(_is_component(key) for key in family - linked):
        return []
    if others and not linked and _are_stages(family):
        return []
    if not rates and {"lr", "batch_size"}.intersection(role_by_name(str(key)) for key in family):
        return []  # `lr: {value: 0.1}` beside `epochs: {value: 9}`
    if rates > 1 or (rates and (linked or family & set(_DEFAULTS))):
        loose = {key: node for key, node in others.items() if not node.is_mapping or _are_parts({key})}
        if _roles(Node(loose)) or len(family) < sum(node.is_mapping for node in others.values()):
            return []
    elif rates or not alone or _roles(Node(others)) or any(node.is_mapping or not linked for node in others.values()):
        return []  # with no learning rate to go by, the sections must be all that there is
    has_defaults = bool(family & set(_DEFAULTS))
    return [
        key
        for key, node in mappings.items()
        if key in family or (key not in pieces and (_roles(node) or (has_defaults and not _are_parts({key}))))
    ]


def _is_component(name: Key) -> bool:
    spelt = set(words(str(name)))
    return bool(spelt & _COMPONENTS) and spelt <= _PARTS


def _are_stages(names: set[Key]) -> bool:
    spelt = {word for name in names for word in words(str(name))}
    return bool(spelt - _PARTS) and spelt <= _STAGES


def _are_parts(names: set[Key]) -> bool:
    """`train` and `val` are parts of one config; `big_model` and `train_long` are variants."""
    stems = {tuple(word for word in words(str(name)) if len(word) > 1 and not word.isdigit()) for name in names}
    if len(names) > 1 and stems in ({("model",)}, {("train",)}, {("config",)}, {("cfg",)}):
        return False  # `model_a` and `model_b` are alternatives, unlike `stage1` and `stage2`
    return all(stem and _PARTS.issuperset(stem) for stem in stems)


def _is_piece(key: Key, entries: dict[Key, Node], family: set[Key]) -> bool:
    """Whether the anchor is there to be used inside the variants, as in `optimizer: *adam`."""
    if key not in family:
        return True
    waiting = [child for node in entries.values() for child in node.children.values()]
    while waiting:
        node = waiting.pop()
        if any(used.anchor == entries[key].anchor for used in (node, *node.merged)):
            return True
        waiting += node.children.values()
    return False


def _lookalikes(mappings: dict[Key, Node]) -> set[Key]:
    shapes = {key: frozenset(flat_settings(node)) for key, node in mappings.items()}
    holders: dict[frozenset[str], list[Key]] = {}
    for key, shape in shapes.items():
        holders.setdefault(shape, []).append(key)
    return {
        key
        for shape, keys in holders.items()
        if len(keys) > 1
        or any(other is not shape and 2 * len(shape & other) >= min(len(shape), len(other)) for other in holders)
        for key in keys
    }


def _merged_names(name: Key, sections: dict[Key, Node]) -> list[Key]:
    node = sections[name]
    anchors = [parent.anchor for parent in (*node.merged, node) if parent.anchor]
    first = {other.anchor: key for key, other in reversed(sections.items())} if anchors else {}
    return [first[anchor] for anchor in anchors if first.get(anchor, name) != name]


def _named_parents(node: Node, sections: dict[Key, Node]) -> dict[Key, list[Key]]:
    links = {
        key: [item.plain() for item in references(value)] for key, value in node.entries.items() if is_parent_key(key)
    }
    return {
        key: names for key, names in links.items() if names and all(isinstance(n, str) and n in sections for n in names)
    }


def _parent_names(name: Key, sections: dict[Key, Node]) -> list[Key]:
    named = _named_parents(sections[name], sections)
    return _merged_names(name, sections) + [parent for parents in named.values() for parent in parents]


class _Sections:
    def __init__(self, file: Config, place: Place, files: Files, names: list[Key]) -> None:
        self._file, self._files = file, files
        holder = file.resolved.at(*place) or file.resolved
        self._nodes = {key: node for key, node in (file.resolved.entries | holder.entries).items() if node.is_mapping}
        self._places = {key: (*place, key) if key in holder.entries else (key,) for key in self._nodes}
        self._configs: dict[Key, Config] = {}
        self._chain: list[str] = []
        self._implied = self._implied_parent(names)

    def config(self, name: Key) -> Config:
        if name not in self._configs:
            label = f"{self._file.path}:{name}"
            refuse_cycle(self._chain, label)
            self._chain.append(label)
            self._configs[name] = self._read(name)
            self._chain.pop()
        return self._configs[name]

    def _read(self, name: Key) -> Config:
        node = self._nodes[name]
        self._refuse_unknown_parent(name)
        named = _named_parents(node, self._nodes)
        config = self._files.inherit(self._section(self._places[name], node.without(*named)))
        config = replace(config, own=replace(node, value=node.entries | config.own.entries))
        merged = [self.config(parent) for parent in reversed(_merged_names(name, self._nodes))]
        line = [ancestor for parent in merged for ancestor in (parent, *parent.ancestors)]
        config = replace(config, ancestors=tuple(dict.fromkeys([*line, *config.ancestors])))
        parents = [self.config(parent) for names in named.values() for parent in names]
        if self._implied and self._implied.section != config.section:
            parents.insert(0, self._implied)
        return descend(config, parents) if parents else config

    def _section(self, place: Place, node: Node) -> Config:
        return Config(self._file.document, node, node, section=place, file=self._file)

    def _implied_parent(self, names: list[Key]) -> Config | None:
        """A `default` section that the trainer's own code lays under sections that give only their differences."""
        if any(parent in _DEFAULTS for name in names for parent in _parent_names(name, self._nodes)):
            return None
        for name in _DEFAULTS:
            if (node := self._nodes.get(name)) and node.entries and not node.anchor:
                return self._section(self._places[name], node)
        return None

    def _refuse_unknown_parent(self, name: Key) -> None:
        for key, node in self._nodes[name].entries.items():
            parent = node.value
            names_a_section = str(key).strip("_").lower() in _EXTENDS and isinstance(parent, str) and "." not in parent
            if names_a_section and parent not in self._nodes:
                line = self._file.document.line_of(*self._places[name], key)
                raise SpecError(
                    f"{self._file.path}{f', line {line}' if line else ''}: the parent {parent!r} of {name} is no "
                    f"section of this file.{did_you_mean(parent, map(str, self._nodes))}"
                )
