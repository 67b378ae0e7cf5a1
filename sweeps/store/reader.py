"""A stored sweep, for reading. It never blocks or changes a running one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import optuna
from optuna.storages import JournalStorage

from sweeps.core.errors import SpecError
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.metrics import Observation, read_observations
from sweeps.store.encoding import to_record
from sweeps.store.folder import JOURNAL, find_sweep, list_sweeps, read_definition
from sweeps.store.journal import JournalReader, quiet_optuna
from sweeps.store.lock import is_locked

# Study attributes.
SERIES = "objective_series"
PROVISIONAL = "objective_series_is_provisional"  # it is from imported runs, or from before an edit
ENDING = "ending"

STUDY_ID = 0  # a journal's first study
DRIVER_GONE = "the driver went away"

# How the last invocation ended: with nothing left to do, with more to do, or because no trial can give a result.
Ending = Literal["finished", "stopped", "broken"]


@dataclass
class StoredSweep:
    folder: Path
    sweep: Sweep
    records: list[TrialRecord]
    series: str | None = None
    running: bool = False
    ending: Ending = "stopped"

    @property
    def name(self) -> str:
        return self.sweep.name

    @cached_property
    def _storage(self) -> JournalStorage:
        return JournalStorage(JournalReader(self.folder / JOURNAL))

    def still_runs(self, record: TrialRecord) -> bool:
        """Looks at the study as it is now."""
        if record.outcome is not None or not is_locked(self.folder):
            return False
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(STUDY_ID, record.number)
        return not self._storage.get_trial(trial_id).state.is_finished()

    @cached_property
    def study(self) -> optuna.Study:
        """A copy in memory, so that nothing done to it reaches the stored one."""
        source = self._storage
        copy = optuna.storages.InMemoryStorage()
        with quiet_optuna():
            copy.create_new_study(source.get_study_directions(STUDY_ID), self.name)
        for key, value in source.get_study_user_attrs(STUDY_ID).items():
            copy.set_study_user_attr(STUDY_ID, key, value)
        for trial in source.get_all_trials(STUDY_ID, deepcopy=False):
            copy.create_new_trial(STUDY_ID, trial)
        return optuna.load_study(study_name=self.name, storage=copy)

    def log_path(self, record: TrialRecord) -> Path:
        return self.folder / record.folder / OUTPUT_FILE

    def observations(self, record: TrialRecord) -> Iterator[Observation]:
        path = self.folder / record.folder / METRICS_FILE
        return read_observations(path) if record.folder and path.is_file() else iter(())


def open_sweep(name: str | Path, results: Path = Path("results")) -> StoredSweep:
    folder = find_sweep(name, results)
    sweep = read_definition(folder)
    running = is_locked(folder)
    stored = read_study(folder, sweep, JournalStorage(JournalReader(folder / JOURNAL)))
    stored.running = running
    if not running:
        for record in stored.records:
            if record.outcome is None:
                record.outcome, record.cause = "interrupted", DRIVER_GONE
    return stored


def open_all(results: Path, on_error: Callable[[str], None]) -> Iterator[StoredSweep]:
    """One sweep that cannot be read does not hide the others."""
    for folder in list_sweeps(results):
        try:
            yield open_sweep(folder.absolute())
        except SpecError as error:
            on_error(str(error))


def read_study(folder: Path, sweep: Sweep, storage: JournalStorage) -> StoredSweep:
    if not storage.get_all_studies():
        return StoredSweep(folder, sweep, [])
    attributes = storage.get_study_user_attrs(STUDY_ID)
    records = [to_record(trial) for trial in storage.get_all_trials(STUDY_ID, deepcopy=False)]
    return StoredSweep(folder, sweep, records, attributes.get(SERIES), ending=attributes.get(ENDING, "stopped"))
