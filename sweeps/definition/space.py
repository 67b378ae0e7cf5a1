"""A search space: its parameters, and the constraints among them."""

import bisect
import contextlib
import graphlib
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from statistics import NormalDist
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from sweeps.core.errors import SpecError
from sweeps.core.values import is_number, packed, same_value, unpacked
from sweeps.definition.expressions import Inactive, Undefined, evaluate, holds, names_in
from sweeps.definition.grid import GridWalk

MAX_GRID = 200_000  # a parameter with more values than this counts as continuous
PROBES = 2000
_EDGE = 1e-12

Value = Annotated[Any, BeforeValidator(unpacked), PlainSerializer(packed, when_used="json")]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class _Parameter(Frozen):
    when: str | None = None
    flag: str | None = None
    false_flag: str | None = None
    new: bool = False
    spread: bool = False  # a list becomes several words
    omit_null: bool = False  # null leaves its option out


class Choice(_Parameter):
    kind: Literal["choice"] = "choice"
    choices: tuple[Value, ...]
    weights: tuple[float, ...] | None = None

    def from_unit(self, unit: float) -> Any:
        edges = self._edges()
        return self.choices[bisect.bisect_right(edges, min(unit, 1 - _EDGE) * edges[-1])]

    def to_unit(self, value: Any) -> float:
        """The middle of the value's share. Raises ValueError if it is not a choice."""
        index = [same_value(choice, value) for choice in self.choices].index(True)
        edges = [0, *self._edges()]
        return (edges[index] + edges[index + 1]) / 2 / edges[-1]

    def contains(self, value: Any) -> bool:
        return any(same_value(choice, value) for choice in self.choices)

    def grid(self) -> tuple[Any, ...]:
        return self.choices

    def _edges(self) -> list[float]:
        return list(itertools.accumulate(self.weights or [1.0] * len(self.choices)))


class Range(_Parameter):
    kind: Literal["range"] = "range"
    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None
    integer: bool = False

    def from_unit(self, unit: float) -> Any:
        value = _between(*self._span(), unit, self.log)
        return self._nearest(value) if self._stride else float(min(max(value, self.low), self.high))

    def to_unit(self, value: Any) -> float:
        return _share(*self._span(), value, self.log)

    def contains(self, value: Any) -> bool:
        if not (is_number(value) and self.low <= value <= self.high):
            return False
        return not self._stride or abs(self._nearest(value) - value) <= self._stride * 1e-9

    def grid(self) -> tuple[Any, ...] | None:
        if self.low == self.high:
            return (self.from_unit(0),)
        if not self._stride or self._last >= MAX_GRID:
            return None
        return _ladder(self.low, self._stride, range(self._last + 1), self.integer)

    @property
    def _stride(self) -> float:
        return self.step or int(self.integer)

    @property
    def _last(self) -> int:
        return math.floor((_exact(self.high) - _exact(self.low)) / _exact(self._stride))

    def _nearest(self, value: float) -> float:
        index = min(max(round((value - self.low) / self._stride), 0), self._last)
        return _rung(self.low, self._stride, index, self.integer)

    def _span(self) -> tuple[float, float]:
        """Half a step wider at each end, so that the end values are as likely as their neighbours."""
        if not self._stride:
            return self.low, self.high
        low = self.low - self._stride / 2
        return max(low, self.low / 2) if self.log else low, self.low + (self._last + 0.5) * self._stride


class Distribution(_Parameter):
    """The W&B distributions that a Range cannot express."""

    kind: Literal["distribution"] = "distribution"
    family: Literal["uniform", "log_uniform", "normal", "log_normal", "beta"]
    arguments: tuple[float, float]  # the bounds as values, or mu and sigma, or a and b
    q: int | float | None = None

    def from_unit(self, unit: float) -> Any:
        value = self._quantile(min(max(unit, _EDGE), 1 - _EDGE))
        return _rung(0, self.q, round(value / self.q), isinstance(self.q, int)) if self.q else value

    def to_unit(self, value: Any) -> float:
        if self.q:
            return (self._cumulative(value - self.q / 2) + self._cumulative(value + self.q / 2)) / 2
        return self._cumulative(value)

    def contains(self, value: Any) -> bool:
        if not (is_number(value) and math.isfinite(value)):
            return False
        if self.q:
            on_a_step = abs(value / self.q - round(value / self.q)) < 1e-9
            return on_a_step and self.from_unit(0) <= value <= self.from_unit(1)
        low, high = self._support()
        return bool(low <= value <= high)

    def grid(self) -> tuple[Any, ...] | None:
        low, high = self._support()
        if not self.q or (high - low) / self.q >= MAX_GRID:
            return None
        first, last = (round(self.from_unit(unit) / self.q) for unit in (0, 1))
        return _ladder(0, self.q, range(first, last + 1), isinstance(self.q, int))

    def _support(self) -> tuple[float, float]:
        fixed = {"normal": (-math.inf, math.inf), "log_normal": (0, math.inf), "beta": (0, 1)}
        return fixed.get(self.family, self.arguments)

    def _quantile(self, unit: float) -> float:
        if self.family == "beta":
            from scipy.special import betaincinv

            return float(betaincinv(*self.arguments, unit))
        if self.family.endswith("uniform"):
            return _between(*self.arguments, unit, self.family == "log_uniform")
        value = NormalDist(*self.arguments).inv_cdf(unit)
        return math.exp(value) if self.family == "log_normal" else value

    def _cumulative(self, value: float) -> float:
        low, high = self._support()
        if not low < value < high:
            return float(value >= high)
        if self.family == "beta":
            from scipy.special import betainc

            return float(betainc(*self.arguments, value))
        if self.family.endswith("uniform"):
            return _share(low, high, value, self.family == "log_uniform")
        return NormalDist(*self.arguments).cdf(math.log(value) if self.family == "log_normal" else value)


def _between(low: float, high: float, unit: float, log: bool) -> float:
    return low * (high / low) ** unit if log else low + (high - low) * unit


def _share(low: float, high: float, value: float, log: bool) -> float:
    if low == high:
        return 0.5
    if log:
        return math.log(value / low) / math.log(high / low) if value > 0 else 0.0
    return (value - low) / (high - low)


def _exact(number: float) -> Decimal:
    return Decimal(str(number))


def _rung(start: float, step: float, index: int, integer: bool) -> float:
    """In decimal, so that three steps of 0.1 are 0.3."""
    value = _exact(start) + index * _exact(step)
    return int(value) if integer else float(value)


@lru_cache(maxsize=256)
def _ladder(start: float, step: float, indices: range, integer: bool) -> tuple[float, ...]:
    return tuple(_rung(start, step, index, integer) for index in indices)


class Fixed(_Parameter):
    kind: Literal["fixed"] = "fixed"
    value: Value


class Computed(_Parameter):
    kind: Literal["computed"] = "computed"
    expr: str


Searched = Choice | Range | Distribution
Parameter = Annotated[Choice | Range | Distribution | Fixed | Computed, Field(discriminator="kind")]


def reads(parameter: Parameter) -> tuple[str, ...]:
    """The keys that its `when` and `expr` read."""
    condition = names_in(parameter.when) if parameter.when else ()
    return condition + names_in(parameter.expr) if isinstance(parameter, Computed) else condition


def extent(parameter: Parameter) -> list[float]:
    """Its smallest and largest number; empty if it has none, or is computed."""
    values: Iterable[Any] = ()
    if isinstance(parameter, Fixed | Choice):
        values = parameter.choices if isinstance(parameter, Choice) else [parameter.value]
    elif isinstance(parameter, Range) and not parameter.step:
        values = parameter.low, parameter.high
    elif not isinstance(parameter, Computed):
        values = parameter.from_unit(0), parameter.from_unit(1)
    numbers = [value for value in values if is_number(value)]
    return [min(numbers), max(numbers)] if numbers else []


class Space(Frozen):
    parameters: dict[str, Parameter]  # in the written order, which is the order of ${args}
    constraints: tuple[str, ...] = ()

    @property
    def searched(self) -> dict[str, Searched]:
        return {key: parameter for key, parameter in self.parameters.items() if isinstance(parameter, Searched)}

    @property
    def is_finite(self) -> bool:
        return all(parameter.grid() is not None for parameter in self.searched.values())

    def needs(self) -> dict[str, tuple[str, ...]]:
        """For each key, those that its `when` and `expr` read."""
        return {key: reads(parameter) for key, parameter in self.parameters.items()}

    def order(self) -> tuple[str, ...]:
        """The keys, each after those that its `when` or `expr` reads."""
        return _dependency_order(tuple(self.needs().items()))

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Every active parameter: searched, computed and fixed."""
        return self._resolve(params, strict=True)

    def defined(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """As `values`, but leaving out a parameter whose arithmetic has no answer."""
        return self._resolve(params, strict=False)

    def active(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """The drawn values without those whose `when` is false."""
        values = self.defined(drawn)
        return {key: values[key] for key in self.searched if key in values}

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether the arithmetic has answers and the constraints hold. One on an inactive parameter does."""
        try:
            values = self.values(params)
            return all(holds(constraint, values, if_inactive=True) for constraint in self.constraints)
        except Undefined:
            return False

    def cells(self) -> Iterator[dict[str, Any]]:
        """Each distinct allowed combination once, the last key changing fastest."""
        searched = self.searched
        grids = {key: searched[key].grid() for key in self.order() if key in searched}
        if endless := [key for key, grid in grids.items() if grid is None]:
            raise SpecError(f"a grid needs choices or a step for {', '.join(endless)}")
        for cell in GridWalk(self, grids).extend({}, 0):
            yield {key: cell[key] for key in searched if key in cell}

    def keys_in_expressions(self) -> set[str]:
        return set().union(*self.needs().values(), *map(names_in, self.constraints))

    def probes(self, held: Mapping[str, Any], also: Iterable[str] = ()) -> Iterator[dict[str, Any]]:
        """Draws that vary what expressions read and the keys in `also`, allowed or not, with `held` as given."""
        read = self.keys_in_expressions() | set(also)
        searched = self.searched
        start = {key: parameter.from_unit(0.5) for key, parameter in searched.items()} | dict(held)
        free = {key: parameter for key, parameter in searched.items() if key in read and key not in held}
        grids = [parameter.grid() or () for parameter in free.values()]
        if 0 < math.prod(map(len, grids)) <= 10 * PROBES:
            for combination in itertools.product(*grids):
                yield start | dict(zip(free, combination, strict=True))
            return
        generator = random.Random(0)
        for _ in range(PROBES):  # some units land on the very ends, where a tight constraint may leave its only room
            units = (min(max(generator.uniform(-0.1, 1.1), 0), 1) for _ in free)
            yield start | {key: free[key].from_unit(unit) for key, unit in zip(free, units, strict=True)}

    def _resolve(self, params: Mapping[str, Any], strict: bool) -> dict[str, Any]:
        values: dict[str, Any] = {}
        left_out = (Inactive,) if strict else (Inactive, Undefined)
        for key in self.order():
            parameter = self.parameters[key]
            with contextlib.suppress(*left_out):
                if parameter.when and not evaluate(parameter.when, values):
                    continue
                if isinstance(parameter, Computed):
                    values[key] = _without_float_noise(evaluate(parameter.expr, values))
                elif isinstance(parameter, Fixed):
                    values[key] = parameter.value
                elif key in params:
                    values[key] = params[key]
        return {key: values[key] for key in self.parameters if key in values}


def _without_float_noise(value: Any) -> Any:
    """0.1 * 3 is 0.3; a result with no such short form stays exact."""
    if isinstance(value, float) and math.isclose(short := float(f"{value:.10g}"), value, rel_tol=1e-15):
        return short
    return value


@lru_cache(maxsize=256)
def _dependency_order(graph: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[str, ...]:
    needs = dict(graph)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        raise SpecError(f"parameters depend on each other in a circle: {' -> '.join(error.args[1])}") from None
    ordered: dict[str, None] = {}

    def place(key: str) -> None:
        if key in needs and key not in ordered:
            for needed in needs[key]:
                place(needed)
            ordered[key] = None

    for key in needs:
        place(key)
    return tuple(ordered)
