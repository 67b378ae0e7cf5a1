"""Adding old runs to a study."""

import json
import shutil
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, cast

from sweeps.core.errors import SpecError
from sweeps.core.events import Outcome
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.core.values import identity
from sweeps.history.importing.runs import OldRun
from sweeps.jobs.build import locally, make_job
from sweeps.jobs.loaded import LoadedSweep
from sweeps.metrics import append_observations
from sweeps.metrics.naming import contenders, counterpart
from sweeps.metrics.read_file import observations_of
from sweeps.metrics.scoring import score_trial
from sweeps.store import Writer


def add_runs(loaded: LoadedSweep, writer: Writer, runs: Sequence[OldRun]) -> list[tuple[TrialRecord, bool]]:
    """Each run's trial, and whether it is new."""
    series = writer.series or _objective_series(loaded, runs)
    for run in runs:
        _refuse_ambiguity(loaded.sweep.objective.metric, run, series)
    if series and not writer.series:
        writer.pin_series(series, provisional=True)
    known = {_identity(one.fingerprint, one.params): one for one in writer.records if one.outcome != "interrupted"}
    trials = []
    for run in runs:
        if is_new := (identity := _identity(run.fingerprint, run.params)) not in known:
            record = known[identity] = _to_record(loaded, writer.next_number, run, series)
            _write_files(loaded, writer, run, record)
            writer.begin(record)
            writer.finish(record)
        trials.append((known[identity], is_new))
    return trials


def _identity(fingerprint: str, params: dict[str, Any]) -> Hashable:
    return fingerprint, identity(params)


def _objective_series(loaded: LoadedSweep, runs: Sequence[OldRun]) -> str | None:
    """The one series that the objective means. Runs that failed may not have got as far as printing it."""
    metric = loaded.sweep.objective.metric
    whole = [run for run in runs if run.scraped.outcome == "ok"]
    names = Counter(name for run in whole for name in run.scraped.match(metric))
    if metric in names:
        return metric
    if len(names) > 1:
        raise SpecError(f"the objective {metric!r} matches several series: {', '.join(names)}. Name one of them.")
    if whole and not names:
        found = ", ".join(dict.fromkeys(one.name for run in whole for one in run.scraped.series)) or "none"
        raise SpecError(f"no run has the objective {metric!r}. Their series are: {found}.")
    return next(iter(names), None)


def _refuse_ambiguity(metric: str, run: OldRun, series: str | None) -> None:
    own = series and counterpart(series, [one.name for one in run.scraped.series])
    if own and run.scraped.outcome == "ok" and len(several := contenders(own, run.scraped.match(metric))) > 1:
        raise SpecError(
            f"the objective {metric!r} matches several series in {run.path}: {', '.join(several)}. Name one of them."
        )


def _to_record(loaded: LoadedSweep, number: int, run: OldRun, series: str | None) -> TrialRecord:
    scraped, sweep = run.scraped, loaded.sweep
    record = TrialRecord.proposed(loaded.sweep.name, number, Proposal(run.params, "imported", baseline=run.baseline))
    record.source, record.fingerprint, record.mismatch = str(run.path.resolve()), run.fingerprint, run.mismatch
    record.echoed, record.variant_settings = json.loads(json.dumps([scraped.config, run.variant_settings], default=str))
    record.metrics = {one.name: one.values[-1] for one in scraped.series}
    record.seconds = max((seconds or 0 for one in scraped.series for seconds in one.seconds or ()), default=0)
    if trial := run.trial:
        record.seed, record.seconds, record.usage, record.evidence = (
            trial.seed,
            trial.seconds,
            trial.usage,
            trial.evidence,
        )
    record.outcome = cast(Outcome, "complete" if scraped.outcome == "ok" else scraped.outcome)
    record.cause = scraped.failure or ("the loss is not finite" if scraped.outcome == "diverged" else "")
    observations = (seen for one in scraped.series for seen in observations_of(one))
    score_trial(record, observations, (sweep.objective, *sweep.other_metrics), series, scraped.match)
    return record


def _write_files(loaded: LoadedSweep, writer: Writer, run: OldRun, record: TrialRecord) -> None:
    """The log, every metric, and the config and command that would run these settings again."""
    folder = writer.trial_folder(record.number)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / METRICS_FILE).open("w", encoding="utf-8") as metrics:
        append_observations(metrics, (seen for one in run.scraped.series for seen in observations_of(one)))
    if run.log:
        shutil.copyfile(run.log, folder / OUTPUT_FILE)
    else:
        (folder / OUTPUT_FILE).write_text(f"imported from {record.source}\n", encoding="utf-8", errors="replace")
    if not record.mismatch and loaded.sweep.space.allows(record.params):
        job = make_job(loaded, record.number, record.params, record.seed, folder, record.variant, has_gpus=False)
        record.command, record.ran_in = list(map(locally, job.command)), str(folder)
        for name, text in job.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(locally(text), encoding="utf-8")
