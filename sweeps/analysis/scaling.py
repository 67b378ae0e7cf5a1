"""How a tuned key's best value moves with a size: the learning rate with the width, the batch size with the tokens."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweeps.analysis.cells import Cell, is_size, values_of
from sweeps.analysis.intervals import Interval
from sweeps.analysis.laws import Design, central
from sweeps.analysis.peaks import Peak
from sweeps.analysis.regression import Array
from sweeps.core.trial import TrialRecord

RULES = {"linear": 1.0, "square-root": 0.5}  # what people assume of the learning rate against the batch size
_PRECISION = 0.01  # no best value is claimed to be known better than to this share
# The share of a peak's uncertainty that is its own. The rest all cells have alike, so it changes no slope.
_OWN_ERROR = 0.7  # set by benchmarks/interval_coverage.py
_BREAK_CERTAINTY = 0.995
_BREAK_SCATTER = 0.4
_BREAK_SIZE = math.log(1.25)


@dataclass(frozen=True)
class Axis:
    key: str  # a size
    tuned_key: str


@dataclass(frozen=True)
class Optimum:
    """A tuned key's best value in one cell."""

    group: dict[str, Any]
    draws: Array
    errors: Array  # what all cells get wrong alike, which changes no slope
    size: float = 0  # within a Scaling, the group's value of its size

    @property
    def value(self) -> float:
        return float(np.median(self.draws))

    @property
    def interval(self) -> Interval:
        return central(self.draws + self.errors)


@dataclass(frozen=True)
class Scaling:
    axis: Axis
    exponent: float
    interval: Interval
    optima: list[Optimum]
    fitted: list[float]  # the sizes that the exponent describes
    breaks_at: float | None  # the first size that leaves the law
    unplaced: list[dict[str, Any]]  # the groups whose trials do not lie on both sides of a best value

    def allows(self, rule: str) -> bool:
        return self.interval[0] <= RULES[rule] <= self.interval[1]

    def to_json(self, value: str = "value", sizes: str = "sizes") -> dict[str, Any]:
        return {
            "exponent": self.exponent,
            "interval": list(self.interval),
            sizes: self.fitted,
            "breaks_at": self.breaks_at,
            "optima": [{"group": one.group, value: one.value, "interval": list(one.interval)} for one in self.optima],
        }

    def to_lr_json(self) -> dict[str, Any]:
        return {**self.to_json("lr", "batch_sizes"), "consistent_with": [rule for rule in RULES if self.allows(rule)]}


def find_optima(
    tuned_key: str,
    keys: Sequence[str],
    sizes: Sequence[str],
    cells: Mapping[Cell, Sequence[TrialRecord]],
    peaks: Mapping[Cell, Peak],
) -> tuple[list[Optimum], list[dict[str, Any]]]:
    """The cells that have a best value of the key, and the groups that tuned it and have none. `keys` name cells."""
    optima, unplaced = [], []
    random = np.random.default_rng(2)
    for cell, records in cells.items():
        group = values_of(records[0], keys)
        draws = peaks[cell].places.get(tuned_key) if cell in peaks else None
        if draws is not None and all(is_size(group[key]) for key in sizes):
            draws = draws * np.exp(random.normal(0, _PRECISION, len(draws)))
            optima.append(Optimum(group, draws, peaks[cell].errors[tuned_key]))
        elif any(tuned_key in record.params for record in records):
            unplaced.append(group)
    return optima, unplaced


def logarithms(optima: Sequence[Optimum]) -> Array | None:
    """A row of draws for each optimum; None if there is none, or one may be zero or less, which no power law gives."""
    if not optima or any(one.interval[0] <= 0 for one in optima):
        return None
    return np.log([np.maximum(one.draws, one.interval[0] / 10) for one in optima])


def fit_scaling(
    axis: Axis, sizes: Sequence[str], optima: list[Optimum], unplaced: list[dict[str, Any]]
) -> Scaling | None:
    """The exponent over the values of `axis.key` that follow one power law, with the other sizes held still."""
    logs = logarithms(optima)
    if logs is None:
        return None
    centres = np.median(logs, axis=1, keepdims=True)
    logs = centres + _OWN_ERROR * (logs - centres)
    groups = [one.group for one in optima]
    breaks_at = _first_break(axis.key, sizes, groups, logs)
    lawful = [i for i, group in enumerate(groups) if breaks_at is None or group[axis.key] < breaks_at]
    fit = Design([groups[i] for i in lawful], sizes).slope(axis.key, logs[lawful])
    if fit is None:
        return None
    fitted = sorted({groups[i][axis.key] for i in lawful})
    optima = [replace(one, size=one.group[axis.key]) for one in optima]
    return Scaling(axis, float(np.median(fit.values)), central(fit.values), optima, fitted, breaks_at, unplaced)


def _first_break(key: str, sizes: Sequence[str], groups: Sequence[dict[str, Any]], logs: Array) -> float | None:
    """The size from which the optima stay clearly to one side of the line through three or more smaller ones."""
    values = np.array([group[key] for group in groups], float)
    candidates = sorted({group[key] for group in groups})[3:]
    for size in candidates[:: 1 + len(candidates) // 12]:
        design = Design([group for group in groups if group[key] < size], sizes)
        after = [i for i, group in enumerate(groups) if group[key] >= size and design.reaches(group)]
        if design.freedom < 1 or size not in values[after]:
            continue
        fit = design.predict([groups[i] for i in after], logs[values < size], _BREAK_SCATTER)
        misses = logs[after] - fit.values
        misses *= np.sign(np.median(misses))
        first, overall = misses[values[after] == size].mean(axis=0), misses.mean(axis=0)
        if (overall > 0).mean() > _BREAK_CERTAINTY and (first > 0).mean() > 0.95 and np.median(first) > _BREAK_SIZE:
            return size
    return None
