"""One file whose top-level sections are the variants, told apart from one config with nested keys."""

from dataclasses import replace

from sweeps.documents.tree import Key, Node
from sweeps.errors import SpecError, did_you_mean
from sweeps.variants.config import Config, Place, flat_settings
from sweeps.variants.forms.parents import Files, descend, is_parent_key, references, refuse_cycle
from sweeps.variants.roles import recognise_roles
from sweeps.variants.words import EVALUATION, TRAINING, words

_WRAPPERS = ("experiments", "variants", "configs", "configurations", "presets", "runs", "profiles")
_DEFAULTS = ("default", "defaults", "base", "common")
# A section with such a name is a part of one config, however much it resembles its neighbour.
_PARTS = (
    TRAINING
    | EVALUATION
    | frozenset(
        ["model", "optimizer", "optim", "optimiser", "scheduler", "data", "dataset", "loader", "dataloader", "reader", "encoder", "decoder", "generator", "discriminator", "actor", "critic", "teacher", "student", "backbone", "head", "stage", "phase"]
    )
)


def sections_of(file: Config, files: Files, alone: bool) -> list[Config]:
    """Empty when the file is one config. Among other files, only sections that inherit from one another count."""
    for place in ((), *((name,) for name in _WRAPPERS)):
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
    return set(recognise_roles({key: [value] for key, value in flat_settings(node).items()})) & {"lr", "batch_size"}


def _variant_names(holder: Node, alone: bool) -> list[Key]:
    mappings = {key: node for key, node in holder.entries.items() if node.entries}
    heirs = {key: parents for key in mappings if (parents := _parent_names(key, mappings))}
    linked = set(heirs) | {parent for parents in heirs.values() for parent in parents}
    linked |= {key for key, node in mappings.items() if node.merged and _roles(node)}
    family = linked | (_lookalikes(mappings) if alone or linked else set())
    if alone and len(mappings) == 1:
        family = {key for key in mappings if key in _DEFAULTS}
    pieces = {key for key, node in holder.entries.items() if node.anchor and _is_piece(key, holder.entries, family)}
    family -= pieces
    others = Node({key: node for key, node in holder.entries.items() if key not in family | pieces})
    if not family or _are_parts(family) or len(family) < sum(node.is_mapping for node in others.entries.values()):
        return []
    family_roles = {role for key in family for role in _roles(mappings[key])}
    if _roles(others) - family_roles or ("lr" not in family_roles and not alone):
        return []
    if _roles(Node({key: node for key, node in others.entries.items() if not node.is_mapping or _are_parts({key})})):
        return []
    return [key for key, node in mappings.items() if key in family or (key not in pieces and _roles(node))]


def _are_parts(names: set[Key]) -> bool:
    """`train` and `val` are parts; `big_model` and `train_long` are variants."""
    return (
        all(all(word in _PARTS or word.isdigit() or len(word) == 1 for word in words(str(name))) for name in names)
        and any(_PARTS.intersection(words(str(name))) for name in names)
        and not _numbered_alike(names)
    )


def _numbered_alike(names: set[Key]) -> bool:
    """`model_a` and `model_b`; but `stage1` and `stage2` run one after the other."""
    stems = {tuple(word for word in words(str(name)) if word in _PARTS) for name in names}
    return len(names) > 1 and stems in ({("model",)}, {("train",)})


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
        self._file, self._place, self._files = file, place, files
        holder = file.resolved.at(*place) or file.resolved
        self._nodes = {key: node for key, node in holder.entries.items() if node.is_mapping}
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
        config = self._files.inherit(self._section((*self._place, name), node.without(*named)))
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
        if any(self._nodes[name].merged or any(map(is_parent_key, self._nodes[name].entries)) for name in names):
            return None
        for place in (place for name in _DEFAULTS for place in ((*self._place, name), (name,))):
            if (node := self._file.resolved.at(*place)) and node.entries:
                return self._section(place, node)
        return None

    def _refuse_unknown_parent(self, name: Key) -> None:
        for key, node in self._nodes[name].entries.items():
            parent = node.value
            if str(key).strip("_").lower() in ("extends", "inherit", "inherits") and isinstance(parent, str):
                if parent not in self._nodes and "." not in parent:
                    line = self._file.document.line_of(*self._place, name, key)
                    raise SpecError(
                        f"{self._file.path}{f', line {line}' if line else ''}: the parent {parent!r} of {name} is no "
                        f"section of this file.{did_you_mean(parent, map(str, self._nodes))}"
                    )
