"""Parameters' values: how they compare, and how they pass through JSON unchanged."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

_PAIRS, _FLOAT = "$pairs", "$float"


class WholeFloat(float):
    """The 1.0 of the choices [1, 1.0], which to scikit-learn, say, are one feature and all of them."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def identity(value: Any) -> Hashable:
    """Equal for settings that a trainer cannot tell apart: 128 and 128.0, or 0.3 and 0.1 + 0.2, but not 1 and True."""
    if isinstance(value, Mapping):
        return frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(identity, value))
    if isinstance(value, bool):
        return bool, value
    if isinstance(value, WholeFloat):
        return float, repr(value)
    if isinstance(value, float) and not value.is_integer():
        return float(f"{value:.13g}") if math.isfinite(value) else (float, repr(value))
    return value


def same_value(one: Any, other: Any) -> bool:
    return identity(one) == identity(other)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """With the function applied to whatever in it is neither a list nor a mapping."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return [mapped(function, item) for item in value] if isinstance(value, list) else function(value)


def packed(value: Any) -> Any:
    """JSON would turn the keys of `{0: 1.0, 1: 5.0}` into text."""
    if isinstance(value, WholeFloat):
        return {_FLOAT: float(value)}
    if isinstance(value, dict):
        items = {key: packed(item) for key, item in value.items()}
        return items if all(isinstance(key, str) for key in items) else {_PAIRS: list(map(list, items.items()))}
    return [packed(item) for item in value] if isinstance(value, list) else value


def unpacked(value: Any) -> Any:
    if isinstance(value, dict) and _FLOAT in value:
        return WholeFloat(value[_FLOAT])
    if isinstance(value, dict):
        return {key: unpacked(item) for key, item in (value[_PAIRS] if _PAIRS in value else value.items())}
    return [unpacked(item) for item in value] if isinstance(value, list) else value
