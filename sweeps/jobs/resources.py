"""What a trial occupies, which may follow its parameters."""

import math
from collections.abc import Mapping
from typing import Any

from sweeps.core.job import Resources
from sweeps.core.values import is_number
from sweeps.definition.expressions import Inactive, evaluate, names_in
from sweeps.definition.sweep import Sweep
from sweeps.definition.validation import ValidationErrors, at

_RULES = {
    "gpus": (
        lambda n: n == 0 or 0.0001 <= n < 1 or (n >= 1 and n == int(n)),
        "0, a fraction below 1 or a whole number",
    ),
    "cpus": (lambda n: n == 0 or n >= 0.0001, "0 or more"),
    "nodes": (lambda n: n >= 1 and n == int(n), "a whole number from 1"),
}


def needs_of(sweep: Sweep, values: Mapping[str, Any], has_gpus: bool) -> Resources:
    resources = sweep.resources
    return Resources(
        gpus=int(has_gpus) if resources.gpus is None else _amount("gpus", resources.gpus, values),
        cpus=None if resources.cpus is None else _amount("cpus", resources.cpus, values),
        nodes=int(_amount("nodes", resources.nodes, values)),
        custom=tuple(sorted(resources.custom.items())),
        accelerator=resources.accelerator,
    )


def possible_needs(sweep: Sweep, has_gpus: bool) -> list[Resources]:
    """Every shape of trial; of a shape that follows a continuous parameter, a sample that includes the ends."""
    space, read = sweep.space, resource_keys(sweep)
    if not read:
        return [needs_of(sweep, {}, has_gpus)]
    allowed = filter(space.allows, space.probes({}, also=read))
    return list(dict.fromkeys(needs_of(sweep, space.values(drawn), has_gpus) for drawn in allowed))


def resource_keys(sweep: Sweep) -> set[str]:
    amounts = (getattr(sweep.resources, key) for key in _RULES)
    return {name for amount in amounts if isinstance(amount, str) for name in names_in(amount)}


def _amount(key: str, written: float | str, values: Mapping[str, Any]) -> float:
    amount: Any = written
    source = ""
    if isinstance(written, str):
        try:
            with at("resources", key):
                amount = evaluate(written, values)
        except Inactive:
            cause = f"{written!r} reads a parameter that some trials lack; guard it, as in `x if enabled else 1`"
            raise ValidationErrors((("resources", key), cause)) from None
        given = ", ".join(f"{name}={values[name]!r}" for name in names_in(written) if name in values)
        source = f", which {written!r} gives at {given}" if given else ""
    is_valid, expected = _RULES[key]
    if not (is_number(amount) and math.isfinite(amount) and is_valid(amount)):
        raise ValidationErrors((("resources", key), f"must be {expected}, not {amount!r}{source}"))
    return int(amount) if amount == int(amount) else amount
