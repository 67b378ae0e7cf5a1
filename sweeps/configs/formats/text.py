"""What a format provides when its files are edited as text.

To add a format, write a subclass of `TextDocument` with `read` and `edits` in a file of this folder, and name it in
`choice.TEXT_FORMATS`. `gin.py` is a short example.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sweeps.configs.formats import limits
from sweeps.configs.formats.reading import Document, read_text
from sweeps.configs.formats.tree import Node, Place
from sweeps.core.errors import SpecError

Span = tuple[int, int]


@dataclass(frozen=True)
class SourceText:
    """A config and the files that it names. Each is read from disk once, and edits stay in memory."""

    path: Path
    root: Path  # where the trainer runs
    texts: dict[Path, str] = field(default_factory=dict)

    def text(self, path: Path | None = None) -> str:
        path = path or self.path
        if path not in self.texts:
            self.texts[path] = read_text(path)
        return self.texts[path]

    def replaced(self, span: Span, new: str, path: Path | None = None) -> "SourceText":
        text = self.text(path)
        return replace(self, texts=self.texts | {path or self.path: text[: span[0]] + new + text[span[1] :]})

    def appended(self, line: str) -> "SourceText":
        text = self.text()
        return self.replaced((len(text), len(text)), "\n" * (text[-1:] not in "\n") + line + "\n")

    def beside(self, name: str, text: str) -> "SourceText":
        path = self.path.with_name(name + self.path.suffix)
        return SourceText(path, self.root, self.texts | {path: text})

    def find(self, name: str, child: Path) -> Path | None:
        """A file that `child` includes. Loaders start from where they run, or from a folder of configs."""
        for folder in (self.root, *child.parents[:5]):
            with suppress(OSError, ValueError):
                if (folder / name).is_file():
                    return (folder / name).resolve()
        return None


@dataclass(frozen=True)
class TextDocument(Document):
    """Its `tree` holds what it inherits too. Nothing in it is ever run."""

    source: SourceText
    parents: tuple[Path, ...]
    notes: tuple[str, ...]  # what could not be followed

    @classmethod
    def read(cls, source: SourceText) -> "TextDocument":
        raise NotImplementedError

    def edits(self, place: Place, value: Node) -> Iterator[SourceText]:
        """Ways to set the value, best first. Each is read back, and the first that gives the value is taken."""
        raise NotImplementedError

    @property
    def runs(self) -> list[Node]:
        """The settings of each experiment, in a file that starts several."""
        return []

    def selected(self, section: Place, name: str | None) -> tuple[SourceText, Place]:
        """The file as a trial of that section needs it, under a new name if one is given; and the section's place."""
        return self.source, section

    def portable(self) -> dict[Path, str]:
        """Its own text, and any files that must lie around it, such that it works from another folder."""
        return {self.path: self.text}

    def heir(self, name: str) -> SourceText | None:
        """A new file beside it that inherits everything, if the format has such files."""
        return None

    def with_values(self, values: Mapping[Place, Node], own_file: bool = False) -> "TextDocument":
        """Several rounds, since a value that was right may be computed from one that changes."""
        document = self
        for _ in range(len(values) + 1):
            wrong = [place for place, value in values.items() if not document._has(place, value)]
            if not wrong:
                return document
            for place in wrong:
                document = document._with_value(place, values[place], own_file)
        raise SpecError(f"{self.path}: {_dotted(wrong[0])} shares its value with another key. Write each one apart.")

    def _with_value(self, place: Place, value: Node, own_file: bool) -> "TextDocument":
        if self._has(place, value):
            return self
        for source in self.edits(place, value):
            with suppress(SpecError):
                if not (own_file and source.text() == self.text):
                    edited = read_within_limits(type(self), source)
                    if edited._has(place, value):
                        return edited
            logging.getLogger(__name__).debug("%s: one way to set %s did not give its value", self.path, place)
        raise SpecError(
            f"{self.path}: {_dotted(place)} cannot be set to {value.plain()!r} in this file. "
            "Write it there as a plain value, or pass it on the command line."
        )

    def _has(self, place: Place, value: Node) -> bool:
        node = self.tree.at(*place)
        return node is not None and repr(node.plain()) == repr(value.plain())


def read_within_limits(kind: type[TextDocument], source: SourceText) -> TextDocument:
    try:
        return kind.read(source)
    except (RecursionError, MemoryError):  # Python's own parser raises either for deep nesting
        raise SpecError(f"{source.path}: {limits.TOO_DEEP}") from None


class WorkLimit:
    """Counts the work of reading one config, so that a small file cannot take long."""

    def __init__(self, path: Path) -> None:
        self._path, self._steps, self._characters = path, 0, 0

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self._steps += steps
        self._characters += characters
        if self._steps > limits.MAX_VALUES or self._characters > limits.MAX_CHARACTERS:
            raise limits.TooLarge(
                f"{self._path}: reading it passes the limit of {limits.MAX_VALUES:,} steps or "
                f"{limits.MAX_CHARACTERS:,} characters. Shorten its loops, and keep data in a file of its own."
            )


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _dotted(place: Place) -> str:
    return ".".join(map(str, place))
