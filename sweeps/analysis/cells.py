"""Sorting trials into cells: those that agree on some keys."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from sweeps.records import TrialRecord
from sweeps.spec.space import Choice
from sweeps.spec.sweep import Role, Sweep
from sweeps.spec.values import is_number

Cell = tuple[Hashable, ...]


def token(value: Any) -> Hashable:
    """Equal for equal values, lists and mappings included. `true` is not 1."""
    if isinstance(value, bool):
        return (value,)
    if isinstance(value, (list, tuple, dict)):
        return (json.dumps(value, sort_keys=True, default=str),)
    return value


def cell_of(params: Mapping[str, Any], keys: Iterable[str]) -> Cell:
    return tuple(token(params.get(key)) for key in keys)


def settings_of(record: TrialRecord) -> frozenset[tuple[str, Hashable]]:
    return frozenset((key, token(value)) for key, value in record.params.items())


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
    listed = [token(choice) for choice in parameter.choices] if isinstance(parameter, Choice) else []
    if token(value) in listed:
        return 0, listed.index(token(value)), ""
    return (1, value, "") if is_number(value) else (2, 0, str(value))


def has_result(record: TrialRecord) -> bool:
    """Whether the trial's value may be set against the others'."""
    return record.outcome == "complete" and record.value is not None and not record.mismatch


def is_evidence(record: TrialRecord) -> bool:
    """Whether the trial says something about its settings, if only that they fail."""
    return record.outcome not in (None, "interrupted") and not (record.mismatch or record.superseded)


def score(sweep: Sweep, value: float | None) -> float:
    """The value, turned so that more is better."""
    if value is None:
        return float("-inf")
    return value if sweep.objective.maximize else -value


def winner(sweep: Sweep, records: Iterable[TrialRecord]) -> TrialRecord | None:
    """The best trial, the earliest of equals. A repeat measures a winner and cannot be one."""
    candidates = (record for record in records if has_result(record) and record.kind != "repeat")
    ranked = sorted(candidates, key=lambda record: (-score(sweep, record.value), record.number))
    return next((record for record in ranked if sweep.permits(record.params)), None)


def searched_role(sweep: Sweep, role: Role) -> str | None:
    key = sweep.roles.get(role)
    return key if key in sweep.space.searched else None


def label(values: Mapping[str, Any]) -> str:
    """Settings in a sentence: `batch_size=128, amp=true`."""
    return ", ".join(f"{key}={spelled(value)}" for key, value in values.items())


def spelled(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
