"""What the rules are given, and what they return."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from sweeps.core.trial import TrialRecord
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep

_LISTED = 4
T = TypeVar("T")


@dataclass(frozen=True)
class Doubt:
    kind: str
    message: str  # what was seen, and what to do
    trials: tuple[int, ...] = ()


@dataclass
class Trials:
    sweep: Sweep
    records: Sequence[TrialRecord]
    finished: bool

    @cached_property
    def complete(self) -> list[TrialRecord]:
        """Those that ran to their end, as the sweep is now. An imported run was watched only if a sweep ran it."""
        return [
            record
            for record in self.records
            if ranking.has_result(record)
            and not record.earlier_values
            and (record.kind != "imported" or record.evidence.files is not None)
        ]

    @cached_property
    def winners(self) -> list[tuple[ranking.Setting, list[TrialRecord]]]:
        """Each group's best setting, with the group's trials. A front has no winner to doubt."""
        groups = grouped(filter(ranking.is_evidence, self.records), lambda record: self.sweep.group_of(record.params))
        if self.sweep.other_objectives:
            return []
        return [(best, group) for group in groups for best in ranking.best(self.sweep, group)]


def doubt(kind: str, message: str, records: Iterable[TrialRecord]) -> Doubt:
    return Doubt(kind, message, tuple(sorted({record.number for record in records})))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def count_settings(records: Iterable[TrialRecord]) -> int:
    return len({ranking.setting_id(record.params) for record in records})


def listed(items: Iterable[Any]) -> str:
    words = list(dict.fromkeys(map(shown, items)))
    if len(words) > _LISTED + 1:
        words[_LISTED:] = [f"{len(words) - _LISTED} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def named(records: Iterable[TrialRecord]) -> str:
    numbers = sorted({record.number for record in records})
    return f"trial{'s' * (len(numbers) > 1)} {listed(numbers)}"


def shown(value: Any) -> str:
    return (f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}") if isinstance(value, float) else str(value)
