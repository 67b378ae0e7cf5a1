"""Trials as the model sees them: a log learning rate, a log batch size, and the other parameters between 0 and 1."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sweeps.search.groups import Params, identity
from sweeps.search.samplers.window import TAIL, batch_size_of
from sweeps.spec.space import Choice, Searched, is_number
from sweeps.spec.sweep import Sweep

USUAL_SLOPE = 0.5  # between no scaling and linear scaling


class Spots(NamedTuple):
    lr: np.ndarray
    batch: np.ndarray  # 0 in the middle of the space
    others: np.ndarray  # a row a spot
    group: np.ndarray

    def take(self, which: np.ndarray) -> "Spots":
        return Spots(*(column[which] for column in self))

    @property
    def size(self) -> int:
        return len(self.lr)


class Guess(NamedTuple):
    """Where the best log learning rate is expected before any trial."""

    centre: float
    spread: float
    slope: float


def extremes(parameter: Searched) -> list[Any]:
    if isinstance(parameter, Choice):
        return list(parameter.choices)
    return [parameter.from_unit(TAIL), parameter.from_unit(1 - TAIL)]


class Chart:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        searched = sweep.space.searched
        self.lr_key = sweep.roles["lr"]
        self.lr = searched[self.lr_key]
        sizes = sweep.batch_size_extent()
        self.batch_key = sweep.roles["batch_size"] if sizes else None
        self._middle = math.log(sizes[0] * sizes[1]) / 2 if sizes else 0
        self._others = {key: _Feature(p) for key, p in searched.items() if key not in (self.lr_key, self.batch_key)}
        self.width = sum(feature.width for feature in self._others.values())
        rates = extremes(self.lr)
        self.bounds = math.log(min(rates)), math.log(max(rates))

    def row(self, params: Params, group: int) -> list[float] | None:
        """None for a trial that lacks a learning rate or batch size, or has a value with no place among today's."""
        lr, size = params.get(self.lr_key, 0), batch_size_of(self._sweep, params) if self.batch_key else 1
        if not (size and is_number(lr) and 0 < lr < math.inf):
            return None
        row = [math.log(lr), math.log(size) - self._middle, group]
        for key, feature in self._others.items():
            place = feature.place(params[key]) if key in params else feature.inactive
            if place is None:
                return None
            row += place
        return row

    def spots(self, rows: Sequence[Sequence[float]]) -> Spots:
        table = np.array(rows, dtype=float).reshape(len(rows), 3 + self.width)
        return Spots(table[:, 0], table[:, 1], table[:, 3:], table[:, 2])

    def window(self, batch: float) -> tuple[float, float]:
        """The log learning rates that are searched at a batch size until the evidence points elsewhere."""
        if not (self._sweep.lr_slide and self.batch_key):
            return self.bounds
        low, high = self._sweep.lr_window(math.exp(batch + self._middle))
        return math.log(low), math.log(high)

    def guess(self) -> Guess:
        low, high = self.window(0)
        rule = self._sweep.lr_rule
        spread = max((high - low) / 4, 0.5)
        size = math.exp(self._middle) if self.batch_key else batch_size_of(self._sweep, {})
        if rule is None or not size or not min(rule.base_lr, rule.base_batch_size) > 0:
            return Guess((low + high) / 2, spread, self._sweep.lr_slide or USUAL_SLOPE)
        centre = math.log(rule.base_lr) + rule.exponent * math.log(size / rule.base_batch_size)
        return Guess(min(max(centre, low), high), spread, rule.exponent)

    def nearest_lr(self, log_lr: float) -> Any:
        if isinstance(self.lr, Choice):
            return min(self.lr.choices, key=lambda choice: abs(math.log(choice) - log_lr))
        unit = self.lr.to_unit(math.exp(min(max(log_lr, self.bounds[0] - 1), self.bounds[1] + 1)))
        return self.lr.from_unit(min(max(unit, 0), math.nextafter(1, 0)))


class _Feature:
    """A number keeps its order; each value of any other choice is a dimension of its own."""

    def __init__(self, parameter: Searched) -> None:
        self._parameter = parameter
        self._places: dict[Any, list[float]] | None = None
        self.width = 1
        if isinstance(parameter, Choice):
            choices = list(parameter.choices)
            numbers = all(map(is_number, choices))
            if numbers or len(choices) <= 2:
                places = [[rank / max(len(choices) - 1, 1)] for rank in range(len(choices))]
            else:
                self.width, places = len(choices), (np.eye(len(choices)) / math.sqrt(2)).tolist()
            self._places = dict(zip(map(identity, sorted(choices) if numbers else choices), places, strict=True))
        self.inactive = None if parameter.when is None else [0.5 / self.width] * self.width

    def place(self, value: Any) -> list[float] | None:
        if self._places is not None:
            return self._places.get(identity(value))
        return [self._parameter.to_unit(value)] if self._parameter.contains(value) else None
