"""A stored sweep, for the one process that writes it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage

from sweeps.errors import SpecError
from sweeps.events import OUTPUT_FILE, Point
from sweeps.records import TRIALS, TrialRecord, trial_folder
from sweeps.spec.sweep import Sweep
from sweeps.store import encoding
from sweeps.store.continuing import reconcile
from sweeps.store.distributions import StudySpace
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, read_definition, write_definition
from sweeps.store.journal import JournalWriter
from sweeps.store.lock import hold_lock
from sweeps.store.migration import create_study
from sweeps.store.reader import DRIVER_GONE, ENDING, PROVISIONAL, SERIES, STUDY_ID, Ending, StoredSweep, read_study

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


@contextmanager
def open_writer(folder: Path, sweep: Sweep, accept_changes: bool = False) -> Iterator[Writer]:
    """Start the sweep's folder or take it up again, ending what a dead driver left running."""
    folder = folder.absolute()
    with ExitStack() as stack:
        try:
            _claim(folder)
            stack.enter_context(hold_lock(folder))
            writer = _take_up(folder, sweep, accept_changes)
            stack.callback(writer.journal.close)
            write_definition(folder, sweep)
            (folder / ARTIFACTS).mkdir(exist_ok=True)
            if not writer.storage.get_all_studies():
                create_study(writer.storage, sweep)
            _end_abandoned_trials(writer)
        except OSError as error:
            raise SpecError(f"The results cannot be written to {folder}: {error.strerror or error}.") from None
        writer.journal.reserve_space()
        yield writer


def _claim(folder: Path) -> None:
    if (folder / DEFINITION).exists():
        read_definition(folder)  # refuses a newer format, or the user's own file, before anything is written
    elif (folder / TRIALS).exists() or ((folder / JOURNAL).exists() and (folder / JOURNAL).stat().st_size):
        raise SpecError(f"{folder} holds results but no {DEFINITION}. Choose another --name or --results.")
    elif foreign := [name for name in (ARTIFACTS, "report.html") if (folder / name).exists()]:
        raise SpecError(f"{folder / foreign[0]} is not a sweep's. Choose another --name or --results.")
    folder.mkdir(parents=True, exist_ok=True)


def _take_up(folder: Path, sweep: Sweep, accept_changes: bool) -> Writer:
    if not (folder / DEFINITION).exists():
        return Writer(folder, sweep)
    old = read_definition(folder)
    writer = Writer(folder, sweep)
    try:
        note = reconcile(replace(writer.stored(), sweep=old), writer.storage, sweep, accept_changes)
    except BaseException:
        writer.journal.close()
        raise
    if note is not None:
        writer.journal.close()
        writer = Writer(folder, sweep)
        writer.notes += [note] if note else []
    if writer.records and old.workdir != sweep.workdir:  # a project that was moved must be able to go on
        writer.notes.append(
            f"The earlier trials ran in {old.workdir}, and new ones run in {sweep.workdir}. "
            "If that is other code, start another sweep with --name."
        )
    return writer


def _end_abandoned_trials(writer: Writer) -> None:
    for record in writer.records:
        if record.outcome is None:
            record.outcome, record.cause = "interrupted", DRIVER_GONE
            with suppress(OSError):
                last_output = (writer.folder / record.folder / OUTPUT_FILE).stat().st_mtime
                record.seconds = max(0.0, last_output - (record.started_at or last_output))
            writer.finish(record)
