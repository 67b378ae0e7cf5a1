"""Reasons to start no more trials: a full disk, a doubt, or first trials that all fail."""

import itertools
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.analysis.doubts import Doubt
from sweeps.core.errors import SpecError, SweepError, did_you_mean
from sweeps.core.trial import TRIALS, TrialRecord
from sweeps.store import Writer
from sweeps.store.reader import Ending

BROKEN_AFTER = 3
USUAL_MIN_FREE = 200_000_000  # bytes


@dataclass(frozen=True)
class StopCause:
    reason: str
    ending: Ending
    at_once: bool = True  # otherwise the running trials finish
    error: type[Exception] | None = None

    def overrides(self, earlier: "StopCause | None") -> bool:
        return earlier is None or (not earlier.at_once and (self.at_once or self.error is not None))


def disk_shortage(writer: Writer) -> StopCause | None:
    size, _, free = shutil.disk_usage(writer.folder)
    least = writer.sweep.disk.min_free
    if least is None:
        least = min(USUAL_MIN_FREE, size // 20)
    if free >= least and not writer.journal.ran_out_of_space:
        return None
    reason = (
        f"The disk of {writer.folder} has {free / 1e6:,.0f} MB free, and no trial starts below "
        f"{least / 1e6:,.0f} MB (disk.min_free). Free some space, then run the same command to continue."
    )
    return StopCause(reason, "stopped", error=SweepError)


def in_doubt(doubts: Sequence[Doubt]) -> StopCause:
    reason = (
        "The experiment looks broken, so the sweep has stopped (on_doubt: stop).\n"
        + "".join(f"  {doubt.message}\n" for doubt in doubts)
        + "Mend that and start a new sweep with --name, or set on_doubt: warn to go on."
    )
    return StopCause(reason, "stopped", at_once=False, error=SweepError)


class FailFast:
    """First trials that all fail mean a broken command or metric, which must not use up the budget."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._first_number = len(writer.records)  # of this invocation
        self._last_result = -1  # the highest number of a trial that has one
        self._asked: Counter[str] = Counter()  # how many complete trials should have reported each other metric
        self._reported: set[str] = set()
        for record in writer.records:
            self.finished(record)

    @property
    def has_result(self) -> bool:
        return self._last_result >= 0

    def finished(self, record: TrialRecord) -> None:
        if record.kind != "imported" and record.outcome in ("complete", "pruned", "paused"):
            self._last_result = max(self._last_result, record.number)
            self._reported.update(record.values)
            if record.outcome == "complete" and record.number >= self._first_number:
                self._asked.update(other.metric for other in self._writer.sweep.other_metrics)

    def unreported(self, record: TrialRecord) -> StopCause | None:
        """Without a metric that `require` or a further objective names, no trial can win."""
        for name in (other.metric for other in self._writer.sweep.other_metrics):
            if self._asked[name] >= BROKEN_AFTER and name not in self._reported:
                seen = list(record.metrics)
                reason = (
                    f"No trial has a value for {name!r}, so none can win and the sweep has stopped. "
                    f"Metrics seen: {', '.join(seen) or 'none'}.{did_you_mean(name, seen)}"
                )
                return StopCause(reason, "stopped", at_once=False, error=SpecError)
        return None

    def from_the_start(self, at_least: int = BROKEN_AFTER) -> StopCause | None:
        return None if self.has_result else self._from(0, at_least)

    def since_a_change(self) -> StopCause | None:
        """After an accepted change, the earlier results do not show that the command works."""
        is_unproven = self._writer.series_is_provisional and 0 <= self._last_result < self._first_number
        return self._from(self._first_number, BROKEN_AFTER) if is_unproven else None

    def _from(self, start: int, at_least: int) -> StopCause | None:
        records = self._writer.records
        later = (records[number] for number in range(start, len(records)))
        counted = (one for one in later if one.costs_budget and one.outcome not in ("interrupted", "cancelled"))
        first = list(itertools.islice(counted, BROKEN_AFTER))
        if len(first) < at_least or not all(one.outcome in ("crashed", "no_metric") for one in first):
            return None
        reason = (
            f"The first trials{' since the change' * self.has_result} gave no result, so the sweep has stopped.\n"
            f"{_explain(first, self._writer.sweep.objective.metric)}\n"
            f"Their logs are in {self._writer.folder / TRIALS}."
        )
        return StopCause(reason, "broken", at_once=not self.has_result, error=SweepError)


def _explain(first: Sequence[TrialRecord], metric: str) -> str:
    lines = [f"  trial {record.number}: {record.outcome}: {record.cause}" for record in first]
    seen = list({series: None for record in first for series in record.metrics})
    if any(record.outcome == "no_metric" for record in first):
        lines.append(
            f"The objective is {metric!r}. Metrics seen: {', '.join(seen) or 'none'}.{did_you_mean(metric, seen)}"
        )
    elif seen:
        lines.append(f"Metrics seen: {', '.join(seen)}.")
    return "\n".join(lines)
