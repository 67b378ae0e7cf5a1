"""A stored sweep, for the one process that writes it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.study import StudyDirection

from sweeps.core.events import Point
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.trial import TrialRecord, trial_folder
from sweeps.definition.sweep import Sweep
from sweeps.store import encoding
from sweeps.store.distributions import StudySpace
from sweeps.store.folder import ARTIFACTS, JOURNAL
from sweeps.store.journal import JournalWriter, quiet_optuna
from sweeps.store.reader import ENDING, PROVISIONAL, SERIES, STUDY_ID, Ending, StoredSweep, read_study

# A killed driver loses nothing; a power cut loses at most this much.
SYNC_SECONDS = 1.0


class Writer:
    def __init__(self, folder: Path, sweep: Sweep) -> None:
        self.folder = folder
        self.sweep = sweep
        self.notes: list[str] = []  # what opening did to the stored results
        self.journal = JournalWriter(folder / JOURNAL)
        self.storage = JournalStorage(self.journal)
        self.journal.cut_torn_line()
        stored = read_study(folder, sweep, self.storage)
        self.records, self.series, self.ending = stored.records, stored.series, stored.ending
        self.series_is_provisional = bool(self.series and self.storage.get_study_user_attrs(STUDY_ID).get(PROVISIONAL))
        self._space = StudySpace(sweep.space, (record.params for record in self.records))
        self._written: dict[int, dict[str, Any]] = {}  # each running trial's user attributes
        self._synced_at = time.monotonic()

    def stored(self) -> StoredSweep:
        return StoredSweep(self.folder, self.sweep, self.records, self.series, ending=self.ending)

    @property
    def next_number(self) -> int:
        with suppress(KeyError):
            while True:  # trials that another program added
                self.records.append(encoding.to_record(self.storage.get_trial(self._id(len(self.records)))))
        return len(self.records)

    def trial_folder(self, number: int) -> Path:
        return self.folder / trial_folder(number)

    def pin_series(self, series: str, provisional: bool = False) -> None:
        with self.journal.batch():
            if provisional != self.series_is_provisional:
                self.storage.set_study_user_attr(STUDY_ID, PROVISIONAL, provisional)
            self.storage.set_study_user_attr(STUDY_ID, SERIES, series)
        self.series, self.series_is_provisional = series, provisional

    def set_ending(self, ending: Ending) -> None:
        if ending != self.ending:
            self.storage.set_study_user_attr(STUDY_ID, ENDING, ending)
            self.ending = ending

    def begin(self, record: TrialRecord) -> None:
        record.folder = record.folder or trial_folder(record.number)
        artifact, attribute = encoding.log_artifact()
        # Finishing adds the rest, so that a trial is either whole in the study or still running.
        running = replace(record, outcome=None, value=None, curve=[])
        trial = encoding.to_trial(running, self._space, attribute)
        self.storage.create_new_trial(STUDY_ID, trial)
        self.records.append(record)
        self._written[record.number] = trial.user_attrs
        with suppress(OSError):  # without links, only the dashboard's view of the log is missing
            (self.folder / ARTIFACTS / artifact).symlink_to(Path("..", record.folder, OUTPUT_FILE))

    def describe(self, record: TrialRecord) -> None:
        """Store what has become known of a running trial."""
        with self._updating(record) as trial_id:
            self._write_attributes(trial_id, record)

    def extend_curve(self, record: TrialRecord, points: Sequence[Point]) -> None:
        with self._updating(record) as trial_id:
            for point in points:
                self.storage.set_trial_intermediate_value(trial_id, point.position, point.value)

    def finish(self, record: TrialRecord) -> None:
        values = [record.value] if record.outcome == "complete" and record.value is not None else None
        with self._updating(record) as trial_id:
            self._write_attributes(trial_id, record)
            self.storage.set_trial_state_values(trial_id, encoding.state_of(record), values)
        self._written.pop(record.number, None)

    def sync(self) -> None:
        if time.monotonic() - self._synced_at >= SYNC_SECONDS:
            self.journal.sync()
            self._synced_at = time.monotonic()

    def _id(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(STUDY_ID, number)

    @contextmanager
    def _updating(self, record: TrialRecord) -> Iterator[int]:
        trial_id = self._id(record.number)
        # A stock dashboard can end a running trial, which then takes no more entries.
        with self.journal.batch(discard=self.storage.get_trial(trial_id).state.is_finished()):
            yield trial_id

    def _write_attributes(self, trial_id: int, record: TrialRecord) -> None:
        attributes, written = encoding.user_attributes(record), self._written.get(record.number, {})
        for name, value in attributes.items():
            if written.get(name) != value:
                self.storage.set_trial_user_attr(trial_id, name, value)
        self.storage.set_trial_system_attr(trial_id, encoding.RECORD, encoding.record_attribute(record))
        self._written[record.number] = attributes


def create_study(storage: JournalStorage, sweep: Sweep) -> None:
    with quiet_optuna():
        storage.create_new_study([StudyDirection[sweep.objective.goal.upper()]], sweep.name)
