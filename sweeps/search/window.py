"""Points of the unit cube as parameters, with the learning rate relative to its window at the trial's batch size."""

import math
from collections.abc import Sequence

from sweeps.core.values import is_number
from sweeps.definition.expressions import Undefined
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group, Params

BELOW_ONE = math.nextafter(1, 0)
TAIL = 0.005  # left out of a distribution to give it bounds


def role_value(sweep: Sweep, role: str, params: Params) -> object:
    """What a trial's trainer gets for a role, whether it is searched, computed, fixed or left to the base config."""
    key = next((key for name, key in sweep.roles.items() if name == role), None)
    if key is None or key in params:
        return params.get(key or "")
    if key in sweep.space.parameters and key not in sweep.space.searched:
        try:
            return sweep.space.values(params).get(key)
        except Undefined:  # an imported run may lack what an expression reads
            return None
    return sweep.base_settings.get(key)


def batch_size_of(sweep: Sweep, params: Params) -> float | None:
    size = role_value(sweep, "batch_size", params)
    return size if isinstance(size, int | float) and is_number(size) and 0 < size < math.inf else None


def lr_extent(sweep: Sweep) -> tuple[float, float] | None:
    """The lowest and highest learning rate, if every trial searches one and all are positive."""
    lr = sweep.space.searched.get(sweep.roles.get("lr", ""))
    if lr is None or lr.when:
        return None
    rates = lr.choices if isinstance(lr, Choice) else (lr.from_unit(TAIL), lr.from_unit(1 - TAIL))
    return (min(rates), max(rates)) if all(is_number(rate) and rate > 0 for rate in rates) else None


def sliding_key(group: Group) -> str | None:
    """The learning rate's key, if only a window of its range is searched at each batch size."""
    key = group.sweep.roles.get("lr", "")
    lr = group.free.get(key)
    return key if group.sweep.lr_slide and isinstance(lr, Range) and lr.grid() is None else None


def unit_window(group: Group, key: str, params: Params) -> tuple[float, float]:
    """The part of the learning rate's unit interval that is searched beside these parameters."""
    size = batch_size_of(group.sweep, {**params, **group.compared})
    if size is None:
        return 0, 1
    low, high = (group.free[key].to_unit(lr) for lr in group.sweep.lr_window(size))
    return (low, high) if low < high else (0, 1)


def from_cube(group: Group, point: Sequence[float]) -> Params:
    units = dict(zip(group.free, point, strict=True))
    drawn = {key: group.free[key].from_unit(unit) for key, unit in units.items()}
    if key := sliding_key(group):
        drawn[key] = lr_from_unit(group, key, units[key], drawn)
    return drawn


def lr_from_unit(group: Group, key: str, unit: float, params: Params) -> object:
    low, high = unit_window(group, key, params)
    return group.free[key].from_unit(min(low + unit * (high - low), BELOW_ONE))


def lr_to_unit(group: Group, key: str, params: Params) -> float:
    """Outside 0 to 1 for a learning rate outside its window."""
    low, high = unit_window(group, key, params)
    return (group.free[key].to_unit(params[key]) - low) / (high - low)
