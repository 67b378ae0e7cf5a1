"""What a report is made of, before it is drawn in a terminal or on a page. All of it is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_ROWS = 200


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class ReportSection:
    title: str
    blocks: Sequence[str | Table | CodeBlock]


def bounded(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str | Table]:
    """A table of bounded length, without the columns that are empty."""
    kept = [i for i in range(len(header)) if any(row[i] is not None for row in rows)]
    table = Table([header[i] for i in kept], [[row[i] for i in kept] for row in rows[:MAX_ROWS]])
    return [table, f"{len(rows) - MAX_ROWS} more rows are in --json."] if len(rows) > MAX_ROWS else [table]
