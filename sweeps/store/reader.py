"""A stored sweep, for reading. It never blocks or changes a running one."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.metrics import Observation, read_observations
from sweeps.store.folder import DEFINITION, JOURNAL, find_sweep, read_definition
from sweeps.store.journal import STUDY_ID, JournalReader
from sweeps.store.lock import is_locked
from sweeps.store.study import ENDING, SERIES, Study

if TYPE_CHECKING:
    import optuna

_log = logging.getLogger(__name__)

CONTROLLER_GONE = "`sweep run` went away"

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
    damage: str = ""  # what to tell the user of a journal that could be read only in part

    @property
    def name(self) -> str:
        return self.sweep.name

    @cached_property
    def study(self) -> "optuna.Study":
        """A copy in memory, so that nothing done to it reaches the stored one."""
        import optuna

        source = optuna.storages.JournalStorage(JournalReader(self.folder / JOURNAL))  # type: ignore[arg-type]
        copy = optuna.storages.InMemoryStorage()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study that it creates
        copy.create_new_study(source.get_study_directions(STUDY_ID), self.name)
        optuna.logging.set_verbosity(verbosity)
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


class SweepFollower:
    """Reads a sweep again and again, at the cost of what is new. It follows edits and fresh starts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.version = 0  # grows with each change
        self._study: Study | None = None
        self._last: StoredSweep | None = None
        self._defined_at = 0

    def read(self) -> StoredSweep:
        """The very same object for as long as nothing has changed."""
        running, last = is_locked(self.folder), self._last
        defined_at = (self.folder / DEFINITION).stat().st_mtime_ns
        sweep = last.sweep if last and defined_at == self._defined_at else read_definition(self.folder)
        if self._study is None or self._study.journal.was_replaced():
            self._study = Study(JournalReader(self.folder / JOURNAL))
        elif not self._study.catch_up() and last and last.sweep is sweep and last.running == running:
            return last
        self._last = stored = stored_sweep(self.folder, sweep, self._study)
        stored.running = running
        cause = CONTROLLER_GONE + ("" if sweep.slurm is None else "; run it again to pick up this Slurm job")
        stored.records = [
            record if running or record.outcome else replace(record, outcome="interrupted", cause=cause)
            for record in stored.records
        ]
        self._defined_at, self.version = defined_at, self.version + 1
        return stored


def open_sweep(name: str | Path, results: Path = Path("results")) -> StoredSweep:
    stored = SweepFollower(find_sweep(name, results)).read()
    if stored.damage:
        _log.warning("warning: %s `sweep run` repairs it, and keeps a backup.", stored.damage)
    return stored


def stored_sweep(folder: Path, sweep: Sweep, study: Study) -> StoredSweep:
    attributes, damage = study.user_attributes, ""
    if lines := study.journal.damaged:
        more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
        damage = f"{study.journal.path} is damaged at line {lines[0]}{more}. The rest was read."
    return StoredSweep(
        folder, sweep, study.records, attributes.get(SERIES), False, attributes.get(ENDING, "stopped"), damage
    )
