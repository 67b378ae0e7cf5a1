"""The `parameters` of a W&B sweep file."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from sweeps.core.errors import SpecError, did_you_mean
from sweeps.core.values import same_value
from sweeps.definition.space import Choice, Distribution, Fixed, Parameter, Range
from sweeps.definition.validation import Keys, ValidationErrors, at, describe, shown
from sweeps.sweep_file.entries import checked_choices
from sweeps.sweep_file.sections import as_number, plain

_BOUNDED = ("uniform", "log_uniform", "log_uniform_values")
_SHAPED = {"normal": {"mu": 0, "sigma": 1}, "log_normal": {"mu": 0, "sigma": 1}, "beta": {"a": 1, "b": 1}}
_KEYS = {
    "constant": ("value",),
    "categorical": ("values", "probabilities"),
    "categorical_w_probabilities": ("values", "probabilities"),
    **dict.fromkeys((*_BOUNDED, "int_uniform", "inv_log_uniform", "inv_log_uniform_values"), ("min", "max")),
    **{f"q_{name}": ("min", "max", "q") for name in _BOUNDED},
    **{name: tuple(defaults) for name, defaults in _SHAPED.items()},
    **{f"q_{name}": (*defaults, "q") for name, defaults in _SHAPED.items()},
}
MAX_EXPONENT = 690


def translate_parameters(
    section: Any, grid: bool, warnings: list[str]
) -> tuple[dict[str, Parameter], dict[str, tuple[str, ...]]]:
    """The parameters by dotted key, and the path of each nested one."""
    space: dict[str, Parameter] = {}
    nested = {}
    for keys, entry in _leaves(section, ("parameters",)):
        path = tuple(map(str, keys[1::2]))
        key = ".".join(path)
        notes: list[str] = []
        with at(*keys):
            if key in space:
                raise SpecError(f"{key} is both a dotted name and a nested parameter; keep one")
            space[key] = _parameter(entry, grid, notes)
        warnings += [describe(keys, note) for note in notes]
        if len(path) > 1:
            nested[key] = path
    return space, nested


def _leaves(section: Any, keys: Keys) -> Iterator[tuple[Keys, Mapping[str, Any]]]:
    if not isinstance(section, Mapping) or not section:
        raise ValidationErrors((keys, "must name at least one parameter, as in lr: {values: [0.01, 0.1]}"))
    for name, entry in section.items():
        here = (*keys, str(name))
        if not isinstance(entry, Mapping):
            word = "values" if isinstance(entry, list) else "value"
            raise ValidationErrors((here, f"in a W&B file a parameter is a mapping; write {{{word}: {shown(entry)}}}"))
        if list(entry) == ["parameters"]:
            yield from _leaves(entry["parameters"], (*here, "parameters"))
        else:
            yield here, entry


def _parameter(entry: Mapping[str, Any], grid: bool, notes: list[str]) -> Parameter:
    name = entry.get("distribution") or _inferred(entry)
    if not isinstance(name, str) or name not in _KEYS:
        raise SpecError(f"{shown(name)} is no W&B distribution.{did_you_mean(str(name), _KEYS)}")
    if missing := [key for key in _KEYS[name] if key in ("value", "values", "min", "max") and key not in entry]:
        raise SpecError(f"{name} needs {' and '.join(missing)}")
    if unused := [str(key) for key in entry if key not in (*_KEYS[name], "distribution")]:
        notes.append(f"{name} has no use for {', '.join(unused)}.{did_you_mean(unused[0], ['distribution'])}")
    if name == "constant":
        return Fixed(value=plain(entry["value"]))
    if grid and (name not in ("categorical", "int_uniform", "q_uniform") or "probabilities" in entry):
        raise SpecError("a grid takes a value, unweighted values, int_uniform or q_uniform; or use method: random")
    if name.startswith("categorical"):
        return _categorical(entry, notes)
    numbers = {key: _number(entry, key) for key in _KEYS[name] if key in entry}
    q = numbers.get("q", 1.0) if name.startswith("q_") else None
    if q is not None and q <= 0:
        raise SpecError(f"q must be above 0, not {q}")
    family = name.removeprefix("q_")
    if family in _SHAPED:
        return _shaped(family, numbers, q)
    if numbers["min"] >= numbers["max"]:
        raise SpecError(f"min ({numbers['min']}) must be below max ({numbers['max']})")
    if family == "log_uniform" and 0 < numbers["min"] < numbers["max"] <= 1:
        low, high = math.exp(numbers["min"]), math.exp(numbers["max"])
        notes.append(f"{name} takes exponents, so this is {low:.4g} to {high:.4g}. Did you mean '{name}_values'?")
    return _bounded(family, numbers["min"], numbers["max"], q, grid)


def _number(entry: Mapping[str, Any], key: str) -> int | float:
    try:
        return as_number(entry[key])
    except SpecError as error:
        raise SpecError(f"{key} {error}") from None


def _inferred(entry: Mapping[str, Any]) -> str:
    if "values" in entry or "value" in entry:
        return "categorical" if "values" in entry else "constant"
    if "min" in entry and "max" in entry:
        return "int_uniform" if all(isinstance(_number(entry, key), int) for key in ("min", "max")) else "uniform"
    hint = next(filter(None, (did_you_mean(str(key), ("value", "values", "parameters")) for key in entry)), "")
    raise SpecError(f"needs value, values, min and max, a distribution, or nothing but nested parameters.{hint}")


def _categorical(entry: Mapping[str, Any], notes: list[str]) -> Choice:
    values, weights = plain(entry["values"]), entry.get("probabilities")
    if not isinstance(values, list):
        raise SpecError(f"values must be a list, not {shown(values)}; a single one is written as value")
    if weights is not None:
        weights = [float(as_number(weight)) for weight in weights] if isinstance(weights, list) else []
        if len(weights) != len(values) or min(weights, default=0) < 0 or abs(sum(weights) - 1) > 1e-6:
            raise SpecError("probabilities must hold one number for each value, and sum to 1")
    choices: list[Any] = []
    totals: list[float] = []
    for value, weight in zip(values, weights or [1.0] * len(values), strict=True):
        if (index := next((i for i, seen in enumerate(choices) if same_value(seen, value)), None)) is not None:
            totals[index] += weight
            notes.append(f"{shown(value)} is listed again: it is drawn more often, but a grid runs it once")
        elif weight:
            choices.append(value)
            totals.append(weight)
    return Choice(choices=checked_choices(choices), weights=tuple(totals) if len(set(totals)) > 1 else None)


def _shaped(family: Any, numbers: Mapping[str, float], q: float | None) -> Distribution:
    given = {key: numbers.get(key, default) for key, default in _SHAPED[family].items()}
    if bad := [key for key, value in given.items() if key != "mu" and value <= 0]:
        raise SpecError(f"{bad[0]} must be above 0, not {given[bad[0]]}")
    first, second = given.values()
    if family == "log_normal" and abs(first) + 8 * second > MAX_EXPONENT:
        raise SpecError("mu and sigma are those of the logarithm, and these overflow")
    return Distribution(family=family, arguments=(first, second), q=q)


def _bounded(family: str, low: float, high: float, q: float | None, grid: bool) -> Parameter:
    if family == "int_uniform":
        if low != int(low) or high != int(high):
            raise SpecError("int_uniform needs whole numbers for min and max")
        return Range(low=int(low), high=int(high), integer=True)
    if grid and q:  # W&B's grid counts from min and leaves max out
        start, stop, step = (Decimal(str(number)) for number in (low, high, q))
        last = start + (math.ceil((stop - start) / step) - 1) * step
        cast = int if isinstance(q, int) and low == int(low) else float
        return Range(low=cast(low), high=cast(last), step=q, integer=cast is int)
    if family.endswith("log_uniform"):
        if max(abs(low), abs(high)) > MAX_EXPONENT:
            raise SpecError(f"min and max are exponents here, and these overflow. Did you mean '{family}_values'?")
        low, high = (math.exp(-high), math.exp(-low)) if family.startswith("inv") else (math.exp(low), math.exp(high))
    log = family != "uniform"
    if log and low <= 0:
        raise SpecError(f"{family} needs a min above 0, not {low}")
    if q:
        return Distribution(family="log_uniform" if log else "uniform", arguments=(low, high), q=q)
    return Range(low=float(low), high=float(high), log=log)
