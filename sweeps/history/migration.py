"""Bringing stored results in line with an edited sweep. What is replaced goes to `backups/` first."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage

from sweeps.core.errors import SpecError
from sweeps.core.trial import TRIALS, TrialRecord
from sweeps.core.values import same_value
from sweeps.definition.sweep import Sweep
from sweeps.history.imported_params import ImportedParams
from sweeps.history.rescoring import Rescoring
from sweeps.store.changes import incomparable_changes, scores_differ, unsearched_values
from sweeps.store.distributions import StudySpace
from sweeps.store.encoding import system_attributes_of, to_trial
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, new_backup_folder
from sweeps.store.journal import JournalWriter
from sweeps.store.reader import PROVISIONAL, SERIES, STUDY_ID, StoredSweep
from sweeps.store.writer import create_study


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
    records = [_judged_again(_with_new_parameters(record, stored.sweep, new), new) for record in stored.records]
    attributes = dict(storage.get_study_user_attrs(STUDY_ID))
    rescoring = Rescoring(stored, new)
    if scores_differ(stored.sweep, new) or any(record.rivals for record in records):
        attributes[SERIES], records = rescoring.score(records)
    if incomparable_changes(stored.sweep, new):
        attributes[PROVISIONAL] = bool(attributes.get(SERIES))

    backup = new_backup_folder(stored.folder)
    for name in (DEFINITION, JOURNAL):
        shutil.copy2(stored.folder / name, backup)
    rescoring.rewrite_metrics(backup)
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
    """A trial remembers the fixed values that are edited. A key that is searched from now on had such a value."""
    had, now = unsearched_values(old) | record.earlier_values, unsearched_values(new)
    params = {key: had[key] for key in new.space.searched if key in had and key not in old.space.searched}
    params |= record.params
    edited = {key: value for key, value in had.items() if key in now and not same_value(value, now[key])}
    return replace(record, params=params, earlier_values={k: v for k, v in edited.items() if k not in params})


def _judged_again(record: TrialRecord, new: Sweep) -> TrialRecord:
    """Whether an imported run's settings match depends on the sweep."""
    if not record.source:
        return record
    settings = ImportedParams(new, record.echoed, record.variant_settings)
    try:
        params = settings.params()
    except SpecError as error:
        return replace(record, mismatch=str(error))
    return replace(record, params=params, mismatch="; ".join(settings.differences(params)))
