"""The trials of one cell, as evidence on where its best settings lie."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweeps.analysis.axes import Dimension, axis_of
from sweeps.analysis.cells import Cell, score, tuned_keys
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import has_result, metrics_of, setting_id, unmet, winner
from sweeps.definition.sweep import Sweep

# How far a collapsed run lies below its cell's best, at least:
_DEEP = 0.25  # as a share of the best value
_GAP = 1.5  # times as far as any sound run
_CLIFF = 10  # times as far as the sound run with the nearest settings
_LOOKED_AT = 30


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

        centre, near = _place(dimensions, self.won), limit // 3
        ranked = sorted(self.results, key=lambda record: math.dist(centre, _place(dimensions, record)))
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
    found = set()
    for results, (top, *_) in zip(groups, scores, strict=True):
        drops = {record.number: top - score(sweep, record.value) for record in results}
        ranked = sorted(results, key=lambda record: drops[record.number])
        found |= {number for number, drop in drops.items() if drop > max(10 * abs(top), 300 * ordinary)}
        for i in range(2, len(ranked)):
            floor = drops[ranked[i].number]
            is_apart = floor > max(_DEEP * abs(top), _GAP * drops[ranked[i - 1].number], _CLIFF * ordinary)
            if is_apart and _has_cliff(sweep, ranked[:i], ranked[i:], drops):
                found |= {record.number for record in ranked[i:]}
                break
    return found


def _has_cliff(
    sweep: Sweep, sound: Sequence[TrialRecord], fallen: Sequence[TrialRecord], drops: Mapping[int, float]
) -> bool:
    """Whether one of the fallen runs has a far better one next to it. A slope that merely goes on down has none."""
    dimensions = [axis_of(sweep, key, [*sound, *fallen]) for key in tuned_keys(sweep)]
    places = [(_place(dimensions, record), -drops[record.number]) for record in sound]
    for record in fallen[:_LOOKED_AT]:
        own = _place(dimensions, record)
        distance, height = min((math.dist(own, place), height) for place, height in places)
        # Of very few settings, a poor one is what shows where the peak is.
        if drops[record.number] > -_CLIFF * height and (len(sound) > 3 or distance == 0):
            return True
    return False


def _place(dimensions: Sequence[Dimension], record: TrialRecord) -> list[float]:
    return [number for one in dimensions for number in one.encode(record.params.get(one.key))]
