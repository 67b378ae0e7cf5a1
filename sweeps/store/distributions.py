"""A trial's parameters as Optuna stores them."""

import json
import math
import statistics
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)

from sweeps.core.values import WholeFloat, is_number
from sweeps.definition.space import Choice, Range, Searched, Space

# Where the bounds of an unbounded distribution are drawn.
TAIL = 1e-9


class StudySpace:
    """Gives every trial the same distributions, wide enough for today's space and for all earlier values."""

    def __init__(self, space: Space, earlier: Iterable[Mapping[str, Any]], for_plots: bool = False) -> None:
        """`for_plots` is for a study that is only shown. In a stored one, a choice stays a choice."""
        self._searched, self._for_plots = space.searched, for_plots
        self._values: dict[str, list[Any]] = {}
        for params in earlier:
            for key, value in params.items():
                self._values.setdefault(key, []).append(_scalar(value))
        self._distributions: dict[str, BaseDistribution] = {}
        self._as_json: dict[str, str] = {}

    def cover(self, params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        """A trial's values, and the distributions that hold them."""
        scalars = {key: _scalar(value) for key, value in params.items()}
        for key, value in scalars.items():
            if key not in self._distributions or not _holds(self._distributions[key], value):
                self._values.setdefault(key, []).append(value)
                found = _covering(self._searched.get(key), self._values[key])
                self._distributions[key] = _in_order(found) if self._for_plots else found
                self._as_json[key] = distribution_to_json(found)
        return scalars, {key: self._distributions[key] for key in scalars}

    def encode(self, params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """The fields of a new trial's journal entry."""
        scalars, distributions = self.cover(params)
        return {
            "distributions": {key: self._as_json[key] for key in scalars},
            "params": {key: distributions[key].to_internal_repr(value) for key, value in scalars.items()},
        }


class _WithZero(FloatDistribution):
    """The dashboard's plots take a 0 for a missing value, and drop the trial."""

    def to_internal_repr(self, param_value_in_external_repr: float) -> float:
        return float(param_value_in_external_repr) or sys.float_info.min


def _in_order(distribution: BaseDistribution) -> BaseDistribution:
    """The dashboard sorts choices as text: 128, 16, 256, 32. It gets such numbers as a range."""
    choices: Any = distribution.choices if isinstance(distribution, CategoricalDistribution) else ()
    if not all(is_number(one) and math.isfinite(one) for one in choices) or sorted(choices) == sorted(choices, key=str):
        return distribution
    low, high = min(choices), max(choices)
    if 0 in choices:
        return _WithZero(low, high)
    kind = IntDistribution if all(isinstance(one, int) for one in choices) else FloatDistribution
    return kind(low, high, log=low > 0 and statistics.median(choices) < 0.42 * (low + high))


def _scalar(value: Any) -> Any:
    """Optuna's choices are scalars, so a list or a mapping is stored as JSON text."""
    if isinstance(value, WholeFloat):  # Optuna would take it for the equal int beside it
        return repr(value)
    return value if value is None or isinstance(value, bool | int | float | str) else json.dumps(value, default=str)


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        if not is_number(value) or not distribution.low <= value <= distribution.high:
            return False
        steps = (value - distribution.low) / distribution.step if distribution.step else 0
        return abs(steps - round(steps)) < 1e-8
    return isinstance(distribution, CategoricalDistribution) and value in distribution.choices


def _covering(parameter: Searched | None, values: list[Any]) -> BaseDistribution:
    if parameter is None or isinstance(parameter, Choice) or not all(map(is_number, values)):
        choices = [_scalar(choice) for choice in parameter.choices] if isinstance(parameter, Choice) else []
        return CategoricalDistribution(list(dict.fromkeys([*choices, *values])))
    if isinstance(parameter, Range):
        ends, log, step = [parameter.low, parameter.high], parameter.log, parameter.step
        integer = parameter.integer
    else:
        ends, log, step = [parameter.from_unit(TAIL), parameter.from_unit(1 - TAIL)], "log" in parameter.family, None
        integer = isinstance(parameter.q, int)
    low, high = min(*ends, *values), max(*ends, *values)
    log = log and low > 0
    if log or (
        step and any(abs((value - low) / step - round((value - low) / step)) > 1e-9 for value in (high, *values))
    ):
        step = None
    if integer and all(isinstance(value, int) for value in values):
        return IntDistribution(int(low), int(high), log=log, step=int(step or 1))
    return FloatDistribution(low, high, log=log)
