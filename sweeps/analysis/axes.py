"""A parameter's values as numbers that a model can take."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.space import Distribution, Range
from sweeps.definition.sweep import Sweep


@dataclass(frozen=True)
class Dimension:
    key: str
    values: tuple[Any, ...]  # each value tried, once; in order if they are numbers
    numeric: bool
    log: bool

    def stretch(self, value: float) -> float:
        return math.log(value) if self.log else value

    def unstretch(self, place: float) -> float:
        return math.exp(place) if self.log else place

    @property
    def width(self) -> float:
        return self.stretch(self.values[-1]) - self.stretch(self.values[0])

    def encode(self, value: Any) -> list[float]:
        """A number as its place in the range tried, from -0.5 to 0.5; anything else as one switch for each value."""
        if not self.numeric:
            return [0.5 * (identity(value) == identity(tried)) for tried in self.values]
        if value is None:  # its `when` is false
            return [0.0]
        return [(self.stretch(value) - self.stretch(self.values[0])) / self.width - 0.5]


def axis_of(sweep: Sweep, key: str, records: Sequence[TrialRecord]) -> Dimension:
    tried: dict[Hashable, Any] = {
        identity(record.params[key]): record.params[key] for record in records if key in record.params
    }
    values = list(tried.values())
    if len(values) < 3 or not all(is_number(value) and math.isfinite(value) for value in values):
        return Dimension(key, tuple(values), numeric=False, log=False)
    values.sort()
    return Dimension(key, tuple(values), numeric=True, log=values[0] > 0 and _is_logarithmic(sweep, key, values))


def _is_logarithmic(sweep: Sweep, key: str, values: Sequence[float]) -> bool:
    parameter = sweep.space.parameters.get(key)
    if key in (sweep.roles.get("lr"), sweep.roles.get("batch_size")):
        return True
    if isinstance(parameter, Range):
        return parameter.log
    if isinstance(parameter, Distribution):
        return parameter.family.startswith("log")
    middle = statistics.median(values)
    return middle < 0.42 * (values[0] + values[-1])  # choices that crowd at the low end
