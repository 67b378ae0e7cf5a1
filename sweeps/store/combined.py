"""Several sweeps as one read-only Optuna storage, with their logs as artifacts.

Its trials are made from the records, so that the dashboard shows what every other reader sees.
"""

import io
import json
import math
import threading
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO

from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.trial import TrialRecord
from sweeps.core.values import mapped
from sweeps.definition.ranking import metrics_of, unmet
from sweeps.store.distributions import StudySpace
from sweeps.store.encoding import State, state_of, user_attributes
from sweeps.store.journal import READ_ONLY
from sweeps.store.reader import StoredSweep, SweepFollower
from sweeps.store.writer import METRIC_NAMES

_IDS_A_STUDY = 10**8


class SharedFollower(SweepFollower):
    """For several threads."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._lock = threading.Lock()
        self._edition, self._source = 0, (self._study, self._last and self._last.sweep)

    def latest(self) -> tuple[int, StoredSweep]:
        """With a number that grows at each edit and fresh start, after which nothing read earlier holds."""
        with self._lock:
            try:
                stored = self.read()
            except OSError as error:
                raise SpecError(f"The results in {self.folder} cannot be read: {error.strerror}.") from None
            if self._source != (self._study, stored.sweep):
                self._edition, self._source = self._edition + 1, (self._study, stored.sweep)
            return self._edition, stored

    def attributes(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The study's user and system attributes. A stock dashboard keeps its notes in the latter."""
        with self._lock:
            return (dict(self._study.user_attributes), dict(self._study.system_attributes)) if self._study else ({}, {})


def is_settled(record: TrialRecord, earlier: TrialRecord, was_superseded: bool) -> bool:
    """Whether a follower's record is as it was when it was last read."""
    return record is earlier and state_of(record).is_final and record.superseded == was_superseded


class CombinedStudies(InMemoryStorage):
    """A study's id is its place in `followers`. It is also the artifact store. An edit takes a new one."""

    def __init__(
        self,
        followers: Sequence[SharedFollower],
        best: Callable[[int], int | None],
        hide: Callable[[StoredSweep], Callable[[str], str]],
    ) -> None:
        """`best` gives a study's best trial, and `hide` a function that takes a sweep's secrets out of a text."""
        super().__init__()
        self._shown: dict[int, _Trials] = {}
        self._followers, self._best = followers, best
        for follower in followers:
            try:
                stored = follower.latest()[1]
            except SpecError:  # its id stays its own
                self.delete_study(self.create_new_study([StudyDirection.MINIMIZE], follower.folder.name))
                continue
            goals = stored.sweep.objectives
            study = self.create_new_study([StudyDirection[one.goal.upper()] for one in goals], follower.folder.name)
            self.set_study_system_attr(study, METRIC_NAMES, [one.metric for one in goals])
            self._shown[study] = _Trials(study, stored, hide(stored))

    def get_all_studies(self) -> Any:
        for study in self._shown:
            user, system = self._followers[study].attributes()
            for key, value in user.items():
                self.set_study_user_attr(study, key, value)
            for key, value in system.items():
                if key.startswith("dashboard:"):
                    self.set_study_system_attr(study, key, value)
        return super().get_all_studies()

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        with self._lock:
            trials = self._shown[study_id].of(self._followers[study_id].latest()[1])
        return [trial for trial in trials if states is None or trial.state in states]

    def get_trial(self, trial_id: int) -> FrozenTrial:
        study, number = divmod(trial_id, _IDS_A_STUDY)
        with suppress(IndexError):
            return self.get_all_trials(study)[number]
        raise KeyError(trial_id)

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        """The report's winner, and not the luckiest run."""
        if (number := self._best(study_id)) is not None:
            return self.get_trial(study_id * _IDS_A_STUDY + number)
        loss = self._followers[study_id].latest()[1].sweep.objective.loss
        return min(self.get_all_trials(study_id, states=[TrialState.COMPLETE]), key=lambda trial: loss(trial.value))

    def open_reader(self, artifact_id: str) -> BinaryIO:
        study, number = map(int, artifact_id.split("-"))
        stored = self._followers[study].latest()[1]
        try:
            return _HiddenLog(stored.log_path(stored.records[number]).open("rb"), self._shown[study].hide)  # type: ignore[return-value]
        except OSError:
            return io.BytesIO(b"This trial has no output.\n")

    def write(self, artifact_id: str, content_body: BinaryIO) -> None:
        raise PermissionError(READ_ONLY)

    def remove(self, artifact_id: str) -> None:
        raise PermissionError(READ_ONLY)


class _HiddenLog:
    """Reads whole lines, so that no secret is split."""

    def __init__(self, file: BinaryIO, hide: Callable[[str], str]) -> None:
        self._file, self._hide, self.close = file, hide, file.close

    def read(self, size: int = -1) -> bytes:
        text = (self._file.read(size) + self._file.readline(1 << 20)).decode(errors="surrogateescape")
        return self._hide(text).encode(errors="surrogateescape")


class _Trials:
    """One sweep's. Each that has ended is made once."""

    def __init__(self, study: int, stored: StoredSweep, hide: Callable[[str], str]) -> None:
        self._study, self._sweep, self.hide = study, stored.sweep, hide
        self._space = StudySpace(stored.sweep.space, (record.params for record in stored.records), for_plots=True)
        self._made: dict[int, tuple[FrozenTrial, TrialRecord, bool]] = {}

    def of(self, stored: StoredSweep) -> list[FrozenTrial]:
        for record in stored.records:
            if record.number not in self._made or not is_settled(record, *self._made[record.number][1:]):
                self._made[record.number] = self._trial(record), record, record.superseded
        return [self._made[record.number][0] for record in stored.records]

    def _trial(self, record: TrialRecord) -> FrozenTrial:
        state, known, sweep = state_of(record), metrics_of(self._sweep, record), self._sweep
        started = datetime.fromtimestamp(record.started_at) if record.started_at else datetime.now()
        params, distributions = self._space.cover(record.params)
        log = {"artifact_id": f"{self._study}-{record.number}", "filename": OUTPUT_FILE, "mimetype": "text/plain"}
        system: dict[str, Any] = {f"artifacts:{log['artifact_id']}": json.dumps(log | {"encoding": None})}
        if sweep.require and state == State.COMPLETE:
            system["constraints"] = [len(unmet(sweep, known))]
        values = [known.get(one.metric, one.loss(math.inf)) for one in sweep.objectives]
        return FrozenTrial(
            number=record.number,
            trial_id=self._study * _IDS_A_STUDY + record.number,
            state=TrialState(state),
            value=None,
            values=values if state == State.COMPLETE else None,
            datetime_start=started,
            datetime_complete=started + timedelta(seconds=record.seconds) if state.is_final else None,
            params=params,
            distributions=distributions,
            user_attrs=mapped(lambda one: self.hide(one) if isinstance(one, str) else one, user_attributes(record)),
            system_attrs=system,
            intermediate_values={point.position: point.value for point in record.curve},
        )
