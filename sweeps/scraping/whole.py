"""A finished log, file or folder, read in one go."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from sweeps.errors import SpecError
from sweeps.events import Pattern
from sweeps.scraping.catalog import Entry, match
from sweeps.scraping.files.formats import BLOCK_BYTES, metric_files_in, open_format
from sweeps.scraping.findings import Findings
from sweeps.scraping.observations import Observation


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


@dataclass
class Scrape:
    outcome: str  # ok, oom, diverged or crashed
    config: dict[str, Any]
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None  # the line that says why, for oom and crashed
    _entries: Sequence[Entry] = field(default=(), repr=False)

    def match(self, metric: str) -> list[str]:
        """The series that a name or a printed label means. Several is ambiguous."""
        return match(metric, self._entries)

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "values", "epochs", "steps", "unit")
        series = [{key: getattr(one, key) for key in keys} for one in self.series]
        return {"outcome": self.outcome, "config": self.config, "series": series}


class _Columns:
    """The observations, by series. Far smaller than a list of them."""

    def __init__(self) -> None:
        self.by_name: dict[str, list[Any]] = {}

    def extend(self, observations: list[Observation]) -> None:
        by_name = self.by_name
        for observation in observations:
            try:
                by_name[observation[0]] += observation[1:]
            except KeyError:
                by_name[observation[0]] = list(observation[1:])

    def pop(self, entry: Entry, first_epoch: float | None) -> Series:
        flat = self.by_name.pop(entry.name)
        values, epochs, steps, seconds = (flat[start::4] for start in range(4))
        if first_epoch is not None:
            epochs = [first_epoch if epoch is None else epoch for epoch in epochs]
        epochs_, steps_, seconds_ = (None if c.count(None) == len(c) else c for c in (epochs, steps, seconds))
        return Series(entry.name, values, epochs_, steps_, entry.unit, seconds_, tuple(entry.labels), entry.example)


def scrape(path: str | Path, patterns: Sequence[Pattern] = ()) -> Scrape:
    """Reads a log, a CSV, JSON Lines or TensorBoard file, a folder of them, or "-" for standard input."""
    findings, columns = Findings(patterns), _Columns()
    try:
        for name, file in _open_each(path):
            block = file.read(BLOCK_BYTES)
            source = open_format(name, block, findings)
            while block:
                source.feed(block)
                columns.extend(findings.take())
                block = file.read(BLOCK_BYTES)
            source.close()
            columns.extend(findings.take())
    except (OSError, EOFError) as error:
        raise SpecError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    findings.health.ended = True
    entries = [entry for entry in findings.catalog.entries.values() if entry.name in columns.by_name]
    series = [columns.pop(entry, findings.first_epochs.get(entry.name)) for entry in entries]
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
