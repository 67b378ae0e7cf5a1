"""What a key is worth: its last value against its first, each at its own best settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sweeps.analysis.best import Best, Verdict, best_of, verdict_of
from sweeps.analysis.cells import Cell, cell_of, score, split, tuned_keys, values_of
from sweeps.analysis.intervals import Interval, resolution, sum_of_means
from sweeps.analysis.laws import central
from sweeps.analysis.peaks import Peak
from sweeps.analysis.samples import collapsed_runs
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.ranking import has_result
from sweeps.definition.sweep import Sweep

Basis = Literal["single runs", "repeats", "fit", "too few trials", "no result"]

_CAUTION = 1.3  # a peak may be sharper than any curve that is fitted. Set by benchmarks/interval_coverage.py
_ALIKE = 0.25  # the correlation of groups' errors: a misjudged shape does not average out
_VAGUEST = 2.5  # a fit's interval, as a multiple of the spread of the results behind it


@dataclass(frozen=True)
class Contrast:
    """The objective at `last` less that at `first`."""

    group: dict[str, Any]
    first: Any
    last: Any
    difference: float | None
    interval: Interval | None
    basis: Basis
    verdict: Verdict

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "interval": list(self.interval) if self.interval else None}


@dataclass(frozen=True)
class Effect:
    key: str
    overall: Contrast  # the mean over the groups in `pooled`
    pooled: list[dict[str, Any]]
    groups: list[Contrast]  # one for each combination of the other compared keys
    collapsed: list[int]  # the trials that count as failed, though they have a value

    def to_json(self) -> dict[str, Any]:
        overall = {name: value for name, value in self.overall.to_json().items() if name != "group"}
        groups = [contrast.to_json() for contrast in self.groups]
        return {**overall, "mean_over": self.pooled, "groups": groups, "collapsed": self.collapsed}


@dataclass(frozen=True)
class _Side:
    cell: Cell
    value: Any
    best: Best | None
    settings: frozenset[Cell]  # the other keys' values in the trials that have a result
    results: tuple[float, ...]


@dataclass(frozen=True)
class _Pair:
    group: dict[str, Any]
    first: _Side
    last: _Side

    @property
    def winners(self) -> list[Best]:
        return [side.best for side in (self.first, self.last) if side.best]

    @property
    def untuned(self) -> bool:
        """Whether each side ran one setting, so that its runs measure it directly."""
        return len(self.first.settings) == len(self.last.settings) == 1


def measure_effect(
    sweep: Sweep,
    key: str,
    keys: Sequence[str],
    cells: Mapping[Cell, Sequence[TrialRecord]],
    peaks: Callable[[], Mapping[Cell, Peak]],
) -> Effect | None:
    """None if no group tried two values. `keys`, which name the cells, hold `key`."""
    others = [other for other in keys if other != key]
    tuned = [other for other in tuned_keys(sweep) if other not in keys]
    collapsed = collapsed_runs(sweep, cells)
    sides: dict[Cell, list[_Side]] = {}
    for cell, records in cells.items():
        if key in records[0].params:
            sound = [record for record in records if record.number not in collapsed]
            settings = frozenset(cell_of(record.params, tuned) for record in sound if has_result(record))
            results = tuple(record.value for record in filter(has_result, sound) if record.value is not None)
            side = _Side(cell, records[0].params[key], next(iter(best_of(sweep, sound)), None), settings, results)
            sides.setdefault(cell_of(records[0].params, others), []).append(side)
    rows = [scored if len(scored := [side for side in row if side.best]) > 1 else row for row in sides.values()]
    pairs = [_Pair(values_of(cells[row[0].cell][0], others), row[0], row[-1]) for row in rows if len(row) > 1]
    if not pairs:
        return None
    groups = [_contrast(sweep, [pair], peaks) for pair in pairs]
    pooled = _poolable(sweep, key, cells, list(zip(pairs, groups, strict=True)))
    return Effect(key, _contrast(sweep, pooled, peaks), [pair.group for pair in pooled], groups, sorted(collapsed))


def _poolable(
    sweep: Sweep, key: str, cells: Mapping[Cell, Sequence[TrialRecord]], measured: Sequence[tuple[_Pair, Contrast]]
) -> list[_Pair]:
    """The pairs that compare the same two values, as far apart as any, on the same and strongest kind of evidence."""
    order = [cell[0] for cell in split(sweep, (records[0] for records in cells.values()), [key])]

    def rank(pair: _Pair, contrast: Contrast) -> tuple[Any, ...]:
        first, last = order.index(identity(pair.first.value)), order.index(identity(pair.last.value))
        return contrast.difference is not None, last - first, -first, contrast.interval is not None, contrast.basis

    top = max(rank(*item) for item in measured)
    return [item[0] for item in measured if rank(*item) == top]


def _contrast(sweep: Sweep, pairs: Sequence[_Pair], peaks: Callable[[], Mapping[Cell, Peak]]) -> Contrast:
    difference, interval, basis = _estimate(sweep, pairs, peaks)
    verdict = verdict_of(sweep, interval)
    group = pairs[0].group if len(pairs) == 1 else {}
    return Contrast(group, pairs[0].first.value, pairs[0].last.value, difference, interval, basis, verdict)


def _estimate(
    sweep: Sweep, pairs: Sequence[_Pair], peaks: Callable[[], Mapping[Cell, Peak]]
) -> tuple[float | None, Interval | None, Basis]:
    winners = [best for pair in pairs for best in pair.winners]
    if len(winners) < 2 * len(pairs):
        return None, None, "no result"
    difference, interval = sum_of_means([best.runs for best in winners], [-1 / len(pairs), 1 / len(pairs)] * len(pairs))
    single = any(best.n == 1 or best.seed_ignored for best in winners)
    if all(pair.untuned for pair in pairs):
        if all(best.interval for best in winners):
            return difference, winners[1].lead_over(winners[0]).interval if len(pairs) == 1 else interval, "repeats"
        return difference, None, "single runs" if single else "too few trials"

    # Repeats alone would not do here: they measure two winners exactly, though one may be the better tuned by luck.
    found = peaks()
    if any(side.cell not in found for pair in pairs for side in (pair.first, pair.last)):
        return difference, None, "single runs" if single else "too few trials"
    gaps = [found[pair.last.cell].heights - found[pair.first.cell].heights for pair in pairs]
    draws = np.mean(gaps, axis=0) * score(sweep, 1.0)
    centre = float(np.median(draws))
    low, high = central(centre + _CAUTION * np.sqrt(1 + _ALIKE * (len(pairs) - 1)) * (draws - centre))
    results = [value for pair in pairs for side in (pair.first, pair.last) for value in side.results]
    if high - low > _VAGUEST * (max(results) - min(results)) > 0:  # it has put a peak far from any trial
        return difference, None, "too few trials"
    rounding = resolution(value for best in winners for value in best.runs) / 2
    return centre, (min(low, centre - rounding), max(high, centre + rounding)), "fit"
