"""A finished log, file or folder, read in one go."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import IO, Any

from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.metrics.catalog import SeriesEntry, match
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.formats import BLOCK_BYTES, metric_files_in, open_format


@dataclass
class Series:
    """Counters are None where the log has none, and hold None for a value that came without one."""

    name: str
    values: list[float]
    epochs: list[Any] | None = None
    steps: list[Any] | None = None
    unit: str | None = None
    seconds: list[Any] | None = None
    labels: tuple[str, ...] = ()  # as printed
    example: str = ""  # a line that it came from


def observations_of(series: Series) -> Iterator[Observation]:
    counters = (counter or repeat(None) for counter in (series.epochs, series.steps, series.seconds))
    return (Observation(series.name, *row) for row in zip(series.values, *counters, strict=False))


@dataclass
class Scrape:
    outcome: str  # ok, oom, diverged or crashed
    config: dict[str, Any]
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None  # the line that says why, for oom and crashed
    _entries: Sequence[SeriesEntry] = field(default=(), repr=False)

    def match(self, metric: str) -> list[str]:
        """The series that a name or a printed label means. Several is ambiguous."""
        return match(metric, self._entries)

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "values", "epochs", "steps", "unit")
        series = [{key: getattr(one, key) for key in keys} for one in self.series]
        return {"outcome": self.outcome, "config": self.config, "series": series}


class _Columns(ParseState):
    """Findings that are kept by series, which takes far less time and memory than a list of observations."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        super().__init__(patterns)
        # Values, epochs, steps and seconds. A column of counters is only as long as its last one that is not None.
        self.columns: defaultdict[str, tuple[Any, ...]] = defaultdict(lambda: (array("d"), [], [], []))

    def add_run(self, names: list[str], values: list[list[float]], epochs: list[Any], steps: list[Any]) -> None:
        self.gather()
        for name, column in zip(names, values, strict=True):
            self._extend(name, column, epochs, steps, [None])

    def gather(self) -> None:
        flat: defaultdict[str, list[Any]] = defaultdict(list)
        for observation in self.take():
            flat[observation[0]] += observation
        for name, fields in flat.items():
            self._extend(name, *(fields[start::5] for start in range(1, 5)))

    def _extend(self, name: str, *new: list[Any]) -> None:
        before = len(self.columns[name][0])
        for column, more in zip(self.columns[name], new, strict=True):
            if more[0] is not None or more.count(None) < len(more):
                column.extend([None] * (before - len(column)))
                column.extend(more)

    def series(self, entry: SeriesEntry) -> Series:
        values, epochs, steps, seconds = self.columns[entry.name]
        if (first := self.first_epochs.get(entry.name)) is not None:
            epochs = [first if epoch is None else epoch for epoch in epochs or [None] * len(values)]
        for counters in filter(None, (epochs, steps, seconds)):
            counters += [None] * (len(values) - len(counters))
        labels = tuple(entry.labels)
        return Series(
            entry.name, values, epochs or None, steps or None, entry.unit, seconds or None, labels, entry.example
        )


def scrape(path: str | Path, patterns: Sequence[Pattern] = ()) -> Scrape:
    """Reads a log, a CSV, JSON Lines or TensorBoard file, a folder of them, or "-" for standard input."""
    found = scrape_packed(path, patterns)
    for series in found.series:
        series.values = list(series.values)
    return found


def scrape_packed(path: str | Path, patterns: Sequence[Pattern] = ()) -> Scrape:
    """The same, with each series' values in an array, which takes a quarter of a list's memory."""
    findings = _Columns(patterns)
    try:
        for name, file in _open_each(path):
            block = file.read(BLOCK_BYTES)
            source = open_format(name, block, findings)
            while block:
                source.feed(block)
                findings.gather()
                block = file.read(BLOCK_BYTES)
            source.close()
            findings.gather()
    except (OSError, EOFError) as error:
        raise SpecError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    findings.health.ended = True
    entries = [entry for entry in findings.catalog.entries.values() if entry.name in findings.columns]
    series = [findings.series(entry) for entry in entries]
    outcome = findings.health.outcome
    failure = findings.health.failure if outcome in ("oom", "crashed") else None
    return Scrape(outcome, findings.config, series, findings.warnings, failure, entries)


def _open_each(path: str | Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Each file, under its name within the folder that was asked for."""
    if path == "-":
        yield Path("stdin"), sys.stdin.buffer
        return
    path = Path(path).expanduser()
    files = metric_files_in(path) if path.is_dir() else [path]
    if not files:
        raise SpecError(f"{path} holds no TensorBoard, CSV, JSON Lines or log file")
    for file in files:
        name = file.relative_to(path) if path.is_dir() else Path(file.name)
        opener: Any = open
        if file.suffix == ".gz":
            import gzip

            opener, name = gzip.open, name.with_suffix("")
        with opener(file, "rb") as opened:
            yield name, opened
