"""The trials of one cell, as evidence on where its best settings lie."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweeps.analysis.axes import Dimension
from sweeps.analysis.cells import Cell, score
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import has_result, metrics_of, seed_keys, setting_id, unmet, winner
from sweeps.definition.sweep import Sweep

_GAP = 8  # a collapsed run lies this many times further below its cell's best than any sound run
_DEEP = 0.25  # and by this share of the best value


@dataclass(frozen=True)
class Sample:
    won: TrialRecord
    results: list[TrialRecord]
    stopped: list[TrialRecord]  # they have no value to fit, but the best is elsewhere

    def tried(self, dimension: Dimension) -> list[Any]:
        """The distinct values that have a result."""
        values = (record.params[dimension.key] for record in self.results if dimension.key in record.params)
        return list({identity(value): value for value in values}.values())

    def walls(self, dimension: Dimension) -> tuple[float | None, float | None]:
        """The nearest values below and above all results at which a trial stopped."""
        low, high = min(self.tried(dimension)), max(self.tried(dimension))
        values: list[Any] = [record.params.get(dimension.key) for record in self.stopped]
        values = [value for value in values if is_number(value) and (value > 0 or not dimension.log)]
        return max((v for v in values if v < low), default=None), min((v for v in values if v > high), default=None)

    def thinned(self, dimensions: Sequence[Dimension], limit: int) -> "Sample":
        """The trials nearest the winner, and an even spread of the rest. Choosing by value would hide the noise."""
        if len(self.results) <= limit:
            return self

        def place(record: TrialRecord) -> list[float]:
            return [number for one in dimensions for number in one.encode(record.params.get(one.key))]

        centre, near = place(self.won), limit // 3
        ranked = sorted(self.results, key=lambda record: math.dist(centre, place(record)))
        step = (len(ranked) - 1 - near) / (limit - near - 1)
        return replace(self, results=[*ranked[:near], *(ranked[near + round(i * step)] for i in range(limit - near))])


def take_samples(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> dict[Cell, Sample]:
    """One for each cell that has a winner."""
    collapsed = collapsed_runs(sweep, cells)
    samples = {}
    for cell, records in cells.items():
        sound = [record for record in records if has_result(record) and record.number not in collapsed]
        if won := winner(sweep, sound):
            allowed = [record for record in sound if record is won or not unmet(sweep, metrics_of(sweep, record))]
            numbers = {record.number for record in allowed}
            outside = (record for record in records if record.number not in numbers)
            stopped = [record for record in outside if record.outcome in ("complete", "diverged", "pruned")]
            # The very same value again is one run repeated, and no sign that there is no noise.
            distinct = {(setting_id(record.params), record.value): record for record in allowed}
            samples[cell] = Sample(won, list(distinct.values()), stopped)
    return samples


def collapsed_runs(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> set[int]:
    """The trials that fell to chance or exploded. Their values are finite, but say only what a NaN says."""
    groups = [results for records in cells.values() if (results := list(filter(has_result, records)))]
    scores = [sorted({score(sweep, record.value) for record in results}, reverse=True) for results in groups]
    # How far a third-best value usually lies below the best gives the scale of an ordinary difference.
    ordinary = statistics.median_low([own[0] - own[2] for own in scores if own[2:]] or [math.inf])
    drops = sorted(own[0] - value for own in scores for value in own[1:])
    upper = drops[(len(drops) - 1) // 2 :]
    gaps = [(low, high) for low, high in itertools.pairwise(upper) if high > _GAP * low]
    seeds, found = seed_keys(sweep), set()
    for results, (top, *_) in zip(groups, scores, strict=True):
        depth = {record.number: top - score(sweep, record.value) for record in results}
        found |= {number for number, drop in depth.items() if drop > max(10 * abs(top), 300 * ordinary)}
        floor = next((high for _, high in gaps if high > _DEEP * abs(top)), math.inf)
        rest = [setting_id(record.params, seeds) for record in results if depth[record.number] < floor]
        for record in results:
            # Of very few settings, a poor one is what shows where the peak is.
            if depth[record.number] >= floor and (len(rest) > 3 or rest.count(setting_id(record.params, seeds)) > 1):
                found.add(record.number)
    return found
