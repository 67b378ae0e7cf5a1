"""A finished log, file or folder, read in one go."""

import io
import sys
import zlib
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
from sweeps.metrics.lines import encoding_of
from sweeps.metrics.naming import entries_named, other_readings
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.formats import BLOCK_BYTES, metric_files_in, open_format
from sweeps.metrics.sources.tensorboard import is_event_file

_START_BYTES = 4 << 20  # a larger file's encoding is that of its start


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

    known: dict[str, str] = field(default_factory=dict, repr=False)  # metrics whose series is settled

    @classmethod
    def of_series(cls, outcome: str, series: list[Series], failure: str | None) -> "Scrape":
        """Of a stored trial, whose series have only their names."""
        return cls(outcome, {}, series, [], failure, entries_named(one.name for one in series))

    def match(self, metric: str) -> list[str]:
        """The series that a name or a printed label means. Several is ambiguous."""
        return [self.known[metric]] if metric in self.known else match(metric, self._entries)

    def other_readings(self, metric: str) -> list[str]:
        """Warnings that `metric` may mean something else than the one series that it matches."""
        names, values = self.match(metric), {one.name: one.values for one in self.series}
        return other_readings(metric, names[0], self._entries, values) if len(names) == 1 else []

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "values", "epochs", "steps", "unit")
        series = [{key: getattr(one, key) for key in keys} for one in self.series]
        return {"outcome": self.outcome, "config": self.config, "series": series}


class _Columns(ParseState):
    """A state whose values are kept by series, which takes far less time and memory than a list of observations."""

    def __init__(self, patterns: Sequence[Pattern], wanted: Sequence[str]) -> None:
        super().__init__(patterns)
        self.catalog.wanted = wanted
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


def scrape(
    path: str | Path, patterns: Sequence[Pattern] = (), encoding: str | None = None, metrics: Sequence[str] = ()
) -> Scrape:
    """Reads a log, a CSV, JSON Lines or TensorBoard file, a folder of them, or "-" for standard input.

    Without `encoding`, each file's is guessed. The series of `metrics` are kept, however many others there are.
    """
    found = scrape_packed(path, patterns, encoding, metrics)
    for series in found.series:
        series.values = list(series.values)
    return found


def scrape_packed(
    path: str | Path, patterns: Sequence[Pattern] = (), encoding: str | None = None, metrics: Sequence[str] = ()
) -> Scrape:
    """The same, with each series' values in an array, which takes a quarter of a list's memory."""
    state = _Columns(patterns, metrics)
    try:
        b"?".decode(encoding or "utf-8", "replace")
    except LookupError:
        raise SpecError(f"{encoding!r} is not the name of an encoding") from None
    try:
        for name, file in _open_each(path):
            start = _read_start(file)
            state.encoding = encoding or ("utf-8" if is_event_file(start) else encoding_of(start))
            source = open_format(name, start, state)
            for part in (io.BytesIO(start), file):
                while block := part.read(BLOCK_BYTES):
                    source.feed(block)
                    state.gather()
                    if slow := next((pattern for pattern in state.patterns if pattern.is_given_up), None):
                        raise SpecError(slow.complaint)
            source.close()
            state.gather()
    except (OSError, EOFError, zlib.error) as error:
        raise SpecError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    state.health.ended = True
    entries = [entry for entry in state.catalog.entries.values() if entry.name in state.columns]
    series = [state.series(entry) for entry in entries]
    outcome = state.health.outcome
    failure = state.health.failure if outcome in ("oom", "crashed") else None
    return Scrape(outcome, state.config, series, state.warnings, failure, entries)


def _read_start(file: IO[bytes]) -> bytes:
    """Up to the end of a line, so that no character is cut."""
    start = file.read(_START_BYTES) + file.readline(BLOCK_BYTES)
    return start + file.read(len(start) % 2) if b"\0" in start[-3:] else start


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
