"""What `budget.time` and `budget.gpu_hours` still allow. The search holds `budget.trials`."""

import math
import statistics
import time
from collections import deque
from collections.abc import Collection, Sequence

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Budget

RECENT_TRIALS = 50


class BudgetTracker:
    def __init__(self, budget: Budget, history: Sequence[TrialRecord]) -> None:
        self._budget = budget
        self._earlier_seconds = max((record.clock for record in history), default=0.0)
        self._began: float | None = None
        self._gpu_seconds = 0.0
        self._recent: deque[TrialRecord] = deque(maxlen=RECENT_TRIALS)
        for record in history:
            self.finished(record)

    def started(self) -> None:
        """The clock runs from the first trial on, so that waiting for a cluster costs nothing."""
        self._began = self._began or time.monotonic()

    def finished(self, record: TrialRecord) -> None:
        if record.clock:
            self._gpu_seconds += record.gpus * record.seconds
        if record.outcome == "complete" and record.kind != "imported":
            self._recent.append(record)

    @property
    def clock(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._began if self._began else 0.0)

    @property
    def seconds_left(self) -> float:
        return math.inf if self._budget.time is None else self._budget.time - self.clock

    def typical_seconds(self) -> float | None:
        return statistics.median(record.seconds for record in self._recent) if self._recent else None

    def spent(self, running: Collection[TrialRecord]) -> str | None:
        """The budget that has run out, if one has."""
        if self.seconds_left <= 0:
            return "budget.time"
        return "budget.gpu_hours" if self._gpu_seconds_left(running, at_least=0) <= 0 else None

    def affordable(self, running: Collection[TrialRecord]) -> int | None:
        """How many more trials can be expected to finish in time. None if that is unlimited or not yet known."""
        if self._budget.time is None and self._budget.gpu_hours is None:
            return None
        typical = self.typical_seconds()
        if not typical:
            return None
        counts = []
        if self._budget.time is not None:
            # This free slot's trials, and what the busy ones can fit in after their own.
            waits = [0.0, *(max(0.0, typical - record.age) for record in running)]
            fits = [max(0, int((self.seconds_left - wait) // typical)) for wait in waits]
            counts.append(sum(fits))
        gpus = statistics.mean(record.gpus for record in self._recent)
        if self._budget.gpu_hours is not None and gpus:
            counts.append(max(0, int(self._gpu_seconds_left(running, at_least=typical) // (gpus * typical))))
        return min(counts, default=None)

    def _gpu_seconds_left(self, running: Collection[TrialRecord], at_least: float) -> float:
        if self._budget.gpu_hours is None:
            return math.inf
        in_use = sum(record.gpus * max(record.age, at_least) for record in running)
        return self._budget.gpu_hours * 3600 - self._gpu_seconds - in_use
