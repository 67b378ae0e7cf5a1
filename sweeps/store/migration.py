"""Bringing stored results in line with an edited sweep. What is replaced goes to `backups/` first."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.study import StudyDirection

from sweeps.errors import SpecError
from sweeps.events import thinned
from sweeps.records import TRIALS, TrialRecord
from sweeps.scraping import aggregate, scrape
from sweeps.spec.space import Fixed
from sweeps.spec.sweep import Sweep
from sweeps.store.changes import scores_differ
from sweeps.store.distributions import StudySpace
from sweeps.store.encoding import system_attributes_of, to_trial
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, new_backup_folder
from sweeps.store.journal import JournalWriter, quiet_optuna
from sweeps.store.reader import SERIES, STUDY_ID, StoredSweep


def create_study(storage: JournalStorage, sweep: Sweep) -> None:
    with quiet_optuna():
        storage.create_new_study([StudyDirection[sweep.objective.goal.upper()]], sweep.name)


def set_aside(folder: Path) -> Path:
    """Move the whole sweep to a backup, leaving the folder ready for a fresh start."""
    backup = new_backup_folder(folder)
    shutil.copy2(folder / DEFINITION, backup)
    # The journal goes last: while it is here, an interrupted move is taken up again.
    for name in (TRIALS, ARTIFACTS, "report.html", JOURNAL):
        if (folder / name).exists():
            (folder / name).rename(backup / name)
    return backup


def migrate(stored: StoredSweep, storage: JournalStorage, new: Sweep) -> Path:
    """Rewrite the journal for `new`, keeping every trial and its number. Returns the backup."""
    records = [_with_new_parameters(record, stored.sweep, new) for record in stored.records]
    attributes = dict(storage.get_study_user_attrs(STUDY_ID))
    if scores_differ(stored.sweep, new):
        attributes[SERIES] = series = _resolve_series(stored, new)
        records = [_rescored(record, stored, new, series) for record in records]

    backup = new_backup_folder(stored.folder)
    for name in (DEFINITION, JOURNAL):
        shutil.copy2(stored.folder / name, backup)
    draft = stored.folder / f"{JOURNAL}.new"
    draft.unlink(missing_ok=True)
    journal = JournalWriter(draft)
    try:
        _copy_study(storage, JournalStorage(journal), new, records, attributes)
    finally:
        journal.close()
    draft.replace(stored.folder / JOURNAL)
    return backup


def _copy_study(
    source: JournalStorage, target: JournalStorage, sweep: Sweep, records: list[TrialRecord], attributes: dict[str, Any]
) -> None:
    create_study(target, sweep)
    for key, value in attributes.items():
        target.set_study_user_attr(STUDY_ID, key, value)
    for key, value in source.get_study_system_attrs(STUDY_ID).items():  # a dashboard's notes
        target.set_study_system_attr(STUDY_ID, key, value)
    space = StudySpace(sweep.space, (record.params for record in records))
    for record, trial in zip(records, source.get_all_trials(STUDY_ID, deepcopy=False), strict=False):
        target.create_new_trial(STUDY_ID, to_trial(record, space, system_attributes_of(trial)))


def _with_new_parameters(record: TrialRecord, old: Sweep, new: Sweep) -> TrialRecord:
    """A key that is searched from now on had the value that was fixed, or the base config's."""
    fixed = {key: parameter.value for key, parameter in old.space.parameters.items() if isinstance(parameter, Fixed)}
    unsearched = {key: value for key, value in old.base_settings.items() if key not in old.space.parameters} | fixed
    return replace(
        record, params={key: unsearched[key] for key in new.space.searched if key in unsearched} | record.params
    )


def _resolve_series(stored: StoredSweep, new: Sweep) -> str | None:
    metric = new.objective.metric
    if metric == stored.sweep.objective.metric:
        return stored.series
    for record in stored.records:
        if record.outcome != "complete":
            continue
        if metric in record.metrics:
            return metric
        log = stored.log_path(record)
        matches = scrape(log, new.patterns).match(metric) if log.is_file() else []
        if len(matches) > 1:
            raise SpecError(f"The metric {metric!r} matches several series: {', '.join(matches)}. Name one of them.")
        if matches:
            return matches[0]
    seen = {series: None for record in stored.records for series in record.metrics}
    raise SpecError(
        f"No stored trial has the metric {metric!r}, so none could be scored again. They have: {', '.join(seen)}. "
        "Name one of those, or start another sweep with --name."
    )


def _rescored(record: TrialRecord, stored: StoredSweep, new: Sweep, series: str | None) -> TrialRecord:
    """Scores of two objectives must never meet in one study, so each trial is scored again from its metrics."""
    found = [observation for observation in stored.observations(record) if observation.series == series]
    curve = thinned(found)
    if record.outcome not in ("complete", "no_metric"):
        return replace(record, curve=curve)
    value = (
        aggregate([seen.value for seen in found], new.objective.aggregate, new.objective.maximize) if found else None
    )
    if value is None:
        return replace(record, curve=curve, value=None, outcome="no_metric", cause=f"it has no finite {series}")
    return replace(record, curve=curve, value=value, outcome="complete", cause="", tail="")
