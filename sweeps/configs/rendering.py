"""A trial's config, in the shape of the user's own."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.configs.config import Config
from sweeps.configs.editing import changes, edited_text, with_changes
from sweeps.configs.formats.text import TextDocument
from sweeps.configs.formats.tree import Node, Place
from sweeps.configs.formats.writing import dump_tree
from sweeps.configs.inheritance.lists import name_key

# A section can be added to the end of a file only where its top level is a block that starts at the margin.
_DOCUMENT_MARK = re.compile(r"^(\.\.\.|---)", re.MULTILINE)
_FIRST_CONTENT = re.compile(r"^(?!---\s*$)[ \t]*[^\s#]", re.MULTILINE)


@dataclass(frozen=True)
class RenderedConfig:
    files: dict[str, str]  # text by path inside the trial's folder
    main: str


def render(config: Config, values: Mapping[str, Any], variant: str, in_place: bool = False) -> RenderedConfig:
    """The file is named after the variant, since many trainers name their output folder after their config."""
    main = variant + config.path.suffix
    if config.listed_as and not in_place and (key := name_key(config.own)):
        values = {str(key): variant, **values}
    if isinstance(config.document, TextDocument):
        _, edited = edited_text(config, config.document, values, None if in_place else variant)
        return _laid_out(edited, main)
    tree = with_changes(config.own, config.resolved, changes(config, values))
    if config.file and config.listed_as:
        alone = {config.section[:-1]: Node([tree])}
        text = dump_tree(with_changes(config.file.own, config.file.resolved, alone), config.document.format)
    elif config.file and in_place:
        both = dict.fromkeys((config.section, (*config.section[:-1], variant)), tree)
        text = dump_tree(with_changes(config.file.own, config.file.resolved, both), config.document.format)
    elif config.file:
        text = _with_section(config.file, (*config.section[:-1], variant), tree)
    else:
        text = dump_tree(tree, config.document.format)
    return RenderedConfig({main: text}, main)


def _laid_out(document: TextDocument, main: str) -> RenderedConfig:
    """Files that name one another by relative paths lie as they do in the project."""
    texts = document.portable()
    if len(texts) == 1:
        return RenderedConfig({main: texts[document.path]}, main)
    top = os.path.commonpath([document.source.root, *texts])
    names = {path: Path("config", path.relative_to(top)) for path in texts}
    names[document.path] = names[document.path].with_name(main)
    return RenderedConfig({str(names[path]): text for path, text in texts.items()}, str(names[document.path]))


def _with_section(file: Config, place: Place, section: Node) -> str:
    document = file.document
    if len(place) == 1 and file.own is document.tree and _can_append(file):
        return document.text + "\n" * (not document.text.endswith("\n")) + dump_tree(Node({place[0]: section}), "yaml")
    return dump_tree(with_changes(file.own, file.resolved, {place: section}), document.format)


def _can_append(file: Config) -> bool:
    text = file.document.text
    first = _FIRST_CONTENT.search(text)
    if file.document.format != "yaml" or file.own.flow or first is None:
        return False
    return len(first[0]) == 1 and not _DOCUMENT_MARK.search(text, first.start())
