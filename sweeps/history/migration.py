"""Bringing stored results in line with an edited sweep. What is replaced goes to `backups/` first."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.trial import TRIALS, TrialRecord
from sweeps.core.values import same_value
from sweeps.definition.sweep import Sweep
from sweeps.history.imported_params import ImportedParams
from sweeps.history.rescoring import Rescoring
from sweeps.store.changes import incomparable_changes, scores_differ, unsearched_values
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, STATUS, new_backup_folder
from sweeps.store.reader import CONTROLLER_GONE, StoredSweep
from sweeps.store.study import PROVISIONAL, SERIES
from sweeps.store.writer import Writer


def set_aside(folder: Path) -> Path:
    """Move the whole sweep to a backup, leaving the folder ready for a fresh start."""
    backup = new_backup_folder(folder)
    shutil.copy2(folder / DEFINITION, backup)
    # The journal goes last: while it is here, an interrupted move is taken up again.
    for name in (TRIALS, ARTIFACTS, "report.html", STATUS, JOURNAL):
        if (folder / name).exists():
            (folder / name).rename(backup / name)
    return backup


def back_up(folder: Path) -> Path:
    backup = new_backup_folder(folder)
    for name in (DEFINITION, JOURNAL):
        shutil.copy2(folder / name, backup)
    return backup


def migrate(stored: StoredSweep, writer: Writer, new: Sweep) -> Path:
    """Rewrite the journal for `new`, keeping every trial and its number. Returns the backup."""
    records = [_judged_again(_with_new_parameters(record, stored.sweep, new), new) for record in stored.records]
    attributes: dict[str, Any] = {SERIES: stored.series}
    rescoring = Rescoring(stored, new)
    if scores_differ(stored.sweep, new) or any(record.rivals for record in records):
        attributes[SERIES], records = rescoring.score(records)
    if incomparable_changes(stored.sweep, new):
        attributes[PROVISIONAL] = bool(attributes[SERIES])
        records = [_closed(record) for record in records]
    backup = back_up(stored.folder)
    rescoring.rewrite_metrics(backup)
    writer.rewrite(new, records, attributes)
    return backup


def _closed(record: TrialRecord) -> TrialRecord:
    """Neither a job nor a checkpoint from before an accepted change may go on after it."""
    if record.outcome == "paused":
        return replace(record, outcome="pruned")
    if record.outcome in (None, "interrupted") and not record.abandoned:
        return replace(record, outcome="interrupted", cause=record.cause or CONTROLLER_GONE, superseded=True, clock=0)
    return record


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
