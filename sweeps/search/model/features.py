"""Settings as points of a unit cube, for any kind of parameter."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sweeps.core.values import identity, is_number
from sweeps.definition.space import Choice, Searched

MOST_DIMENSIONS = 16  # of one choice; a longer list is taken in its written order
MOST_STEPS = 64  # a range with more counts as continuous


class Feature:
    """A number keeps its order; each value of any other choice is a dimension of its own."""

    def __init__(self, parameter: Searched) -> None:
        self._parameter = parameter
        grid = parameter.grid() or ()
        values = list(grid) if isinstance(parameter, Choice) or len(grid) <= MOST_STEPS else []
        self._numbers = sorted(values) if all(map(is_number, values)) else []
        self._units = np.array([parameter.to_unit(value) for value in values])
        if not isinstance(parameter, Choice):
            self._table = self._units[:, None]
        elif self._numbers or not 2 < len(values) <= MOST_DIMENSIONS:
            ranks = np.argsort(np.argsort(values)) if self._numbers else np.arange(len(values))
            self._table = ranks[:, None] / max(len(values) - 1, 1)
        else:
            self._table = np.eye(len(values)) / math.sqrt(2)
        self._places = dict(zip(map(identity, values), self._table.tolist(), strict=True))
        self.width = self._table.shape[1]
        self.middle = [0.5 / self.width] * self.width
        self.inactive = None if parameter.when is None else self.middle

    def place(self, value: Any) -> list[float] | None:
        """A number that the space does not offer, from an old or imported trial, still has a place."""
        if (known := self._places.get(identity(value))) or not (is_number(value) and math.isfinite(value)):
            return known
        if not isinstance(self._parameter, Choice):
            return [min(max(self._parameter.to_unit(value), -1), 2)]
        if not self._numbers:
            return None
        return [float(np.interp(value, self._numbers, np.linspace(0, 1, len(self._numbers))))]

    def snap(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draws from 0 to 1, moved to the nearest of the parameter's values, and their places."""
        if not len(self._units):
            return units, units[:, None]
        nearest = np.searchsorted((self._units[1:] + self._units[:-1]) / 2, units)
        return self._units[nearest], self._table[nearest]


class Features:
    def __init__(self, parameters: Mapping[str, Searched]) -> None:
        self.of = {key: Feature(parameter) for key, parameter in parameters.items()}
        self.keys = np.repeat(np.arange(len(self.of)), [feature.width for feature in self.of.values()])  # by column

    def row(self, params: Mapping[str, Any], lenient: bool = False) -> list[float] | None:
        """None for a trial that lacks a parameter, or has a value with no place among today's, unless `lenient`."""
        row: list[float] = []
        for key, feature in self.of.items():
            place = feature.place(params[key]) if key in params else feature.inactive
            if place is None and not (lenient and key not in params):
                return None
            row += place or feature.middle
        return row
