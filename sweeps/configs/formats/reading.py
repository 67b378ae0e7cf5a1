"""A file to its text, and to its data."""

import contextlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeps.configs.formats import limits
from sweeps.configs.formats.tree import Key, Node, from_plain
from sweeps.configs.formats.yaml_tree import parse_yaml
from sweeps.core.errors import SpecError, did_you_mean

FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".jsonc": "json", ".toml": "toml"}

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "gb18030", "utf_16_le", "utf_16_be"]
_PASTED = re.compile(r"^```|^[^#\n]*?\xa0", re.MULTILINE)  # what a chat or a web page leaves behind
_JSON_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_JSON_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_JSON_LAST_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*[\]}])")


@dataclass(frozen=True)
class Document:
    path: Path
    format: str
    text: str
    tree: Node

    @cached_property
    def data(self) -> Any:
        """Plain Python; None for an empty file."""
        return self.tree.plain()

    def line_of(self, *keys: Key) -> int | None:
        """The line of that key or list item, else of the nearest one around it."""
        node, line = self._located, None
        for key in keys:
            if key not in node.children:
                break
            node, line = node.children[key], node.keys.get(key, node.children[key]).line
        return line

    @cached_property
    def _located(self) -> Node:
        if self.format == "json":  # it is nearly YAML, whose parser tells the lines
            with contextlib.suppress(SpecError):
                return parse_yaml(self.text.replace("\t", " "), "", strict=False)
        return self.tree


def read_text(path: str | Path) -> str:
    """The text with plain newlines, however it was saved."""
    from charset_normalizer import from_bytes

    # A config is no prose: its punctuation must neither rule out UTF-8 nor rank it lower.
    # Almost any bytes are UTF-16 without a BOM, so that comes last.
    fits = from_bytes(_read_bytes(Path(path)), cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    match = min(
        fits, key=lambda fit: ("\0" in str(fit), fit.encoding != "utf_8", fit.encoding in _ENCODINGS[-2:]), default=None
    )
    if match is None or "\0" in (text := str(match)):
        raise SpecError(f"{path}: this is not a text file. Save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: str | Path, strict: bool = False) -> Document:
    """`strict` refuses duplicate keys and unknown tags. A file with an unknown suffix is YAML."""
    path = Path(path)
    text = read_text(path)
    kind = FORMATS.get(path.suffix.lower(), "yaml")
    try:
        return Document(path, kind, text, _parse(text, kind, path, strict))
    except SpecError as error:
        if ": not valid " in str(error) and path.suffix.lower() not in FORMATS:
            raise SpecError(f"{error} Its suffix names no format, so it was taken for YAML.") from None
        if ": not valid " in str(error) and (paste := _PASTED.search(text)):
            line = text.count("\n", 0, paste.end()) + 1
            what = "a Markdown fence: remove it" if "`" in paste[0] else "a no-break space: make it a plain one"
            raise SpecError(f"{error} Line {line} holds {what}.") from None
        raise


def _parse(text: str, kind: str, path: Path, strict: bool) -> Node:
    if kind == "yaml":
        return parse_yaml(text, str(path), strict)
    try:
        data = _parse_json(text, path, strict) if kind == "json" else _parse_toml(text, path)
    except RecursionError:
        raise SpecError(f"{path}: {limits.TOO_DEEP}") from None
    _check_limits(data, path)
    return from_plain(data)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_BYTES + 1)
    except FileNotFoundError:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise SpecError(f"{path}: no such file.{hint}") from None
    except OSError as error:
        raise SpecError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > limits.MAX_BYTES:
        raise limits.TooLarge(
            f"{path}: too large: the size limit is {limits.MAX_BYTES // 10**6} MB. Keep data in a file of its own."
        )
    return data


def _parse_json(text: str, path: Path, strict: bool) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise SpecError(f"{path}: duplicate key {key!r}. Keep one of them.")
            found[key] = value
        return found

    if not text.strip():
        return None
    for extra in (_JSON_COMMENT, _JSON_LAST_COMMA):
        text = extra.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        return json.loads(text, object_pairs_hook=unique if strict else None)
    except json.JSONDecodeError as error:
        raise SpecError(
            f"{path}, line {error.lineno}: not valid JSON: {error.msg}. Check the commas, brackets and double quotes."
        ) from None
    except SpecError:
        raise
    except ValueError:
        raise SpecError(f"{path}: a number has too many digits. Put it in quotes.") from None


def _parse_toml(text: str, path: Path) -> Any:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        return tomlkit.parse(text).unwrap()
    except (TOMLKitError, ValueError) as error:
        where = f", line {error.line}" if hasattr(error, "line") else ""
        cause = re.sub(r"\.? at line \d+ col \d+$|\.$", "", str(error))
        raise SpecError(f"{path}{where}: not valid TOML: {cause}. Write each key once, as 'key = value'.") from None


def _check_limits(data: Any, path: Path) -> None:
    level, values = [data], 0
    for _ in range(limits.MAX_DEPTH + 1):
        values += len(level)
        if values > limits.MAX_VALUES:
            raise limits.TooLarge(f"{path}: {limits.TOO_MANY}")
        groups = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [child for group in groups for child in group]
    if level:
        raise SpecError(f"{path}: {limits.TOO_DEEP}")
