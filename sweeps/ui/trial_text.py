"""Trials in words, for the live table, the plain lines and `sweep status`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from rich.table import Table

from sweeps.controller.status import Status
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
    return record.baseline or (record.kind if record.kind in ("imported", "added") else "")


def described(record: TrialRecord) -> str:
    return settings(record.params) + (f" ({role(record)})" if role(record) else "")


def counts(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common() if count)


def failure(record: TrialRecord) -> list[str]:
    """The cause of a failure, and the last lines of its log."""
    tail = [] if record.outcome == "interrupted" else record.tail.splitlines()[-TAIL_LINES:]
    return [f"    {record.cause}"] * bool(record.cause) + [f"    | {line}" for line in tail]


def running_table(status: Status, most: int | None = None) -> Table:
    typical, waiting = status.typical_seconds, dict(status.waiting)

    def row(record: TrialRecord) -> list[Any]:
        last = record.curve[-1] if record.curve else None
        if record.started_at is None:
            return [record.number, described(record), waiting.get(record.number, "waiting"), None, None, None, None]
        left = None if typical is None or typical < record.age else duration(typical - record.age)
        gpus = ",".join(record.devices) or None
        return [
            record.number,
            described(record),
            _position(record),
            last and last.value,
            gpus,
            duration(record.age),
            left,
        ]

    return table(["trial", "settings", "at", status.metric, "GPU", "time", "left"], map(row, status.running[:most]))


def fraction(done: int, planned: int | None) -> str:
    return str(done) if planned is None else f"{done}/{planned}"


def _position(record: TrialRecord) -> str:
    if not record.curve:
        return "starting"
    last = record.curve[-1]
    if last.epoch is not None:
        return f"epoch {last.epoch:g}"
    return f"value {last.position + 1}" if last.step is None else f"step {last.step:.0f}"
