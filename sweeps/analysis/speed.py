"""How fast each group trains, and what more time buys."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.analysis.best import Best
from sweeps.analysis.cells import score, searched_role, split, values_of
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_result, metrics_of, winner
from sweeps.definition.sweep import Sweep

_RATE = re.compile(r"throughput|(sample|image|img|example|token|word|frame)s?(/|[_ ]per[_ ]|_)s(ec(ond)?)?$")


@dataclass(frozen=True)
class GroupSpeed:
    group: dict[str, Any]
    seconds: float | None  # this, the rates and the memory are those of the group's middle trial
    epochs_per_second: float | None
    throughput: float | None
    seconds_to_target: float | None  # of the winner
    peak_gpu_memory_mb: float | None


@dataclass(frozen=True)
class Speed:
    target: float | None
    throughput_series: str | None  # the rate that the trainer prints, if it prints one
    groups: list[GroupSpeed]
    front: list[TrialRecord]  # the trials that no quicker one matches, quickest first

    def to_json(self) -> dict[str, Any]:
        front = [{"trial": record.number, "seconds": record.seconds, "value": record.value} for record in self.front]
        return {**vars(self), "groups": [vars(group) for group in self.groups], "front": front}


def measure_speed(sweep: Sweep, records: Sequence[TrialRecord], winners: Sequence[Best]) -> Speed:
    """Without a target of the user's, the target is the weakest winner's value, which every group reaches."""
    results = list(filter(has_result, records))
    target = sweep.objective.target
    if target is None:
        target = min((best.record.value for best in winners), key=lambda value: score(sweep, value), default=None)
    series = next((name for record in results for name in record.metrics if _RATE.search(name)), None)
    keys = list(dict.fromkeys(filter(None, [*sweep.compare, searched_role(sweep, "amp")])))
    groups = []
    for trials in split(sweep, results, keys).values():
        won = winner(sweep, trials)
        curve = won.curve if won and target is not None else []
        reached = (point.seconds for point in curve if score(sweep, point.value) >= score(sweep, target))
        groups.append(
            GroupSpeed(
                values_of(trials[0], keys),
                _median([record.seconds for record in trials]),
                _median([_epochs_per_second(record) for record in trials]),
                _median([record.metrics.get(series or "") for record in trials]),
                next(reached, None),
                _median([metrics_of(sweep, record).get("peak_gpu_memory_mb") for record in trials]),
            )
        )
    return Speed(target, series, groups, _front(sweep, results))


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None and value > 0]
    return statistics.median_low(known) if known else None


def _epochs_per_second(record: TrialRecord) -> float | None:
    """Between the first value and the last, which leaves out start-up and needs no guess at where epochs start."""
    if len(record.curve) < 2:
        return None
    first, last = record.curve[0], record.curve[-1]
    if first.epoch is None or last.epoch is None or first.seconds is None or last.seconds is None:
        return None
    elapsed = last.seconds - first.seconds
    # Lines that arrive in one burst were buffered or instant, and time nothing.
    return (last.epoch - first.epoch) / elapsed if elapsed > 0.05 * record.seconds and elapsed > 0 else None


def _front(sweep: Sweep, results: Sequence[TrialRecord]) -> list[TrialRecord]:
    front: list[TrialRecord] = []
    for record in sorted(results, key=lambda record: (record.seconds, -score(sweep, record.value))):
        if record.seconds > 0 and (not front or score(sweep, record.value) > score(sweep, front[-1].value)):
            front.append(record)
    return front
