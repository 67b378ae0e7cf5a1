"""What the sweep spent, what pruning saved, and what failed."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.analysis.cells import split
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep

FAILED = ("diverged", "oom", "timeout", "crashed", "no_metric", "interrupted")
# What differs between trials that failed for one reason: sizes, steps, addresses and their own folders.
_DETAIL = re.compile(r"(?<!exit status )(?<![A-Za-z\d])-?\d[\w.+-]*")


@dataclass(frozen=True)
class Costs:
    trial_hours: float
    gpu_hours: float
    trial_hours_saved: float  # an estimate: each pruned trial would have lasted as long as its group's median
    gpu_hours_saved: float


@dataclass(frozen=True)
class Failure:
    outcome: str
    trials: list[int]
    cause: str  # of the commonest wording


def count_costs(sweep: Sweep, records: Sequence[TrialRecord]) -> Costs:
    own = [record for record in records if record.kind != "imported"]
    saved = []
    for group in split(sweep, own, sweep.compare).values():
        if whole := [record.seconds for record in group if record.outcome == "complete"]:
            usual = statistics.median(whole)
            saved += [
                (max(0, usual - record.seconds), record.gpus)
                for record in group
                if record.outcome in ("pruned", "paused")
            ]
    return Costs(
        trial_hours=sum(record.seconds for record in own) / 3600,
        gpu_hours=sum(record.seconds * record.gpus for record in own) / 3600,
        trial_hours_saved=sum(seconds for seconds, _ in saved) / 3600,
        gpu_hours_saved=sum(seconds * gpus for seconds, gpus in saved) / 3600,
    )


def list_failures(records: Sequence[TrialRecord]) -> list[Failure]:
    """One for each cause."""
    failures = []
    for outcome in FAILED:
        causes: dict[str, list[TrialRecord]] = {}
        for record in records:
            if record.outcome == outcome:
                causes.setdefault(_DETAIL.sub("#", record.cause.replace(record.variant or "#", "#")), []).append(record)
        for failed in sorted(causes.values(), key=len, reverse=True):
            cause = Counter(record.cause for record in failed).most_common(1)[0][0]
            failures.append(Failure(outcome, [record.number for record in failed], cause))
    return failures
