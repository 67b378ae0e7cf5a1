"""First trials that all fail alike mean a broken command or metric, which must not use up the budget."""

import itertools
from collections.abc import Sequence

from sweeps.core.errors import did_you_mean
from sweeps.core.trial import TrialRecord

BROKEN_AFTER = 3


def first_failures(records: Sequence[TrialRecord], start: int, at_least: int = BROKEN_AFTER) -> list[TrialRecord]:
    """The first trials from number `start` on, if each crashed or gave no metric."""
    later = (records[number] for number in range(start, len(records)))
    counted = (record for record in later if record.costs_budget and record.outcome != "interrupted")
    first = list(itertools.islice(counted, BROKEN_AFTER))
    return first if len(first) >= at_least and all(one.outcome in ("crashed", "no_metric") for one in first) else []


def explain(first: Sequence[TrialRecord], metric: str) -> str:
    lines = [f"  trial {record.number}: {record.outcome}: {record.cause}" for record in first]
    seen = list({series: None for record in first for series in record.metrics})
    if any(record.outcome == "no_metric" for record in first):
        lines.append(
            f"The objective is {metric!r}. Metrics seen: {', '.join(seen) or 'none'}.{did_you_mean(metric, seen)}"
        )
    elif seen:
        lines.append(f"Metrics seen: {', '.join(seen)}.")
    return "\n".join(lines)
