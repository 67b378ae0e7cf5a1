"""A table of results, with one run a row."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeps.definition.sweep import Sweep
from sweeps.history.imported_params import ImportedParams
from sweeps.metrics import Scrape, Series
from sweeps.metrics.catalog import split_label
from sweeps.metrics.lines import encoding_of
from sweeps.metrics.numbers import parse_number
from sweeps.metrics.vocabulary import counter_kind


def rows_of(sweep: Sweep, path: Path) -> list[Scrape]:
    """Empty unless the columns hold every searched key and count nothing: one run's curve may have an `lr` too."""
    rows = _read(path, sweep.encoding) if path.is_file() and path.suffix in (".csv", ".tsv", ".jsonl") else []
    columns = {column: "" for row in rows for column in row}
    if any(counter_kind(column) and not column.endswith("s") for column in columns):
        return []
    if len(ImportedParams(sweep, columns, None).stated()) < max(1, len(sweep.space.searched)):
        return []
    names = {column: "/".join(filter(None, split_label(column))) for column in columns}
    runs = []
    for row in rows:
        numbers = {names[key]: parse_number(str(cell)) for key, cell in row.items() if key not in sweep.space.searched}
        run = Scrape.of_series("ok", [Series(name, [one]) for name, one in numbers.items() if one is not None], None)
        run.config = {key: cell for key, cell in row.items() if cell != ""}
        runs.append(run)
    return runs


def _read(path: Path, encoding: str | None) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError, csv.Error):  # then it is read as one run, which names what is wrong
        data = path.read_bytes()
        text = data.decode(encoding or encoding_of(data), "replace").removeprefix("\ufeff")
        if path.suffix == ".jsonl":
            rows = [json.loads(line) for line in text.splitlines() if line.strip()]
            return [row for row in rows if isinstance(row, dict)]
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        cells = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, restval="", skipinitialspace=True)
        return [named for row in cells if any((named := {key: row[key] for key in row if key}).values())]
    return []
