"""The rule that ties learning rate to batch size, and the range searched around it."""

import math
import statistics
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.space import Range
from sweeps.definition.sweep import LrRule

NAMED_RULES = {"sqrt": 0.5, "linear": 1.0}
ROOM = 4  # times, on either side of every rate that the window must hold
MIN_WIDTH = 64
TOLERANCE = math.log(1.12)  # people round their rates to two digits
MIN_FOLLOWING = 0.8


class LrPoint(NamedTuple):
    batch_size: float
    lr: float


def fit_rule(points: Sequence[LrPoint], preferred: LrPoint | None) -> LrRule | None:
    """The rule that the variants follow, if they follow one. It is anchored at `preferred` if that is on it."""
    for exponent in (*NAMED_RULES.values(), _own_exponent(points)):
        if exponent and (following := _following(points, exponent)):
            anchor = preferred if preferred in following else min(following)
            return LrRule(exponent=exponent, base_lr=anchor.lr, base_batch_size=anchor.batch_size)
    return None


def stated_exponent(rule: str | float) -> float | None:
    """None for `auto`."""
    known = {"auto": None, "none": 0.0, **NAMED_RULES}
    if not isinstance(rule, str):
        return float(rule)
    if rule not in known:
        raise SpecError(f"lr_rule {rule!r} is not auto, linear, sqrt, none or a number.{did_you_mean(rule, known)}")
    return known[rule]


def envelope(points: Sequence[LrPoint], anchor: LrPoint, sizes: Sequence[float], slide: float) -> Range:
    """At each of the sizes, the window holds the variants' rates and both named rules, with room on either side."""
    smallest = min(sizes)
    origins = {anchor, LrPoint(smallest, anchor.lr * (smallest / anchor.batch_size) ** slide)} if slide else {anchor}
    scaled = [
        LrPoint(size, origin.lr * (size / origin.batch_size) ** exponent)
        for origin in origins
        for size in sizes
        for exponent in NAMED_RULES.values()
    ]
    # A variant whose batch size is not searched still runs as a baseline, at the nearest one that is.
    own = [LrPoint(min(max(point.batch_size, smallest), max(sizes)), point.lr) for point in (*points, anchor)]
    levels = [point.lr / point.batch_size**slide for point in (*scaled, *own)]
    room = max(ROOM, math.sqrt(MIN_WIDTH * min(levels) / max(levels)))
    factors = [size**slide for size in sizes]
    low, high = min(levels) / room * min(factors), max(levels) * room * max(factors)
    return Range(low=_rounded(low, ROUND_FLOOR), high=_rounded(high, ROUND_CEILING), log=True)


def _following(points: Sequence[LrPoint], exponent: float) -> list[LrPoint]:
    if len({point.batch_size for point in points}) < 2:
        return []
    levels = [math.log(point.lr / point.batch_size**exponent) for point in points]
    middle = statistics.median(levels)
    following = [point for point, level in zip(points, levels, strict=True) if abs(level - middle) <= TOLERANCE]
    sizes = {point.batch_size for point in following}
    if len(sizes) < 2 or len(following) < len(points) * (MIN_FOLLOWING if len(sizes) > 2 else 1):
        return []
    # Over a narrow span of batch sizes the tolerance would admit any exponent.
    return following if abs(_slope(following) - exponent) <= 0.07 else []


def _own_exponent(points: Sequence[LrPoint]) -> float | None:
    """Any two points lie on some rule, so an exponent without a name needs three."""
    if len({point.batch_size for point in points}) < 3:
        return None
    exponent = round(_slope(points), 2)
    return exponent if 0.2 <= exponent <= 1.5 else None


def _slope(points: Sequence[LrPoint]) -> float:
    sizes, rates = zip(*((math.log(size), math.log(lr)) for size, lr in set(points)), strict=True)
    return statistics.linear_regression(sizes, rates).slope


def _rounded(value: float, direction: str) -> float:
    return float(Context(prec=2, rounding=direction).create_decimal(f"{value:.10g}"))
