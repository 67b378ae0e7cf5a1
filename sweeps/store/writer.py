"""A stored sweep, for the one process that writes it."""

import json
import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.core.events import Point
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.trial import TrialRecord, trial_folder
from sweeps.definition.ranking import metrics_of
from sweeps.definition.sweep import Sweep
from sweeps.store.encoding import RECORD, State, encode, state_of, user_attributes
from sweeps.store.folder import ARTIFACTS, JOURNAL
from sweeps.store.journal import STUDY_ID, JournalEntry, JournalReader, JournalWriter, Op, entry, new_study
from sweeps.store.reader import Ending, StoredSweep, stored_sweep
from sweeps.store.study import ENDING, EXCUSED, PROVISIONAL, REQUEST, SERIES, Study

if TYPE_CHECKING:
    from sweeps.store.distributions import StudySpace

# A killed controller loses nothing; a power cut loses at most this much.
SYNC_SECONDS = 1.0
METRIC_NAMES = "study:metric_names"  # Optuna's own attribute, which labels the dashboard's axes


class Writer:
    def __init__(self, folder: Path, sweep: Sweep, check_lock: Callable[[], None] = lambda: None) -> None:
        self.folder = folder
        self.notes: list[str] = []  # what opening did to the stored results
        self.earlier_requests: list[str] = []  # those that were there before the lock was taken
        self._check_lock = check_lock
        self._written: dict[int, dict[str, Any]] = {}  # each running trial's user attributes
        self._synced_at = time.monotonic()
        self._open(sweep)

    def _open(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.journal = JournalWriter(self.folder / JOURNAL)
        self._study = Study(self.journal)
        self._study.disown()
        self.journal.cut_torn_line()
        self.records = self._study.records
        self._space = _study_space(sweep, self.records)

    def reopen(self, sweep: Sweep) -> None:
        """After the journal was replaced or taken away."""
        self.journal.close()
        self._open(sweep)

    def start_study(self) -> None:
        if not self._study.exists:
            self._append(new_study(self.sweep))
            self._study.exists = True
        names = [objective.metric for objective in self.sweep.objectives]
        if self._study.system_attributes.get(METRIC_NAMES) != names:
            self._note(METRIC_NAMES, names)
        self.journal.reserve_space()

    def stored(self) -> StoredSweep:
        return stored_sweep(self.folder, self.sweep, self._study)

    @property
    def series(self) -> str | None:
        return self._study.user_attributes.get(SERIES)

    @property
    def series_is_provisional(self) -> bool:
        return bool(self.series and self._study.user_attributes.get(PROVISIONAL))

    @property
    def next_number(self) -> int:
        self._study.catch_up()  # trials that another program added
        return len(self.records)

    def trial_folder(self, number: int) -> Path:
        return self.folder / trial_folder(number)

    def pin_series(self, series: str, provisional: bool = False) -> None:
        self._set({PROVISIONAL: provisional} if provisional != self.series_is_provisional else {}, {SERIES: series})

    def set_ending(self, ending: Ending) -> None:
        if ending != self._study.user_attributes.get(ENDING, "stopped"):
            self._set({ENDING: ending})

    def excuse(self, record: TrialRecord, cause: str) -> None:
        """Optuna cannot change a trial that has ended, so the study holds this."""
        self._note(f"{EXCUSED}{record.number}", cause)
        record.excuse(cause)

    def note_request(self, name: str, what: Mapping[str, Any]) -> None:
        self._note(REQUEST + name, dict(what))

    def begin(self, record: TrialRecord) -> None:
        record.folder = record.folder or trial_folder(record.number)
        artifact = str(uuid.uuid4())
        meta = {"artifact_id": artifact, "filename": OUTPUT_FILE, "mimetype": "text/plain", "encoding": None}
        # Finishing adds the rest, so that a trial is either whole in the study or still running.
        running = replace(record, outcome=None, value=None, curve=[])
        created = self._new_trial(running, {f"artifacts:{artifact}": json.dumps(meta)})
        self._append(created)
        self._study.add(record)
        self._written[record.number] = created["user_attrs"]
        with suppress(OSError):  # without links, only the dashboard's view of the log is missing
            (self.folder / ARTIFACTS / artifact).symlink_to(Path("..", record.folder, OUTPUT_FILE))

    def describe(self, record: TrialRecord) -> None:
        """Store what has become known of a running trial."""
        self._append(*self._attributes(record))

    def resume(self, record: TrialRecord) -> None:
        self._append(*self._attributes(record), self._state(record, datetime_start=_moment(None)))

    def extend_curve(self, record: TrialRecord, points: Sequence[Point], stale: Sequence[Point] = ()) -> None:
        """A journal cannot forget a point, so `stale` ones become NaN."""
        trial_id = self._study.id_of(record.number)
        values: list[tuple[int, float, Any]] = [(point.position, math.nan, None) for point in stale]
        values += [(point.position, point.value, point[2:]) for point in points]
        self._append(
            *(
                entry(Op.TRIAL_POINT, trial_id=trial_id, step=at, intermediate_value=value, at=counters)
                for at, value, counters in values
            )
        )

    def finish(self, record: TrialRecord) -> None:
        """Store how a trial ended, or that it paused."""
        self._append(*self._attributes(record), self._state(record, datetime_complete=_moment(None)))
        del self._written[record.number]

    def sync(self) -> None:
        if time.monotonic() - self._synced_at >= SYNC_SECONDS:
            self.journal.sync()
            self._synced_at = time.monotonic()

    def rewrite(self, sweep: Sweep, records: Sequence[TrialRecord], attributes: Mapping[str, Any]) -> None:
        """Replace the journal by one that holds these records, and open that."""
        old, path = Study(JournalReader(self.folder / JOURNAL)), self.folder / f"{JOURNAL}.new"
        before = self.sweep, self._space
        self.sweep, self._space = sweep, _study_space(sweep, records)
        head = [new_study(sweep), *(_user_attribute(*item) for item in {**old.user_attributes, **attributes}.items())]
        head += [_system_attribute(*item) for item in old.system_attributes.items() if not item[0].startswith(EXCUSED)]
        path.unlink(missing_ok=True)
        draft = JournalWriter(path)
        try:
            draft.append_logs(head)
            for record in records:
                draft.append_logs([self._new_trial(record, old.attachments.get(record.number, {}))])
        except OSError:
            path.unlink()
            self.sweep, self._space = before
            raise
        finally:
            draft.close()
        path.replace(self.folder / JOURNAL)
        self.reopen(sweep)

    def _append(self, *entries: JournalEntry) -> None:
        self._check_lock()
        self._study.catch_up()
        self.journal.append_logs(entries)

    def _set(self, *attributes: dict[str, Any]) -> None:
        changed = {key: value for some in attributes for key, value in some.items()}
        self._append(*(_user_attribute(*item) for item in changed.items()))
        self._study.user_attributes |= changed

    def _note(self, key: str, value: Any) -> None:
        self._append(_system_attribute(key, value))
        self._study.system_attributes[key] = value

    def _attributes(self, record: TrialRecord) -> list[JournalEntry]:
        trial_id, written = self._study.id_of(record.number), self._written.get(record.number, {})
        self._written[record.number] = attributes = user_attributes(record)
        changed = [{name: value} for name, value in attributes.items() if written.get(name) != value]
        return [
            *(entry(Op.TRIAL_USER_ATTR, trial_id=trial_id, user_attr=one) for one in changed),
            entry(Op.TRIAL_SYSTEM_ATTR, trial_id=trial_id, system_attr={RECORD: encode(record)}),
        ]

    def _state(self, record: TrialRecord, **moment: str) -> JournalEntry:
        trial_id = self._study.id_of(record.number)
        return entry(Op.TRIAL_STATE, trial_id=trial_id, state=state_of(record), values=self._values(record), **moment)

    def _values(self, record: TrialRecord) -> list[float] | None:
        if state_of(record) != State.COMPLETE or record.value is None:
            return None
        known = metrics_of(self.sweep, record)
        # Optuna needs a number for each objective, so one that the trial lacks is as bad as can be.
        return [record.value, *(known.get(one.metric, one.loss(math.inf)) for one in self.sweep.other_objectives)]

    def _new_trial(self, record: TrialRecord, attachments: Mapping[str, Any]) -> JournalEntry:
        started = time.time() if record.started_at is None else record.started_at
        ended = {"datetime_complete": _moment(started + record.seconds)} if state_of(record).is_final else {}
        return entry(
            Op.CREATE_TRIAL,
            study_id=STUDY_ID,
            number=record.number,
            state=state_of(record),
            values=self._values(record),
            datetime_start=_moment(started),
            **ended,
            **self._space.encode(record.params),
            user_attrs=user_attributes(record),
            system_attrs={**attachments, RECORD: encode(record)},
            intermediate_values={point.position: point.value for point in record.curve},
        )


def _study_space(sweep: Sweep, records: Sequence[TrialRecord]) -> "StudySpace":
    from sweeps.store.distributions import StudySpace  # imports Optuna, which readers do without

    return StudySpace(sweep.space, (record.params for record in records))


def _user_attribute(key: str, value: Any) -> JournalEntry:
    return entry(Op.STUDY_USER_ATTR, study_id=STUDY_ID, user_attr={key: value})


def _system_attribute(key: str, value: Any) -> JournalEntry:
    return entry(Op.STUDY_SYSTEM_ATTR, study_id=STUDY_ID, system_attr={key: value})


def _moment(seconds: float | None) -> str:
    """In local time, which every supported Optuna reads."""
    return datetime.fromtimestamp(time.time() if seconds is None else seconds).isoformat(timespec="microseconds")
