"""What a key does to a trial's time or memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.axes import axis_of
from sweeps.analysis.cells import searched_role, tuned_keys
from sweeps.analysis.intervals import Interval, t_quantile
from sweeps.core.trial import TrialRecord
from sweeps.core.values import same_value
from sweeps.definition.ranking import has_result, metrics_of
from sweeps.definition.sweep import Sweep

_NOTABLE = 1.05
_SURE = 1.5  # without an interval, a ratio this far from 1 is still no luck


@dataclass(frozen=True)
class Ratio:
    ratio: float
    interval: Interval | None

    @property
    def direction(self) -> int:
        """-1 for surely less, 1 for surely more, and otherwise 0."""
        low, high = self.interval or (self.ratio / _SURE, self.ratio * _SURE)
        return int(low > 1 and self.ratio > _NOTABLE) - int(high < 1 and self.ratio < 1 / _NOTABLE)

    def inverse(self) -> "Ratio":
        return Ratio(1 / self.ratio, self.interval and (1 / self.interval[1], 1 / self.interval[0]))

    def to_json(self) -> dict[str, Any]:
        return {"ratio": self.ratio, "interval": self.interval and list(self.interval)}


def measure_ratio(
    sweep: Sweep, records: Sequence[TrialRecord], metric: str, key: str, first: Any, last: Any
) -> Ratio | None:
    """`metric` at `last` over that at `first`, with the other settings equal. None if the trials cannot tell."""
    runs = [
        record
        for record in records
        if has_result(record)
        and metrics_of(sweep, record).get(metric, 0) > 0
        and any(key in record.params and same_value(record.params[key], value) for value in (first, last))
    ]
    if not runs:
        return None
    runs = [record for record in runs if record.kind != "imported"] or runs  # old runs had other machines
    switch = np.array([[same_value(record.params[key], last)] for record in runs], float)
    terms = np.ones_like(switch)
    # Sizes always change the cost. Other keys are allowed for as far as there are trials to spare.
    sizes = [*sweep.compare, searched_role(sweep, "batch_size")]
    for other in dict.fromkeys([*sizes, *tuned_keys(sweep)]):
        if other and other != key and (dimension := axis_of(sweep, other, runs)).values[1:]:
            places = np.array([dimension.encode(record.params.get(other)) for record in runs])
            wider = np.hstack([terms, places, places**2])
            if other in sizes or np.linalg.matrix_rank(wider) + 5 <= len(runs):
                terms = wider
    both = np.column_stack([switch, np.log([metrics_of(sweep, record)[metric] for record in runs])])
    coefficients, _, rank, _ = np.linalg.lstsq(terms, both, rcond=1e-9)
    switch, logs = (both - terms @ coefficients).T  # what the other keys do not explain
    if switch @ switch < 1e-6:
        return None
    centre, freedom = float(switch @ logs / (switch @ switch)), len(runs) - rank - 1
    if freedom < 1:
        return Ratio(math.exp(centre), None)
    reach = t_quantile(freedom) * math.sqrt(((logs - centre * switch) ** 2).sum() / freedom / (switch @ switch))
    return Ratio(math.exp(centre), (math.exp(centre - min(reach, 50)), math.exp(centre + min(reach, 50))))
