"""Reading old runs, before anything is stored."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.analysis.cautions import some
from sweeps.errors import SpecError
from sweeps.importing.naming import variant_named
from sweeps.scraping import Scrape, scrape
from sweeps.scraping.files.formats import metric_files_in
from sweeps.scraping.vocabulary import PHASES
from sweeps.spec.load import Loaded
from sweeps.spec.stated import Settings
from sweeps.spec.values import hashable
from sweeps.variants import load_variants

_SAVED_SETTINGS = ("hparams.yaml", "args.yaml", "args.json", ".hydra/config.yaml", "config.yaml", "config.json")


@dataclass(frozen=True)
class OldRun:
    path: Path
    scraped: Scrape
    params: dict[str, Any]
    baseline: str | None  # the variant whose values these are
    variant_settings: dict[str, Any] | None
    mismatch: str
    warnings: list[str]

    @property
    def log(self) -> Path | None:
        """Its console output, if that is at hand as text."""
        if self.path.is_dir():
            return max(_logs_in(self.path), key=lambda log: log.stat().st_size, default=None)
        is_text = self.path.is_file() and "tfevents" not in self.path.name and self.path.suffix != ".gz"
        return self.path if is_text else None

    @property
    def fingerprint(self) -> str:
        """The same for a copy of the run, wherever it lies."""
        series = sorted((one.name, one.values) for one in self.scraped.series)
        content = json.dumps([series, self.scraped.config], sort_keys=True, default=str)
        return hashlib.sha256(content.encode()).hexdigest()


def read_runs(loaded: Loaded, paths: Sequence[Path]) -> list[OldRun]:
    """All of them, or an error that names each one that cannot be placed in the sweep."""
    runs, faults = [], []
    for path in (run for given in paths for run in _runs_in(loaded, given.expanduser())):
        try:
            runs.append(_read_run(loaded, path))
        except SpecError as error:
            faults.append(f"\n  {path}: {error}")
    if faults:
        raise SpecError(f"nothing was imported, because of these runs:{''.join(faults)}")
    return runs


def _runs_in(loaded: Loaded, path: Path) -> Iterator[Path]:
    """A folder of runs stands for those runs: read as one, their series would merge."""
    if not path.is_dir():
        yield path
    elif folders := _run_folders_in(loaded, path):
        loose = [] if variant_named(loaded.variants, path, {}) else _logs_in(path)
        yield from sorted([*loose, *(run for folder in folders for run in _runs_in(loaded, folder))])
    elif variant_named(loaded.variants, path, {}):
        yield path
    else:
        named, logs = [child for child in path.iterdir() if variant_named(loaded.variants, child, {})], _logs_in(path)
        only_logs = len(logs) > 1 and set(logs) <= set(metric_files_in(path))
        yield from sorted({*named, *logs}) if named or only_logs else [path]


def _run_folders_in(loaded: Loaded, path: Path) -> list[Path]:
    """Its folders, if they repeat each other's series. TensorBoard keeps one run's phases and tags in folders too."""
    folders = [child for child in path.iterdir() if child.is_dir() and metric_files_in(child)]
    if len(folders) < 2 or any(path.glob("*tfevents*")) or any(child.name.lower() in PHASES for child in folders):
        return []
    names = Counter(one.name for child in folders for one in scrape(child, loaded.sweep.patterns).series)
    return folders if max(names.values(), default=0) > 1 else []


def _refuse_several_runs(loaded: Loaded, path: Path) -> None:
    """One run's parameters must never go with another's score."""
    files = metric_files_in(path, every_kind=True) if path.is_dir() else []
    stated = [Settings(loaded.sweep, scrape(file).config, None).stated() for file in files if len(files) > 1]
    for key in loaded.sweep.space.searched:
        if len({hashable(own[key]) for own in stated if key in own}) > 1:
            raise SpecError(f"its files echo different values of {key}, so it holds several runs: name each one")


def _logs_in(folder: Path) -> list[Path]:
    return [file for pattern in ("*.log", "*.out") for file in folder.glob(pattern) if file.is_file()]


def _scrape_run(loaded: Loaded, path: Path) -> Scrape:
    """Event files hold neither settings nor a traceback, but the files beside them may."""
    scraped = scrape(path, loaded.sweep.patterns)
    if not path.is_dir():
        return scraped
    for file in filter(Path.is_file, (path / name for name in _SAVED_SETTINGS)):
        with suppress(SpecError):
            saved = load_variants([str(file.absolute())], path)
            if len(saved.names) == 1:  # not a copy of a whole file of variants
                scraped.config = saved.settings(saved.names[0]) | scraped.config
    for log in sorted(set(_logs_in(path)) - set(metric_files_in(path))):
        beside = scrape(log)
        scraped.config |= beside.config
        if scraped.outcome == "ok":
            scraped.outcome, scraped.failure = beside.outcome, beside.failure
    return scraped


def _read_run(loaded: Loaded, path: Path) -> OldRun:
    sweep, variants = loaded.sweep, loaded.variants
    _refuse_several_runs(loaded, path)
    scraped = _scrape_run(loaded, path)
    variant = variant_named(variants, path, scraped.config)
    variant_settings = variants.settings(variant) if variants and variant else None
    settings = Settings(sweep, scraped.config, variant_settings)
    params = settings.params()
    differences = settings.differences(params)

    warnings = list(scraped.warnings)
    if not sweep.permits(params):
        warnings.append("it breaks a constraint, so it cannot win")
    elif not differences:
        for key, value in settings.unset_lengths(params).items():
            warnings.append(
                f"it ran with {key}={value}, which the sweep does not set; its trials may train for longer or shorter"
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
