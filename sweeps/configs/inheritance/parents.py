"""Files that name other files: parents through `_BASE_` and its kin, and `!include`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sweeps.configs.config import Config
from sweeps.configs.formats import Document, limits
from sweeps.configs.formats.choice import read_config
from sweeps.configs.formats.reading import FORMATS
from sweeps.configs.formats.text import TextDocument
from sweeps.configs.formats.tree import Key, Node
from sweeps.configs.inheritance.merging import merge
from sweeps.core.errors import SpecError, did_you_mean

_PARENT_KEY = re.compile(
    r"(base|parent|default|include|import|inherit|extend)s?(_?(from|config|cfg|conf|yaml|file|path)s?)*"
    r"|(config|cfg)_(base|parent)|based_on|(derived?_)?from"
)
_ELSEWHERE = re.compile(r"\w+(://|::)")  # a file inside an installed package
_INCLUDE_TAGS = ("!include", "!inc", "!import")


def is_parent_key(key: Key) -> bool:
    return bool(_PARENT_KEY.fullmatch(str(key).strip("_$@").lower()))


def references(node: Node) -> list[Node]:
    return node.value if node.is_list else [node]


class Files:
    """Reads each file once. `root` is where the trainer runs."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._documents: dict[Path, Document] = {}
        self._configs: dict[Path, Config] = {}
        self._chain: list[str] = []

    def document(self, path: Path) -> Document:
        if path not in self._documents:
            self._documents[path] = read_config(path, self.root)
        return self._documents[path]

    def config(self, path: Path) -> Config:
        if path not in self._configs:
            document = self.document(path)
            tree = Node({}) if document.tree.value is None else document.tree
            with self.inside(path):
                if isinstance(document, TextDocument):
                    self._configs[path] = self._followed(document)
                    return self._configs[path]
                if any(tag in document.text for tag in _INCLUDE_TAGS):
                    tree = self._with_includes(tree, path)
                    _refuse_oversize(tree, path)
                self._configs[path] = self.inherit(Config(document, tree, tree))
        return self._configs[path]

    def _followed(self, document: TextDocument) -> Config:
        """Such a format has read its parents itself."""
        parents = [self.config(path) for path in reversed(document.parents) if not self._is_open(path)]
        line = dict.fromkeys(ancestor for parent in parents for ancestor in (parent, *parent.ancestors))
        return Config(document, document.tree, document.tree, tuple(line), notes=document.notes)

    def _is_open(self, path: Path) -> bool:
        """Python's modules may import one another."""
        return os.path.realpath(path) in self._chain

    @contextmanager
    def inside(self, path: Path) -> Iterator[None]:
        name = os.path.realpath(path)
        limits.refuse_cycle(self._chain, name)
        self._chain.append(name)
        try:
            yield
        finally:
            self._chain.pop()

    def inherit(self, config: Config) -> Config:
        """Resolves the parent files that the config names, and makes their paths absolute."""
        if isinstance(config.document, TextDocument):
            return config
        links: dict[Key, Node] = {}
        parents: list[Config] = []
        notes = list(config.notes)
        for key, node in config.own.entries.items():
            if not is_parent_key(key):
                continue
            items = [self._link(config, key, item, parents, notes) for item in references(node)]
            if items != references(node):
                links[key] = replace(node, value=items) if node.is_list else items[0]
        config = replace(config, notes=tuple(notes))
        if not parents:
            return config
        own = config.own.with_children(config.own.entries | links)
        return descend(
            replace(config, own=own, resolved=config.resolved.without(*links), parent_key=min(links, key=str)), parents
        )

    def _link(self, config: Config, key: Key, item: Node, parents: list[Config], notes: list[str]) -> Node:
        name = item.value
        if not isinstance(name, str) or name in ("", "None"):
            return item
        if _ELSEWHERE.match(name):
            notes.append(f"{config.path.name}: the parent {name} is not a local file, so its values are unknown")
            return item
        path = self._find(name, config.path)
        names_a_file = Path(name).suffix.lower() in FORMATS
        certain = str(key).startswith("_") and not config.section
        # `include: labels.json` and `base_path: data.json` may well be data.
        likely = names_a_file and (name.lower().endswith(("yaml", "yml", config.path.suffix)))
        if path is None and (certain or (likely and "path" not in str(key).lower())):
            beside = config.path.parent / name
            hint = did_you_mean(beside.name, (other.name for other in beside.parent.glob("*")))
            raise SpecError(
                f"{_where(config.path, item)}: the parent {name!r} under {key} does not exist."
                f"{hint or ' Give its path from the folder of this file.'}"
            )
        if path is None or not (certain or likely or not names_a_file):
            return item
        if not certain and not names_a_file and path == config.path:
            return item  # `base: resnet` in resnet.yaml
        parent = self.config(path)
        if not parent.own.is_mapping:
            if certain:
                raise SpecError(f"{_where(config.path, item)}: the parent {name!r} holds no 'key: value' settings.")
            return item
        parents.append(parent)
        return Node(str(path if Path(name).suffix == path.suffix else path.with_suffix("")), style=item.style)

    def _find(self, name: str, child: Path) -> Path | None:
        """Loaders start from the child's folder, from where they run, or from a folder of configs above."""
        has_suffix = Path(name).suffix.lower() in (*FORMATS, ".py")
        name = os.path.expanduser(name) + ("" if has_suffix else child.suffix)
        for folder in (child.parent, self.root, *child.parents[1:5]) if has_suffix else (child.parent,):
            if os.path.isfile(folder / name):
                tidy = Path(os.path.normpath(folder / name))
                return tidy if tidy.resolve() == (folder / name).resolve() else (folder / name).resolve()
        return None

    def _with_includes(self, node: Node, path: Path) -> Node:
        if node.tag in _INCLUDE_TAGS and isinstance(node.value, str) and Path(node.value).suffix in FORMATS:
            found = self._find(node.value, path)
            if found is None:
                raise SpecError(f"{_where(path, node)}: the included file {node.value!r} does not exist.")
            return self.config(found).resolved
        children = {key: self._with_includes(child, path) for key, child in node.children.items()}
        if children == node.children:
            return node
        if "<<" in children:
            children = children.pop("<<").entries | children
        return node.with_children(children)


def descend(child: Config, parents: list[Config]) -> Config:
    """The child over its parents, of which a later one wins."""
    resolved = None
    for layer in (*parents, child):
        resolved = merge(resolved, layer.resolved)
    line = [ancestor for parent in reversed(parents) for ancestor in (parent, *parent.ancestors)]
    return replace(
        child,
        resolved=resolved or child.resolved,
        ancestors=tuple(dict.fromkeys([*child.ancestors, *line])),
        notes=tuple(dict.fromkeys(note for layer in (*parents, child) for note in layer.notes)),
    )


def _where(path: Path, node: Node) -> str:
    return f"{path}, line {node.line}" if node.line else str(path)


def _refuse_oversize(tree: Node, path: Path) -> None:
    waiting, characters = [(tree, 0)], 0
    for _ in range(limits.MAX_VALUES):
        if not waiting:
            return
        node, depth = waiting.pop()
        characters += len(node.text or "") + sum(len(str(key)) for key in node.entries)
        if characters > limits.MAX_CHARACTERS:
            break
        if depth > limits.MAX_DEPTH:
            raise SpecError(f"{path}: with the files that it includes, {limits.TOO_DEEP}")
        waiting += [(child, depth + 1) for child in node.children.values()]
    raise SpecError(
        f"{path}: with the files that it includes it passes the limit of {limits.MAX_VALUES:,} values "
        f"or {limits.MAX_CHARACTERS:,} characters."
    )
