"""Any Optuna pruner, one for each group."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import optuna
from optuna.trial import TrialState

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.progress import Standing, TrialProgress, every_rung
from sweeps.search.studies import memory_study

EVERY_STEP_UNTIL = 1024


class CustomPruner(Pruner):
    """Optuna compares only at exactly equal steps and ignores a repeated one, so its steps are rungs."""

    def __init__(self, sweep: Sweep, factory: Callable[[], Any]) -> None:
        super().__init__(sweep)
        self._factory = factory
        self._studies: dict[Hashable, optuna.Study] = {}
        self._trials: dict[int, optuna.Trial] = {}

    def rung_after(self, track: TrialProgress, distance: float) -> float:
        if track.unit == "samples" or distance >= EVERY_STEP_UNTIL:
            return every_rung(max(distance, 0.9))
        return max(math.floor(distance) + 1, 0)

    def on_rung(self, track: TrialProgress, standing: Standing) -> None:
        if track.number not in self._trials:
            key = track.group, track.unit
            if key not in self._studies:
                self._studies[key] = memory_study(self.sweep, pruner=self._factory())
            self._trials[track.number] = self._studies[key].ask()
        value = self.sweep.objective.loss(standing.value)
        self._trials[track.number].report(value if math.isfinite(value) else math.nan, int(standing.rung))

    def on_end(self, track: TrialProgress, record: TrialRecord) -> None:
        if record.outcome == "complete":
            self._tell(track, TrialState.COMPLETE, record.value)
        else:
            self._tell(track, TrialState.PRUNED if record.outcome == "pruned" else TrialState.FAIL)

    def on_withdrawal(self, track: TrialProgress) -> None:
        self._tell(track, TrialState.FAIL)

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        return bool(passed) and bool(self._trials[track.number].should_prune())

    def _tell(self, track: TrialProgress, state: TrialState, value: float | None = None) -> None:
        if trial := self._trials.pop(track.number, None):
            self._studies[track.group, track.unit].tell(trial, value, state)
