"""The winner of each group, and what it is worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.analysis.cells import settings_of, split, values_of
from sweeps.analysis.intervals import Interval, sum_of_means
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_result, is_evidence, winner
from sweeps.definition.sweep import Sweep


@dataclass(frozen=True)
class Best:
    group: dict[str, Any]
    record: TrialRecord  # the run that won
    runs: tuple[float, ...]  # the values behind `value`
    value: float
    interval: Interval | None
    failed_repeats: int
    seed_ignored: bool  # the repeats were one run over again
    baseline: TrialRecord | None  # the best of the user's own variants in this group

    @property
    def trial(self) -> int:
        return self.record.number

    @property
    def params(self) -> dict[str, Any]:
        return self.record.params

    @property
    def n(self) -> int:
        return len(self.runs)

    def to_json(self) -> dict[str, Any]:
        own = self.baseline
        return {
            "group": self.group,
            "trial": self.trial,
            "value": self.value,
            "params": self.params,
            "n": self.n,
            "interval": list(self.interval) if self.interval else None,
            "trial_value": self.record.value,
            "baseline": own
            and {"variant": own.baseline, "trial": own.number, "value": own.value, "params": own.params},
        }


def best_per_group(sweep: Sweep, records: Sequence[TrialRecord]) -> list[Best]:
    """One for each group that has a result, in the sweep's order."""
    groups = split(sweep, filter(is_evidence, records), sweep.compare).values()
    return [best for group in groups if (best := best_of(sweep, group))]


def best_of(sweep: Sweep, records: Sequence[TrialRecord]) -> Best | None:
    won = winner(sweep, records)
    if won is None:
        return None
    repeats = [record for record in records if record.kind == "repeat" and record.params == won.params]
    failed = sum(not has_result(record) for record in repeats)
    runs = tuple(record.value for record in _unbiased_runs(won, repeats, records) if record.value is not None)
    value, interval = sum_of_means([runs], [1])
    seed_ignored = any(map(has_result, repeats)) and {*runs} == {won.value} and not _passes_seed(sweep)
    # The mean of the repeats that survived says nothing of those that diverged.
    if seed_ignored or any(record.outcome == "diverged" for record in repeats):
        interval = None
    own = [record for record in records if record.baseline and record.kind != "repeat"]
    return Best(
        group=values_of(won, sweep.compare),
        record=won,
        runs=runs,
        value=runs[0] if len({*runs}) == 1 else value,
        interval=interval,
        failed_repeats=failed,
        seed_ignored=seed_ignored,
        baseline=winner(sweep, own) or next(iter(own), None),
    )


def _unbiased_runs(won: TrialRecord, repeats: list[TrialRecord], records: Sequence[TrialRecord]) -> list[TrialRecord]:
    """A run that beat other settings did so partly by luck, so it counts only where there is nothing else."""
    fresh = list(filter(has_result, repeats))
    rivals = [record for record in records if has_result(record) and record.kind != "repeat"]
    settings = settings_of(won)
    if any(settings_of(record) != settings for record in rivals):
        return fresh or [won]
    # The search's own runs share one seed, so only one of them is a measurement of its own.
    searched = [record for record in [won, *rivals] if record.kind != "imported"][:1]
    return [*searched, *(record for record in rivals if record.kind == "imported"), *fresh]


def _passes_seed(sweep: Sweep) -> bool:
    return "sweep.seed" in sweep.model_dump_json(include={"command", "env", "space"})
