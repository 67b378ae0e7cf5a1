"""The trials of one cell, as evidence on where its best settings lie."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweeps.analysis.axes import Axis
from sweeps.analysis.cells import Cell, score, settings_of
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import has_result, winner
from sweeps.definition.sweep import Sweep


@dataclass(frozen=True)
class Sample:
    won: TrialRecord
    results: list[TrialRecord]
    stopped: list[TrialRecord]  # diverged, exploded or pruned: they have no value to fit, but the best is elsewhere

    def tried(self, axis: Axis) -> list[Any]:
        """The distinct values that have a result."""
        values = (record.params[axis.key] for record in self.results if axis.key in record.params)
        return list({identity(value): value for value in values}.values())

    def walls(self, axis: Axis) -> tuple[float | None, float | None]:
        """The nearest values below and above all results at which a trial stopped."""
        low, high = min(self.tried(axis)), max(self.tried(axis))
        values: list[Any] = [record.params.get(axis.key) for record in self.stopped]
        values = [value for value in values if is_number(value) and (value > 0 or not axis.log)]
        return max((v for v in values if v < low), default=None), min((v for v in values if v > high), default=None)

    def thinned(self, axes: Sequence[Axis], limit: int) -> "Sample":
        """The trials nearest the winner, and an even spread of the rest. Choosing by value would hide the noise."""
        if len(self.results) <= limit:
            return self

        def place(record: TrialRecord) -> list[float]:
            return [number for axis in axes for number in axis.encode(record.params.get(axis.key))]

        centre, near = place(self.won), limit // 3
        ranked = sorted(self.results, key=lambda record: math.dist(centre, place(record)))
        step = (len(ranked) - 1 - near) / (limit - near - 1)
        return replace(self, results=[*ranked[:near], *(ranked[near + round(i * step)] for i in range(limit - near))])


def take_samples(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> dict[Cell, Sample]:
    """One for each cell that has a winner."""
    samples = {}
    for cell, records in cells.items():
        if won := winner(sweep, records):
            # The very same value again is one run repeated, and no sign that there is no noise.
            distinct = {(settings_of(record), record.value): record for record in records if has_result(record)}
            stopped = [record for record in records if record.outcome in ("diverged", "pruned")]
            samples[cell] = Sample(won, list(distinct.values()), stopped)
    # How far a third-best value usually lies below the best gives the scale of an ordinary difference.
    scores = [sorted({score(sweep, record.value) for record in sample.results}) for sample in samples.values()]
    gaps = [ranked[-1] - ranked[-3] for ranked in scores if len(ranked) > 2]
    ordinary = statistics.median_low(gaps) if gaps else math.inf
    return {cell: _without_explosions(sweep, sample, ordinary) for cell, sample in samples.items()}


def _without_explosions(sweep: Sweep, sample: Sample, ordinary: float) -> Sample:
    """A loss of 1e12 is finite, but says only what a NaN says."""
    top = score(sweep, sample.won.value)
    floor = top - max(10 * abs(top), 300 * ordinary)
    exploded = [record for record in sample.results if score(sweep, record.value) < floor]
    results = [record for record in sample.results if score(sweep, record.value) >= floor]
    return Sample(sample.won, results, [*sample.stopped, *exploded])
