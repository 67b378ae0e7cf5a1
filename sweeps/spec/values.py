"""Parameters' values: how they compare, and how they pass through JSON unchanged."""

from collections.abc import Hashable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

_PAIRS = "$pairs"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def same_value(one: Any, other: Any) -> bool:
    """Equality in which true is not 1."""
    return isinstance(one, bool) == isinstance(other, bool) and hashable(one) == hashable(other)


def hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


def packed(value: Any) -> Any:
    """JSON would turn the keys of `{0: 1.0, 1: 5.0}` into text."""
    if isinstance(value, dict):
        items = {key: packed(item) for key, item in value.items()}
        return items if all(isinstance(key, str) for key in items) else {_PAIRS: list(map(list, items.items()))}
    return [packed(item) for item in value] if isinstance(value, list) else value


def unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: unpacked(item) for key, item in (value[_PAIRS] if _PAIRS in value else value.items())}
    return [unpacked(item) for item in value] if isinstance(value, list) else value


Value = Annotated[Any, BeforeValidator(unpacked), PlainSerializer(packed, when_used="json")]
