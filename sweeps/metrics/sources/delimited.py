"""CSV and its relatives: a column is a series."""

import csv
import re
from pathlib import Path

from sweeps.metrics.lines import LineSplitter
from sweeps.metrics.numbers import parse_counter, parse_number
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.named import NamedValues
from sweeps.metrics.vocabulary import counter_kind, is_metric, words

_DELIMITERS = ",;\t|"
_GROUP_COLUMNS = {"phase", "split", "mode", "stage", "set", "subset", "dataset"}
_NAME_COLUMNS = {"metric", "name", "tag", "key"}
_MISSING = {"", "none", "null", "na", "n/a", "#n/a", "-", "--", "true", "false"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?%?")
_MAX_ROW_LINES = 100


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def looks_delimited(start: bytes, encoding: str | None) -> bool:
    """A header of plain names over a row as wide, for files whose name does not tell."""
    lines = LineSplitter(lambda _: None, encoding).feed(start[:4096] + b"\n")[:20]
    lines = lines[:-1] if lines[-1:] == [""] else lines
    if len(lines) < 2 or not re.fullmatch(r'[\w"/@(). -]*(?:[,;][\w"/@(). -]+)+', lines[0]):
        return False
    delimiter = max(",;", key=lines[0].count)
    header = _cells(lines[0], delimiter)
    return (
        not any(re.search(r"(?<![\w@-])\d", name) for name in header)
        and all(line.count(delimiter) == len(header) - 1 for line in lines[1:-1] or lines[1:])
        and any(parse_number(cell) is not None for cell in _cells(lines[1], delimiter))
    )


class Delimited:
    def __init__(self, state: ParseState, name: Path) -> None:
        self._state = state
        self._name = name
        self._lines = LineSplitter(state.warn, state.encoding)
        self._values = NamedValues(state, name, "column")
        self._delimiter = ","
        self._header: list[str] = []
        self._roles: list[str] = []
        self._numeric: set[int] = set()  # the columns that have held a number
        self._open_row: list[str] = []
        self._line_number = 0

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            self._read_line(line)

    def close(self) -> None:
        for line in self._lines.close():
            self._read_line(line)
        if self._line_number and not self._header:
            self._state.warn(f"{self._name} has no header row, so its columns have no names")

    def _read_line(self, line: str) -> None:
        self._line_number += 1
        self._open_row.append(line.rstrip("\r"))
        row = " ".join(self._open_row)
        if row.count('"') % 2 and len(self._open_row) < _MAX_ROW_LINES:
            return  # a quoted cell goes on
        self._open_row = []
        if not row.strip(_DELIMITERS + ' "') or row.startswith(("#", "sep=")):
            return
        if not self._numeric and self._try_header(row):
            return
        cells = _cells(row, self._delimiter)
        if not self._header or cells == self._header:
            return
        if any(cells[len(self._header) :]):
            self._warn_once("has more cells than the header, and was skipped")
        else:
            self._read_row(cells)

    def _try_header(self, row: str) -> bool:
        """The header is the likeliest row without a number before the data: titles and units may stand there too."""
        delimiter = max(_DELIMITERS, key=row.count)
        cells = _cells(row, delimiter)
        if any(self._number(cell, delimiter) is not None for cell in cells):
            return False
        if _likeness(cells) >= _likeness(self._header):
            self._delimiter, self._header = delimiter, cells
            has_values = "value" in map(str.lower, cells)
            self._roles = [_role(name, has_values) for name in cells]
        return True

    @staticmethod
    def _number(cell: str, delimiter: str) -> float | None:
        if delimiter != "," and _DECIMAL_COMMA.fullmatch(cell) and (delimiter == ";" or cell.lstrip("-")[0] == "0"):
            cell = cell.replace(",", ".")
        return parse_number(cell)

    def _read_row(self, cells: list[str]) -> None:
        about = {role: cell for role, cell in zip(self._roles, cells, strict=False) if cell}
        epoch, step = (parse_counter(about.get(role, "").replace(",", self._comma)) for role in ("epoch", "step"))
        for column, (name, role, cell) in enumerate(zip(self._header, self._roles, cells, strict=False)):
            if role != "value" or cell.lower() in _MISSING:
                continue
            value = self._number(cell, self._delimiter)
            if value is not None:
                self._numeric.add(column)
                printed = about.get("name", name) if name.lower() == "value" else name
                self._values.observe(printed, value, (epoch, step, None), about.get("group", ""))
            elif column in self._numeric or is_metric(name):
                self._warn_once(f"has {cell!r} for {name}, which is not a number and was skipped")

    @property
    def _comma(self) -> str:
        return "." if self._delimiter == ";" else ","

    def _warn_once(self, problem: str) -> None:
        if not any(warning.startswith(f"{self._name}, line") for warning in self._state.warnings):
            self._state.warn(f"{self._name}, line {self._line_number} {problem}")


def _likeness(cells: list[str]) -> tuple[int, int]:
    """To a header."""
    return sum(bool(is_metric(cell) or counter_kind(cell)) for cell in cells), sum(map(bool, cells))


def _role(name: str, has_values: bool) -> str:
    plain = "_".join(words(name))
    if kind := counter_kind(name) or ("epoch" if plain == "epochs" else None):
        return "epoch" if kind == "epoch" else "step"
    if plain in _GROUP_COLUMNS:
        return "group"
    if has_values and plain in _NAME_COLUMNS:
        return "name"
    return "value" if plain and plain not in ("timestamp", "date", "wall_time", "unnamed_0") else "ignored"
