"""How long ago a group last gained more than noise, for `budget.patience` and `sweep status`."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Sequence

from sweeps.core.trial import TrialRecord
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep

FEWEST_FOR_OUTLOOK = 8


class Gains:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.front: list[TrialRecord] = []  # with one objective, the winner alone
        self.tried = 0
        self.stale = 0  # settings in a row that gained nothing
        self._level = math.inf  # the loss at the last gain, so that small gains add up
        self._errors: deque[float] = deque(maxlen=20)  # standard errors of the latest winners

    def count(self) -> None:
        """One more setting has shown what it can do."""
        self.tried += 1
        self.stale += bool(self.front)

    def offer(self, result: TrialRecord, runs: Sequence[TrialRecord]) -> None:
        """`result` holds the means of `runs`."""
        sweep, loss = self._sweep, self._sweep.objective.loss
        if self.front and not sweep.other_objectives and loss(result.value) >= loss(self.front[0].value):
            return
        self.front = [setting.record for setting in ranking.best(sweep, [*self.front, result])]
        if not any(record is result for record in self.front):
            return
        self._errors.append(_standard_error(runs))
        if sweep.other_objectives or loss(result.value) < self._level - statistics.median(self._errors):
            self._level, self.stale = loss(result.value), 0

    @property
    def is_out_of_patience(self) -> bool:
        return self.stale >= (self._sweep.budget.patience or math.inf)


def _standard_error(runs: Sequence[TrialRecord]) -> float:
    """From the seeds if there are several, else from how the end of the curve jitters around its trend."""
    values = [record.value for record in runs if record.value is not None]
    if len(values) > 1:
        return math.dist(values, [ranking.mean(values)] * len(values)) / math.sqrt(len(values) * (len(values) - 1))
    curve = runs[0].curve
    tail = [point.value for point in curve[max(len(curve) // 2, len(curve) - 20) :] if math.isfinite(point.value)]
    bends = [abs(b - a) for a, b in itertools.pairwise(b - a for a, b in itertools.pairwise(tail))]
    return statistics.median(bends) / 1.65 if len(bends) >= 3 else 0  # 1.65 for white noise of deviation 1


def outlook(groups: Sequence[Gains]) -> str | None:
    """Gains come at ever longer intervals, so a search is still paying if its last lies in its latter half."""
    known = [gains for gains in groups if gains.front and gains.tried >= FEWEST_FOR_OUTLOOK]
    if not known:
        return None
    paying = [gains for gains in known if gains.stale < max(gains.tried / 2, FEWEST_FOR_OUTLOOK)]
    verdict = f"More trials are {'likely' if paying else 'unlikely'} to pay"
    if len(groups) > 1:
        return f"{verdict}: {len(paying)} of {len(known)} groups gained more than noise in their later trials."
    tried, stale = known[0].tried, known[0].stale
    return f"{verdict}: the last gain beyond the noise came at setting {tried - stale} of {tried}."
