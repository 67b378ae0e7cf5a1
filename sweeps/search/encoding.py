"""Trials as points: a log learning rate, a log batch size, and the other parameters between 0 and 1."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sweeps.core.values import identity
from sweeps.definition.space import Choice, Searched, is_number
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group, Params
from sweeps.search.window import batch_size_of, lr_extent

MOST_DIMENSIONS = 16  # of one choice; a longer list is taken in its written order


class Spots(NamedTuple):
    lr: np.ndarray  # 0 in a sweep that searches none
    batch: np.ndarray  # 0 in the middle of the space
    others: np.ndarray  # a row a spot
    group: np.ndarray

    def take(self, which: np.ndarray) -> "Spots":
        return Spots(*(column[which] for column in self))

    @property
    def size(self) -> int:
        return len(self.lr)


class Encoding:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        sizes = sweep.batch_size_extent()
        self.lr_key = sweep.roles["lr"] if lr_extent(sweep) else ""
        self.batch_key = sweep.roles["batch_size"] if sizes else ""
        self.middle = math.log(sizes[0] * sizes[1]) / 2 if sizes else 0
        searched = sweep.space.searched
        self._others = {key: _Feature(p) for key, p in searched.items() if key not in (self.lr_key, self.batch_key)}
        self.width = sum(feature.width for feature in self._others.values())

    def row(self, params: Params, group: int) -> list[float] | None:
        """None for a trial that lacks a parameter, or has a value with no place among today's."""
        lr = params.get(self.lr_key, 0) if self.lr_key else 1
        size = batch_size_of(self._sweep, params) if self.batch_key else 1
        if not (size and is_number(lr) and 0 < lr < math.inf):
            return None
        row = [math.log(lr), math.log(size) - self.middle, group]
        for key, feature in self._others.items():
            place = feature.place(params[key]) if key in params else feature.inactive
            if place is None:
                return None
            row += place
        return row

    def spots(self, rows: Sequence[Sequence[float]]) -> Spots:
        table = np.array(rows, dtype=float).reshape(len(rows), 3 + self.width)
        return Spots(table[:, 0], table[:, 1], table[:, 3:], table[:, 2])

    def place(self, group: Group, settings: Iterable[Params]) -> Spots:
        """The spots of those settings that have one."""
        return self.spots([row for params in settings if (row := self.row(params, group.index))])


class _Feature:
    """A number keeps its order; each value of any other choice is a dimension of its own."""

    def __init__(self, parameter: Searched) -> None:
        self._parameter = parameter
        self._places: dict[Any, list[float]] | None = None
        self.width = 1
        if isinstance(parameter, Choice):
            choices = list(parameter.choices)
            numbers = all(map(is_number, choices))
            if numbers or len(choices) <= 2 or len(choices) > MOST_DIMENSIONS:
                places = [[rank / max(len(choices) - 1, 1)] for rank in range(len(choices))]
            else:
                self.width, places = len(choices), (np.eye(len(choices)) / math.sqrt(2)).tolist()
            self._places = dict(zip(map(identity, sorted(choices) if numbers else choices), places, strict=True))
        self.inactive = None if parameter.when is None else [0.5 / self.width] * self.width

    def place(self, value: Any) -> list[float] | None:
        if self._places is not None:
            return self._places.get(identity(value))
        return [self._parameter.to_unit(value)] if self._parameter.contains(value) else None
