"""Trials as points: a log learning rate, a log batch size, and the other parameters between 0 and 1."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sweeps.core.values import is_number
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group, Params
from sweeps.search.model.features import Features
from sweeps.search.window import batch_size_of, lr_extent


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
        apart = (self.lr_key, self.batch_key, *ranking.seed_keys(sweep))
        self._others = Features({key: p for key, p in sweep.space.searched.items() if key not in apart})
        self.width = len(self._others.keys)

    def row(self, params: Params, group: int) -> list[float] | None:
        """None for a trial that lacks a parameter, or has a value with no place among today's."""
        lr = params.get(self.lr_key, 0) if self.lr_key else 1
        size = batch_size_of(self._sweep, params) if self.batch_key else 1
        if not (size and is_number(lr) and 0 < lr < math.inf):
            return None
        others = self._others.row(params)
        return None if others is None else [math.log(lr), math.log(size) - self.middle, group, *others]

    def spots(self, rows: Sequence[Sequence[float]]) -> Spots:
        table = np.array(rows, dtype=float).reshape(len(rows), 3 + self.width)
        return Spots(table[:, 0], table[:, 1], table[:, 3:], table[:, 2])

    def place(self, group: Group, settings: Iterable[Params]) -> Spots:
        """The spots of those settings that have one."""
        return self.spots([row for params in settings if (row := self.row(params, group.index))])
