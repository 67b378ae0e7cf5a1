"""Reading old runs, before anything is stored."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from sweeps.analysis.warnings import some
from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.trial import TrialRecord
from sweeps.history.imported_params import ImportedParams, settings_of_trial
from sweeps.history.importing.earlier_sweep import as_scrape, sweep_folders, trials_at
from sweeps.history.importing.folders import logs_in, refuse_several_runs, runs_in, scrape_run
from sweeps.history.importing.naming import variant_named
from sweeps.history.importing.table import rows_of
from sweeps.jobs.loaded import LoadedSweep
from sweeps.metrics import Scrape
from sweeps.store import StoredSweep


@dataclass(frozen=True)
class OldRun:
    path: Path
    scraped: Scrape
    params: dict[str, Any]
    baseline: str | None  # the variant whose values these are
    variant_settings: dict[str, Any] | None
    mismatch: str
    warnings: list[str]
    trial: TrialRecord | None = None  # of another sweep

    @property
    def log(self) -> Path | None:
        """Its console output, if that is at hand as text."""
        if self.trial:
            return self.path / OUTPUT_FILE if (self.path / OUTPUT_FILE).is_file() else None
        if self.path.is_dir():
            return max(logs_in(self.path), key=lambda log: log.stat().st_size, default=None)
        is_text = self.path.is_file() and "tfevents" not in self.path.name and self.path.suffix != ".gz"
        return self.path if is_text else None

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copy of the run, wherever it lies."""
        if self.trial:  # two of its trials may have the very same values
            return self.trial.fingerprint or self.trial.variant
        series = sorted((one.name, one.values) for one in self.scraped.series)
        content = json.dumps([series, self.scraped.config], sort_keys=True, default=str)
        return hashlib.sha256(content.encode()).hexdigest()


def read_runs(loaded: LoadedSweep, paths: Sequence[Path]) -> list[OldRun]:
    """All of them, or an error that names each one that cannot be placed in the sweep."""
    runs, faults = [], []
    read = cache(partial(scrape_run, loaded))  # telling a folder's runs apart has read them already

    @contextmanager
    def noting_faults(path: Path) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            faults.append(f"\n  {path}: {error}")

    for given in map(Path.expanduser, paths):
        folders = sweep_folders(given) if given.exists() else []
        for folder in folders:
            with noting_faults(given):
                runs += [_read_trial(loaded, stored, record) for stored, record in trials_at(given, folder)]
        rows = [] if folders else rows_of(loaded.sweep, given)
        for number, row in enumerate(rows, 1):
            with noting_faults(place := Path(f"{given}, row {number}")):
                runs.append(_placed(loaded, place, row, None, None))
        for path in () if folders or rows else runs_in(loaded, given, read):
            with noting_faults(path):
                runs.append(_read_run(loaded, path, read))
    if faults:
        raise SpecError(f"nothing was imported, because of these runs:{''.join(faults)}")
    return runs


def _read_trial(loaded: LoadedSweep, stored: StoredSweep, record: TrialRecord) -> OldRun:
    old, new = stored.sweep, loaded.sweep
    if old.name == new.name:
        raise SpecError(f"it is a sweep named {new.name!r} too. Import it into another, with --name")
    scraped = as_scrape(stored, record)
    if record.source:
        scraped.config, given = record.echoed | record.params, record.variant_settings
    else:
        scraped.config, given = settings_of_trial(old, new, record)
    if old.command != new.command:
        scraped.warnings.append(f"its sweep had another command: {' '.join(old.command)}")
    return replace(_placed(loaded, stored.folder / record.folder, scraped, None, given), trial=record)


def _read_run(loaded: LoadedSweep, path: Path, read: Callable[[Path], Scrape]) -> OldRun:
    variants = loaded.variants
    refuse_several_runs(loaded, path)
    scraped = read(path)
    variant = variant_named(variants, path, scraped.config)
    return _placed(loaded, path, scraped, variant, variants.settings(variant) if variants and variant else None)


def _placed(
    loaded: LoadedSweep, path: Path, scraped: Scrape, variant: str | None, variant_settings: dict[str, Any] | None
) -> OldRun:
    sweep = loaded.sweep
    settings = ImportedParams(sweep, scraped.config, variant_settings)
    params = settings.params()
    differences = settings.differences(params)

    warnings = list(scraped.warnings)
    warnings += scraped.other_readings(sweep.objective.metric)
    if not sweep.permits(params):
        warnings.append("it breaks a constraint, so it cannot win")
    elif not differences:
        for key, value in settings.unset_lengths(params).items():
            stated = f"{key}={value}" if path.exists() else f"its own {key}"  # one warning for all of a table's rows
            warnings.append(
                f"it ran with {stated}, which the sweep does not set; its trials may train for longer or shorter"
            )
        if tolerated := settings.tolerated(params):
            warnings.append(f"it has another {some(tolerated)}, which is taken not to matter")
        if unchecked := settings.unchecked(params):
            warnings.append(f"it does not state {some(unchecked)}; they are taken to be the sweep's")
        epochs = [epoch for one in scraped.series for epoch in one.epochs or () if epoch is not None]
        planned = settings.planned_epochs(params)
        if scraped.outcome == "ok" and epochs and planned and max(epochs) < planned - 1:
            warnings.append(f"it ends at epoch {max(epochs):g} of {planned:g}, so it may have been cut short")
    baseline = variant if settings.are_the_variants(params) else None
    return OldRun(path, scraped, params, baseline, variant_settings, "; ".join(differences), warnings)
