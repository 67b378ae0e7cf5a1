"""What `budget.time` and `budget.gpu_hours` still allow. The scheduler holds `budget.trials`."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Budget, Sweep

RECENT_TRIALS = 50


class BudgetTracker:
    def __init__(self, budget: Budget, history: Sequence[TrialRecord], now: Callable[[], float] = time.time) -> None:
        self._now = now
        self._earlier_seconds = max((record.clock for record in history), default=0.0)
        self._began: float | None = None
        self.recount(budget, history)

    def recount(self, budget: Budget, history: Sequence[TrialRecord]) -> None:
        self._budget = budget
        self._gpu_seconds: dict[int, float] = {}  # of each paused trial, as last counted
        self._gpu_total = 0.0
        self._recent: deque[TrialRecord] = deque(maxlen=RECENT_TRIALS)
        for record in history:
            if record.outcome is not None:
                self.finished(record)

    def started(self, record: TrialRecord) -> None:
        """The clock runs from the first trial on, so that waiting for a cluster costs nothing."""
        self._began = self._now() if self._began is None else self._began
        self._gpu_total -= self._gpu_seconds.pop(record.number, 0)

    def finished(self, record: TrialRecord) -> None:
        cost = record.gpus * record.seconds if record.clock else 0
        self._gpu_total += cost - self._gpu_seconds.pop(record.number, 0)
        if record.outcome == "paused":
            self._gpu_seconds[record.number] = cost
        elif record.outcome == "complete" and record.kind != "imported":
            self._recent.append(record)

    @property
    def clock(self) -> float:
        return self._earlier_seconds + (0.0 if self._began is None else self._now() - self._began)

    @property
    def seconds_left(self) -> float:
        return math.inf if self._budget.time is None else self._budget.time - self.clock

    def typical_seconds(self) -> float | None:
        return statistics.median(record.seconds for record in self._recent) if self._recent else None

    def spent(self, running: Collection[TrialRecord]) -> str | None:
        """The budget that has run out, if one has."""
        if self.seconds_left <= 0:
            return "budget.time"
        return "budget.gpu_hours" if self.gpu_seconds_left(running) <= 0 else None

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
            waits = [0.0, *(max(0.0, typical - record.age_at(self._now())) for record in running)]
            fits = [max(0, int((self.seconds_left - wait) // typical)) for wait in waits]
            counts.append(sum(fits))
        gpus = statistics.mean(record.gpus for record in self._recent)
        if self._budget.gpu_hours is not None and gpus:
            counts.append(max(0, int(self.gpu_seconds_left(running, at_least=typical) // (gpus * typical))))
        return min(counts, default=None)

    def gpu_seconds_left(self, running: Collection[TrialRecord], at_least: float = 0) -> float:
        if self._budget.gpu_hours is None:
            return math.inf
        in_use = sum(
            record.gpus * max(record.age_at(self._now()), at_least) - self._gpu_seconds.get(record.number, 0)
            for record in running
        )
        return self._budget.gpu_hours * 3600 - self._gpu_total - in_use


def estimate_cost(
    sweep: Sweep,
    history: Sequence[TrialRecord],
    earlier: Sequence[TrialRecord],
    planned: int | None,
    gpus: float,
    slots: int,
) -> dict[str, float] | None:
    """What the rest of a sweep takes. `earlier` are trials of other sweeps, for when it has none of its own."""
    tracker = BudgetTracker(sweep.budget, history)
    timed = (
        [one.seconds for one in some if one.outcome in ("complete", "pruned") and one.seconds]
        for some in (history, earlier)
    )
    known, busy = next(filter(None, timed), None), math.inf  # seconds, summed over the slots
    if known and planned is not None:
        busy = statistics.fmean(known) * max(0, planned - sum(record.costs_budget for record in history))
    busy = max(0.0, min(busy, tracker.seconds_left * slots, tracker.gpu_seconds_left(()) / gpus if gpus else math.inf))
    return {"seconds": busy / slots, "gpu_hours": busy * gpus / 3600} if math.isfinite(busy) else None
