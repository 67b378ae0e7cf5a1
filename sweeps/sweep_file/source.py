"""Where a sweep came from: its data, and the line of each key."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.configs.formats import Document, read_document, read_text
from sweeps.configs.formats.tree import Node
from sweeps.configs.formats.yaml_tree import parse_yaml
from sweeps.core.errors import SpecError
from sweeps.core.values import mapped
from sweeps.definition.validation import Keys, ValidationErrors, describe
from sweeps.sweep_file.wandb.translate import is_wandb

_OPEN, _CLOSE = "\ue000", "\ue001"  # private-use characters that stand in for a placeholder's braces


@dataclass(frozen=True)
class SweepSource:
    data: Any
    document: Document | None = None
    warnings: tuple[str, ...] = ()

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """Puts the file and line before each fault raised inside."""
        try:
            yield
        except ValidationErrors as faults:
            lines = (self._place(keys) + describe(keys, cause) for keys, cause in faults.found)
            raise SpecError("\n".join(lines)) from None

    def as_written(self) -> Any:
        """The data with words as they were spelt, since YAML would turn `1.10` into 1.1 and `no` into False."""
        if not (self.document and isinstance(self.data, Mapping)):
            return self.data
        entries = self.document.tree.entries
        words = ("command", "env", "name", "base", "workdir", "variants", "derive", "compare", "outputs", "notify")
        data = {**self.data, **{key: _spelt(entries[key]) for key in words if self.data.get(key) is not None}}
        if isinstance(resume := data.get("resume"), Mapping) and resume.get("args"):
            data["resume"] = {**resume, "args": _spelt(entries["resume"].entries["args"])}
        return data

    def words_read_as_booleans(self) -> Iterator[str]:
        """The `no` of `[no, fp16, bf16]`. It may be meant either way, so it keeps YAML's meaning."""
        waiting: list[tuple[Keys, Node]] = [((), self.document.tree)] if self.document else []
        while waiting:
            keys, node = waiting.pop()
            waiting += [((*keys, key), child) for key, child in node.entries.items()]
            if keys[:1] in (("space",), ("parameters",)) and node.is_list:
                words = [item for item in node.value if isinstance(item.value, bool) and _is_word(item)]
                if words and any(isinstance(item.value, str) for item in node.value):
                    cause = f"YAML reads {words[0].text} as {words[0].value}; put it in quotes if it is meant as text"
                    yield describe(keys, cause)

    def _place(self, keys: Keys) -> str:
        if self.document is None:
            return ""
        line = self.document.line_of(*keys)
        return f"{self.document.path}, line {line}: " if line else f"{self.document.path}: "


def read_source(path: Path) -> SweepSource:
    try:
        document = read_document(path, strict=True)
    except SpecError as error:
        if ": duplicate key " in str(error) and is_wandb((lenient := read_document(path)).data):
            return SweepSource(lenient.data, lenient, (f"{error} As in W&B, the last one counts.",))
        try:
            document = _with_bare_placeholders(path)
        except SpecError:
            raise error from None
    if document.data is None:
        raise SpecError(f"{path}: the file is empty; `sweep init` writes one to start from")
    return SweepSource(mapped(_with_braces, document.data), document)


def _with_bare_placeholders(path: Path) -> Document:
    """`[python, train.py, ${args}]` is not YAML, because of the braces, but its meaning is plain."""
    text, count = re.subn(r"\$\{([^{}\s]*)\}", rf"${_OPEN}\1{_CLOSE}", read_text(path))
    if not count or path.suffix.lower() in (".json", ".toml"):
        raise SpecError("no bare placeholder explains the error")
    return Document(path, "yaml", text, parse_yaml(text, str(path), strict=True))


def _is_word(node: Node) -> bool:
    return (node.text or "").lower() in ("yes", "no", "on", "off")


def _with_braces(value: Any) -> Any:
    return value.replace(_OPEN, "{").replace(_CLOSE, "}") if isinstance(value, str) else value


def _spelt(node: Node) -> Any:
    if node.is_mapping:
        return {key: _spelt(child) for key, child in node.entries.items()}
    if node.is_list:
        return [_spelt(child) for child in node.value]
    return _with_braces(node.value if node.text is None else node.text)
