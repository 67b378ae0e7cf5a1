"""What to search for a key other than the learning rate, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

from sweeps.configs.deriving.kinds import is_run_length
from sweeps.configs.roles import is_number
from sweeps.configs.words import split_key, vocabulary, words
from sweeps.core.errors import SpecError
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Role

Domain = tuple[Choice | Range, str]

_PRECISION_PAIRS = {
    32: 16,
    "32": "16",
    "32-true": "16-mixed",
    "fp32": "fp16",
    "float32": "float16",
    "no": "fp16",
    "O0": "O1",
    0: 1,
}
_FULL_PRECISION = {half: full for full, half in reversed(_PRECISION_PAIRS.items())} | {
    "bf16-mixed": "32-true",
    "bf16-true": "32-true",
    "bfloat16": "float32",
    "O2": "O0",
}
_BELOW_ONE = vocabulary("dropout drop prob probability p smoothing ratio rate fraction momentum beta gamma decay")
_FRACTIONS = vocabulary("ratio fraction frac proportion portion prop pct")


def distinct(values: Sequence[Any]) -> list[Any]:
    """Sorted where they can be. True is not 1, but 1.0 is."""
    seen: dict[Any, Any] = {}
    for value in values:
        seen.setdefault(value if is_number(value) else repr(value), value)
    return sorted(seen.values(), key=lambda value: (0, value, "") if is_number(value) else (1, 0, str(value)))


def domain(key: str, role: Role | None, values: Sequence[Any], base: Mapping[str, Any]) -> Domain:
    known = distinct(values)
    if len(known) > 1:
        return _between(known) if role is None else (Choice(choices=tuple(known)), "the variants' own values")
    (value,) = known
    if isinstance(value, bool):
        return Choice(choices=(False, True)), "off and on"
    if role == "amp" and (other := (_PRECISION_PAIRS | _FULL_PRECISION).get(value)) is not None:
        return Choice(choices=tuple(distinct([value, other]))), "full and mixed precision"
    if role == "warmup" and is_number(value):
        return _warmups(key, value, base)
    if is_number(value) and value > 0:
        return _around(key, value, whole=role == "batch_size" or isinstance(value, int))
    raise SpecError(
        f"derive: {key} is {value!r} in every variant, which gives nothing to search around. "
        "List its choices or its range under `space`."
    )


def _between(known: list[Any]) -> Domain:
    if not all(map(is_number, known)) or all(isinstance(value, int) for value in known):
        return Choice(choices=tuple(known)), "the variants' own values"
    low, high = float(known[0]), float(known[-1])
    if low == 0 and high < 0.05:  # a linear range would never try the small ones
        return Choice(choices=tuple(known)), "the variants' own values"
    return Range(low=low, high=high, log=low > 0 and high / low >= 4), "the span of the variants' values"


def _around(key: str, value: float, whole: bool) -> Domain:
    reason = f"around its one value, {value}"
    if whole:
        sizes = (1, 2, 4) if value == 1 else (int(value) // 2, int(value), int(value) * 2)
        return Choice(choices=sizes), reason
    if 0.8 <= value < 1:  # a momentum or a decay: what matters is its distance from one
        return Range(low=round(1 - (1 - value) * 2, 10), high=round(1 - (1 - value) / 4, 10)), reason
    if 0.05 <= value <= 1 and not _BELOW_ONE.isdisjoint(split_key(key)[1]) and "weight" not in words(key):
        return Range(low=value / 4, high=min(value * 2, (1 + value) / 2)), reason
    return Range(low=float(f"{value / 10:.10g}"), high=float(f"{value * 10:.10g}"), log=True), reason


def _warmups(key: str, value: float, base: Mapping[str, Any]) -> Domain:
    fraction = not _FRACTIONS.isdisjoint(words(key)) or 0 < value < 1
    in_epochs = _in_epochs(key)
    lengths = [
        length
        for other, length in base.items()
        if is_run_length(other) and _in_epochs(other) == in_epochs and "time" not in words(other) and is_number(length)
    ]
    length = 1 if fraction and not in_epochs else max(lengths, default=0)
    if value <= 0:
        usual = length / 20 if length > 0 else 5 if in_epochs else 500
        middle = usual if fraction else type(value)(max(1, round(usual)))
    else:
        middle = value
    longer = 2 * middle if length <= 0 or 2 * middle < length else type(middle)(middle / 2)
    return Choice(choices=tuple(distinct([min(value, value * 0), middle, longer]))), f"none, and around {middle}"


def _in_epochs(key: str) -> bool:
    return not {"epoch", "epochs", "ep"}.isdisjoint(words(key))
