"""Another sweep's trials. Its store says what each ran with, so nothing is read from its files' text."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import is_evidence
from sweeps.metrics import Observation, Scrape, Series
from sweeps.store import StoredSweep, open_sweep
from sweeps.store.folder import DEFINITION, JOURNAL


def sweep_folders(path: Path) -> list[Path]:
    """The results folders that `path` is, lies in or holds."""
    path = path.resolve()
    around = [folder for folder in (path, *path.parents) if _is_sweep(folder)]
    within = sorted(file.parent for file in path.rglob(JOURNAL) if _is_sweep(file.parent)) if not around else []
    return around[:1] or [folder for folder in within if not any(other in folder.parents for other in within)]


def _is_sweep(folder: Path) -> bool:
    return (folder / DEFINITION).is_file() and (folder / JOURNAL).is_file()


def trials_at(path: Path, folder: Path) -> Iterator[tuple[StoredSweep, TrialRecord]]:
    """The ended trials of the sweep in `folder`; only one, if `path` lies in that trial's own."""
    stored, path = open_sweep(folder), path.resolve()
    is_whole = path.parent == folder and path.name in (DEFINITION, JOURNAL)
    records = [
        record
        for record in stored.records
        if (is_evidence(record) or record.mismatch)
        and (is_whole or (own := folder / record.folder).is_relative_to(path) or path.is_relative_to(own))
    ]
    if not records:
        raise SpecError(f"it belongs to the sweep {stored.name!r}, and holds no trial that has ended")
    return ((stored, record) for record in records)


def as_scrape(stored: StoredSweep, record: TrialRecord) -> Scrape:
    rows: defaultdict[str, list[Observation]] = defaultdict(list)
    for seen in stored.observations(record):
        rows[seen.series].append(seen)
    if stored.series and record.curve and stored.series not in rows:  # its folder is gone
        rows[stored.series] = [Observation(stored.series, *point[1:]) for point in record.curve]
    series = []
    for name, observations in rows.items():
        _, values, epochs, steps, seconds = map(list, zip(*observations, strict=True))
        series.append(Series(name, values, epochs, steps, seconds=seconds))
    outcome = {"complete": "ok", "no_metric": "ok", "paused": "pruned"}.get(record.outcome or "", record.outcome or "")
    found = Scrape.of_series(outcome, series, record.cause)
    if stored.series and stored.series in rows:
        found.known[stored.sweep.objective.metric] = stored.series
    return found
