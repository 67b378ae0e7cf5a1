"""How the best learning rate moves with the batch size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.cells import Cell, cell_of, searched_role, values_of
from sweeps.analysis.intervals import Interval, t_quantile
from sweeps.analysis.peaks import Peak
from sweeps.analysis.regression import Array
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.sweep import Sweep

RULES = {"linear": 1.0, "square-root": 0.5}
_PRECISION = 0.01  # in log learning rate: no peak is claimed to be known better than this
_BREAK_CERTAINTY = 0.998
_BREAK_SIZE = math.log(1.25)


@dataclass(frozen=True)
class Optimum:
    """The best learning rate of one cell."""

    group: dict[str, Any]
    batch_size: float
    stratum: Cell  # the other compared keys' values: each has a line of its own, and all share the slope
    log_lrs: Array

    @property
    def lr(self) -> float:
        return math.exp(np.median(self.log_lrs))

    @property
    def interval(self) -> Interval:
        low, high = np.exp(central(self.log_lrs))
        return float(low), float(high)


@dataclass(frozen=True)
class Scaling:
    exponent: float
    interval: Interval
    optima: list[Optimum]
    fitted: list[float]  # the batch sizes that the exponent describes
    breaks_at: float | None  # the first batch size that leaves the law
    unplaced: list[dict[str, Any]]  # the groups whose trials do not enclose a best learning rate

    def allows(self, rule: str) -> bool:
        return self.interval[0] <= RULES[rule] <= self.interval[1]

    def to_json(self) -> dict[str, Any]:
        return {
            "exponent": self.exponent,
            "interval": list(self.interval),
            "consistent_with": [rule for rule in RULES if self.allows(rule)],
            "batch_sizes": self.fitted,
            "breaks_at": self.breaks_at,
            "optima": [{"group": one.group, "lr": one.lr, "interval": list(one.interval)} for one in self.optima],
        }


def central(draws: Array) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def fit_scaling(
    sweep: Sweep, keys: Sequence[str], cells: Mapping[Cell, Sequence[TrialRecord]], peaks: Mapping[Cell, Peak]
) -> Scaling | None:
    """The exponent over the batch sizes that follow one power law. `keys` name the cells, and hold the batch size."""
    size_key = searched_role(sweep, "batch_size")
    optima, unplaced = [], []
    random = np.random.default_rng(0)
    for cell, records in cells.items():
        group = values_of(records[0], keys)
        size = group.get(size_key or "")
        log_lrs = peaks[cell].log_lrs if cell in peaks else None
        if log_lrs is None or size is None or not is_number(size) or size <= 0:
            unplaced.append(group)
        else:
            stratum = cell_of(group, [key for key in keys if key != size_key])
            optima.append(Optimum(group, size, stratum, log_lrs + random.normal(0, _PRECISION, len(log_lrs))))
    if not _has_slope(optima):
        return None
    breaks_at = _first_break(optima)
    lawful = [one for one in optima if breaks_at is None or one.batch_size < breaks_at]
    exponent, interval = _slope(lawful)
    return Scaling(exponent, interval, optima, sorted({one.batch_size for one in lawful}), breaks_at, unplaced)


def _has_slope(optima: Sequence[Optimum]) -> bool:
    return len(optima) > len({one.stratum for one in optima})


def _spreads(optima: Sequence[Optimum]) -> Array:
    return np.array([np.ptp(central(one.log_lrs)) / 3.92 for one in optima])


def _terms(optima: Sequence[Optimum], strata: Sequence[Cell]) -> Array:
    return np.array([[math.log(one.batch_size), *(one.stratum == other for other in strata)] for one in optima], float)


def _lines(optima: Sequence[Optimum], strata: Sequence[Cell], spreads: Array) -> Array:
    """The matrix that turns the optima into the slope and each stratum's intercept."""
    return np.linalg.pinv(_terms(optima, strata) / spreads[:, None]) / spreads


def _slope(optima: Sequence[Optimum]) -> tuple[float, Interval]:
    strata = list(dict.fromkeys(one.stratum for one in optima))
    draws = np.array([one.log_lrs for one in optima])
    spreads = _spreads(optima)
    # Half-way to equal weights: one peak that looks sharp by luck must not decide the line.
    spreads = np.hypot(spreads, np.median(spreads))
    lines = _lines(optima, strata, spreads)
    slopes = lines[0] @ draws
    exponent, (low, high) = float(np.median(slopes)), central(slopes)

    # Optima that lie further from the line than their own intervals explain widen the slope's.
    freedom = len(optima) - 1 - len(strata)
    if freedom > 0:
        centres = np.median(draws, axis=1)
        misses = centres - _terms(optima, strata) @ lines @ centres
        if ((misses / _spreads(optima)) ** 2).sum() > 2 * freedom + 2:
            scatter = math.sqrt(((misses / spreads) ** 2).sum() / freedom)
            reach = t_quantile(freedom) * scatter * float(np.linalg.norm(lines[0] * spreads))
            low, high = min(low, exponent - reach), max(high, exponent + reach)
    return exponent, (low, high)


def _first_break(optima: Sequence[Optimum]) -> float | None:
    """The batch size from which the optima lie clearly to one side of the line through three or more smaller ones."""
    for size in sorted({one.batch_size for one in optima})[3:]:
        before = [one for one in optima if one.batch_size < size]
        strata = list(dict.fromkeys(one.stratum for one in before))
        after = [one for one in optima if one.batch_size >= size and one.stratum in strata]
        if not after or not _has_slope(before):
            continue
        lines = _lines(before, strata, _spreads(before)) @ np.array([one.log_lrs for one in before])
        misses = np.array([one.log_lrs for one in after]) - _terms(after, strata) @ lines
        side = np.sign(np.median(misses))
        first = side * misses[[one.batch_size == size for one in after]].mean(axis=0)
        overall = side * misses.mean(axis=0)
        if (overall > 0).mean() > _BREAK_CERTAINTY and (first > 0).mean() > 0.95 and np.median(first) > _BREAK_SIZE:
            return size
    return None
