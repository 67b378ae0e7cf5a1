"""Sorting trials into cells: those that agree on some keys."""

import json
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import is_seed
from sweeps.definition.space import Choice
from sweeps.definition.sweep import Role, Sweep

Cell = tuple[Hashable, ...]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def cell_of(params: Mapping[str, Any], keys: Iterable[str]) -> Cell:
    return tuple(identity(params.get(key)) for key in keys)


def values_of(record: TrialRecord, keys: Iterable[str]) -> dict[str, Any]:
    return {key: record.params.get(key) for key in keys}


def split(sweep: Sweep, records: Iterable[TrialRecord], keys: Sequence[str]) -> dict[Cell, list[TrialRecord]]:
    """The records of each cell, with the cells in the order in which the sweep lists their values."""
    cells: dict[Cell, list[TrialRecord]] = {}
    for record in records:
        cells.setdefault(cell_of(record.params, keys), []).append(record)
    return dict(
        sorted(cells.items(), key=lambda item: [_place(sweep, key, item[1][0].params.get(key)) for key in keys])
    )


def _place(sweep: Sweep, key: str, value: Any) -> tuple[int, float, str]:
    parameter = sweep.space.parameters.get(key)
    listed = [identity(choice) for choice in parameter.choices] if isinstance(parameter, Choice) else []
    if identity(value) in listed:
        return 0, listed.index(identity(value)), ""
    return (1, value, "") if is_number(value) else (2, 0, str(value))


def score(sweep: Sweep, value: float | None) -> float:
    """The value, turned so that more is better."""
    return float("-inf") if value is None else -sweep.objective.loss(value)


def searched_role(sweep: Sweep, role: Role) -> str | None:
    key = sweep.roles.get(role)
    return key if key in sweep.space.searched else None


def tuned_keys(sweep: Sweep) -> list[str]:
    return [key for key in sweep.space.searched if key not in sweep.compare and not is_seed(sweep, key)]


def size_keys(sweep: Sweep) -> list[str]:
    """The compared keys that a law can run along: all their values are positive numbers."""
    keys = (key for key in sweep.compare if not is_seed(sweep, key))
    return [key for key in keys if all(map(is_size, sweep.space.searched[key].grid() or ()))]


def is_size(value: Any) -> bool:
    return is_number(value) and 0 < value < math.inf


def is_fraction(sweep: Sweep, records: Iterable[TrialRecord], whole: float = 1) -> bool:
    """Whether the objective is a score from 0 to `whole`, whose differences people give in points."""
    metric = sweep.objective.metric.lower()
    named = any(word in metric for word in ("acc", "auc", "f1", "top", "iou", "precision", "recall"))
    return named and "loss" not in metric and all(0 <= r.value <= whole for r in records if r.value is not None)


def span(interval: tuple[float, float] | None, style: str) -> str | None:
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else None


def label(values: Mapping[str, Any]) -> str:
    """Settings in a sentence: `batch_size=128, amp=true`."""
    return ", ".join(f"{key}={spelled(value)}" for key, value in values.items())


def spelled(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    return escaped(value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False))


def escaped(text: str) -> str:
    """With each control character written out, so that it drives no terminal and unlike values stay unlike."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
