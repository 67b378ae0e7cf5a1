"""Trials in words, for the live table, the plain lines and `sweep status`."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rich.table import Table

from sweeps.core.trial import TrialRecord
from sweeps.ui.terminal import duration, show, table

TAIL_LINES = 5


def settings(params: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={show(value)}" for key, value in params.items())


def role(record: TrialRecord) -> str:
    if record.retry_of is not None:
        return f"retry of {record.retry_of}"
    if record.repeat_of is not None:
        return f"repeat of {record.repeat_of}"
    return record.baseline or ("imported" if record.kind == "imported" else "")


def described(record: TrialRecord) -> str:
    return settings(record.params) + (f" ({role(record)})" if role(record) else "")


def counts(outcomes: Counter[Any]) -> str:
    return ", ".join(f"{count} {outcome or 'running'}" for outcome, count in outcomes.most_common() if count)


def failure(record: TrialRecord) -> list[str]:
    """The cause of a failure, and the last lines of its log."""
    tail = [] if record.outcome == "interrupted" else record.tail.splitlines()[-TAIL_LINES:]
    return [f"    {record.cause}"] * bool(record.cause) + [f"    | {line}" for line in tail]


def running_table(records: Iterable[TrialRecord], metric: str, typical: float | None) -> Table:
    def row(record: TrialRecord) -> list[Any]:
        last = record.curve[-1] if record.curve else None
        if record.started_at is None:
            return [record.number, described(record), "waiting", None, None, None]
        left = None if typical is None or typical < record.age else duration(typical - record.age)
        return [record.number, described(record), _position(record), last and last.value, duration(record.age), left]

    return table(["trial", "settings", "at", metric, "time", "left"], map(row, records))


def _position(record: TrialRecord) -> str:
    if not record.curve:
        return "starting"
    last = record.curve[-1]
    if last.epoch is not None:
        return f"epoch {last.epoch:g}"
    return f"value {last.position + 1}" if last.step is None else f"step {last.step:.0f}"


def seconds_left(
    unstarted: int | None, running: Collection[TrialRecord], recent: Collection[TrialRecord], budget_left: float
) -> float | None:
    """An estimate from the recent trials' mean time, at today's parallelism."""
    estimate = budget_left
    if unstarted is not None and recent:
        mean = statistics.fmean(record.seconds for record in recent)
        rests = [max(0.0, mean - record.age) for record in running]
        estimate = min(estimate, max([*rests, (sum(rests) + unstarted * mean) / max(1, len(running))]))
    return max(0.0, estimate) if math.isfinite(estimate) else None
