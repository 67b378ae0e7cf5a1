"""From the text of a field's numbers to its value."""

import math

from sweeps.metrics.log_parser.skeleton import slot
from sweeps.metrics.log_parser.statement import Field

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3}
_SECONDS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
_SECONDS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0)
_SECONDS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0)
_SCALES: list[dict[str, float]] = [
    _SECONDS,
    {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9},
    {"kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
]


def number(text: str) -> float:
    return float(text.replace(",", ""))


def counter(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        value = number(text)
        return int(value) if value.is_integer() else value if math.isfinite(value) else 0


def scale(unit: str | None, into: str | None) -> float:
    """What turns `750ms` into the `s` that its series began in."""
    (unit, _, per), (into, _, into_per) = (unit or "").partition("/"), (into or "").partition("/")
    for sizes in _SCALES:
        if unit in sizes and into in sizes and per == into_per:
            return sizes[unit] / sizes[into]
    return 1


def computed(field: Field, numbers: list[str], unit: str | None) -> float:
    value = number(numbers[slot(field.mark)])
    if field.over:
        total = number(numbers[slot(field.over)])
        return value / total if total else math.nan
    return value * scale(field.unit, unit) + sum(number(numbers[slot(m)]) * scale(u, unit) for m, u in field.more)
