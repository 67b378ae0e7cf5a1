"""gin: `function.parameter = value`, with macros and includes."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sweeps.configs.formats import limits
from sweeps.configs.formats.literals import python_literal
from sweeps.configs.formats.text import SourceText, Span, TextDocument, WorkLimit, line_at
from sweeps.configs.formats.tree import Key, Node, Place, Unknown, from_plain
from sweeps.core.errors import SpecError

_TOKEN = re.compile(
    r"""#.*|\\\n|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|'''[\s\S]*?(?:'''|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|[\[\](){}\n]"""
)
_BINDING = re.compile(r"([\w./]+)[ \t]*=(?:\\\n|[ \t])*")


@dataclass(frozen=True)
class GinDocument(TextDocument):
    values: dict[Key, Span]  # of the bindings in force that stand in this very file
    includes: dict[Span, Path]

    @classmethod
    def read(cls, source: SourceText) -> "GinDocument":
        reader = _Reader(source)
        reader.read(source.path, ())
        tree, parents = Node(reader.settings), tuple(reader.includes.values())
        return cls(
            source.path,
            "gin",
            source.text(),
            tree,
            source,
            parents,
            tuple(reader.notes),
            reader.values,
            reader.includes,
        )

    def edits(self, place: Place, value: Node) -> Iterator[SourceText]:
        if place[0] in self.values:
            yield self.source.replaced(self.values[place[0]], python_literal(value))
        yield self.source.appended(f"{place[0]} = {python_literal(value)}")

    def portable(self) -> dict[Path, str]:
        source = self.source
        for span, path in reversed(self.includes.items()):
            source = source.replaced(span, repr(str(path)))
        return {self.path: source.text()}

    def heir(self, name: str) -> SourceText:
        return self.source.beside(name, f"include {os.path.relpath(self.path, self.source.root)!r}\n")


class _Reader:
    def __init__(self, source: SourceText) -> None:
        self._source, self._budget = source, WorkLimit(source.path)
        self.settings: dict[Key, Node] = {}
        self.values: dict[Key, Span] = {}
        self.includes: dict[Span, Path] = {}
        self.notes: list[str] = []

    def read(self, path: Path, chain: tuple[Path, ...]) -> None:
        limits.refuse_cycle([os.path.realpath(link) for link in chain], os.path.realpath(path))
        text, block = self._source.text(path), ""
        self._budget.spend(characters=len(text))
        for start, end in _statements(text):
            self._budget.spend()
            statement = text[start:end]
            if start == 0 or text[start - 1] == "\n":
                block = ""
            if binding := _BINDING.match(statement):
                key = block + binding[1]
                self.settings[key] = _value(statement[binding.end() :])
                self.values.pop(key, None)
                if not chain:
                    self.values[key] = start + binding.end(), end
            elif include := re.fullmatch(r"""include\s+(["'](.*)["'])""", statement):
                if parent := self._source.find(include[2], path):
                    self.read(parent, (*chain, path))
                    if not chain:
                        self.includes[start + include.start(1), end] = parent
                else:
                    self.notes.append(
                        f"{path.name}: the include {include[2]} is no file here, so its values are unknown"
                    )
            elif header := re.fullmatch(r"([\w./]+)\s*:", statement):
                block = header[1] + "."
            elif not re.match(r"(import|from)\s", statement):
                raise SpecError(f"{path}, line {line_at(text, start)}: not valid gin. Write it as 'name.key = value'.")


def _statements(text: str) -> Iterator[Span]:
    """Lines without their comments, joined while a bracket is open."""
    start, depth, comment = 0, 0, None
    for token in _TOKEN.finditer(text + "\n"):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if token[0][0] == "#" and depth <= 0:
            comment = token.start()
        if (token[0] == "\n" and depth <= 0) or token.end() > len(text):
            line = text[start : token.start() if comment is None else comment]
            if line.strip():
                yield start + len(line) - len(line.lstrip()), start + len(line.rstrip())
            start, depth, comment = token.end(), 0, None


def _value(written: str) -> Node:
    if re.fullmatch(r"%\w+", written):
        return Node(f"${{{written[1:]}}}")  # the macro is the key to search
    try:
        with warnings.catch_warnings():  # about the user's spelling
            warnings.simplefilter("ignore")
            value = ast.literal_eval(written)
    except (ValueError, SyntaxError, TypeError):
        return Node(written if re.fullmatch(r"[@%][\w./]+(\(\))?", written) else Unknown.of(written))
    if not _is_plain(value):
        return Node(Unknown.of(written))
    return Node(from_plain(value).value, style="(" if isinstance(value, tuple) else None)


def _is_plain(value: object) -> bool:
    """A mapping is one binding, whose parts cannot be set one by one."""
    return (
        all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, str | int | float | None)
    )
