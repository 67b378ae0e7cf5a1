"""Whether a folder is one old run or several, and what its files say together."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sweeps.configs import load_variants
from sweeps.core.errors import SpecError
from sweeps.core.values import identity
from sweeps.history.imported_params import ImportedParams
from sweeps.history.importing.naming import variant_named
from sweeps.jobs.loaded import LoadedSweep
from sweeps.metrics import Scrape, scrape
from sweeps.metrics.sources.formats import metric_files_in
from sweeps.metrics.vocabulary import PHASES

_SAVED_SETTINGS = ("hparams.yaml", "args.yaml", "args.json", ".hydra/config.yaml", "config.yaml", "config.json")
_OF_ONE_PROCESS = re.compile(r"(rank|worker|node|gpu)[-_]?\d+$", re.IGNORECASE)


def runs_in(loaded: LoadedSweep, path: Path, read: Callable[[Path], Scrape]) -> Iterator[Path]:
    """A folder of runs stands for those runs: read as one, their series would merge."""
    if not path.is_dir():
        yield path
        return
    own = variant_named(loaded.variants, path, {})
    named = [] if own else [child for child in path.iterdir() if variant_named(loaded.variants, child, {})]
    folders = [child for child in path.iterdir() if child.is_dir() and metric_files_in(child)]
    parts = sorted({*named, *folders, *([] if own else logs_in(path))})
    if len(parts) == 1 and not named:
        inner = list(runs_in(loaded, parts[0], read))
        yield from inner if len(inner) > 1 else [path]
        return
    scraped = {part: read(part) for part in parts}
    if not (named or _are_several_runs(loaded, path, scraped)):
        yield path
        return
    for part, found in scraped.items():
        if part in named or found.series or ImportedParams(loaded.sweep, found.config, None).stated():
            yield from runs_in(loaded, part, read)


def _are_several_runs(loaded: LoadedSweep, path: Path, parts: dict[Path, Scrape]) -> bool:
    """They echo other parameters, or two of one kind hold other scores. One run has a file of each kind."""
    if _varying_key(loaded, list(parts.values())):
        return True
    if any(path.glob("*tfevents*")):  # TensorBoard keeps one run's tags in folders too
        return False
    scores: dict[tuple[str, str], str] = {}
    for part, found in parts.items():
        if part.name.lower() in PHASES or _OF_ONE_PROCESS.search(part.stem):
            continue
        file = metric_files_in(part)[0] if part.is_dir() else part
        kind, matches = "events" if "tfevents" in file.name else file.suffix, found.match(loaded.sweep.objective.metric)
        for series in (one for one in found.series if one.name in matches):
            if scores.setdefault((kind, series.name), repr(series.values)) != repr(series.values):
                return True
    return False


def _varying_key(loaded: LoadedSweep, scraped: list[Scrape]) -> str | None:
    stated = [ImportedParams(loaded.sweep, one.config, None).stated() for one in scraped]
    keys = loaded.sweep.space.searched
    return next((key for key in keys if len({identity(own[key]) for own in stated if key in own}) > 1), None)


def refuse_several_runs(loaded: LoadedSweep, path: Path) -> None:
    """One run's parameters must never go with another's score."""
    files = metric_files_in(path, every_kind=True) if path.is_dir() else []
    if len(files) > 1 and (key := _varying_key(loaded, list(map(scrape, files)))):
        raise SpecError(f"its files echo different values of {key}, so it holds several runs: name each one")


def logs_in(folder: Path) -> list[Path]:
    return [file for pattern in ("*.log", "*.out") for file in folder.glob(pattern) if file.is_file()]


def scrape_run(loaded: LoadedSweep, path: Path) -> Scrape:
    """Event files hold neither settings nor a traceback, but the files beside them may."""
    sweep = loaded.sweep
    wanted = [one.metric for one in (sweep.objective, *sweep.other_metrics)]
    scraped = scrape(path, sweep.patterns, sweep.encoding, wanted)
    if not path.is_dir():
        return scraped
    for file in filter(Path.is_file, (path / name for name in _SAVED_SETTINGS)):
        with suppress(SpecError):
            saved = load_variants([str(file.absolute())], path)
            if len(saved.names) == 1:  # not a copy of a whole file of variants
                scraped.config = saved.settings(saved.names[0]) | scraped.config
    for log in sorted(set(logs_in(path)) - set(metric_files_in(path))):
        beside = scrape(log, encoding=sweep.encoding)
        scraped.config |= beside.config
        if scraped.outcome == "ok":
            scraped.outcome, scraped.failure = beside.outcome, beside.failure
    return scraped
