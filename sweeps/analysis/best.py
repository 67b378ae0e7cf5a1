"""The winner of each group, what it is worth, and whether its lead is more than luck."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from sweeps.analysis.cells import split, values_of
from sweeps.analysis.intervals import Interval, difference, excludes_zero, on_same_seeds, sum_of_means, width
from sweeps.core.trial import TrialRecord
from sweeps.definition import ranking
from sweeps.definition.ranking import Setting
from sweeps.definition.sweep import Sweep

Verdict = Literal["better", "worse", "inconclusive"]

_CHALLENGERS = 50  # how far down the standings ties are looked for


@dataclass(frozen=True)
class Lead:
    """A winner's value less another setting's."""

    other: TrialRecord
    difference: float
    interval: Interval | None  # None where nothing shows how large the noise is
    verdict: Verdict


@dataclass(frozen=True)
class Best:
    """A group's winner, or one setting of its front. Intervals are lazy, so that `sweep status` loads no SciPy."""

    sweep: Sweep
    setting: Setting
    settings: Sequence[Setting]  # all of the group's, by the search's own runs
    standings: Sequence[Setting]
    baseline: TrialRecord | None  # the best of the user's own variants in this group

    @property
    def record(self) -> TrialRecord:
        return self.setting.record

    @property
    def trial(self) -> int:
        return self.record.number

    @property
    def params(self) -> dict[str, Any]:
        return self.setting.params

    @property
    def group(self) -> dict[str, Any]:
        return values_of(self.record, self.sweep.compare)

    @cached_property
    def runs(self) -> tuple[float, ...]:
        """The values behind `value`, one for each seed."""
        return tuple(self._fair_values(self.setting).values())

    @property
    def n(self) -> int:
        return len(self.runs)

    @property
    def value(self) -> float:
        return ranking.mean(self.runs)

    @cached_property
    def values(self) -> dict[str, float]:
        """The means of the objectives, and of the metrics that `require` reads."""
        means = self.setting.means | ranking.mean_metrics(self.sweep, self._fair_runs(self.setting))
        means[self.sweep.objective.metric] = self.value
        return {name: means[name] for name in ranking.judged_metrics(self.sweep) if name in means}

    @cached_property
    def seed_ignored(self) -> bool:
        """Whether its runs were one run over again."""
        runs = [record for record in (*self.setting.runs, *self.setting.repeats) if record.kind != "imported"]
        is_same = len({record.seed for record in runs}) > 1 and len({record.value for record in runs}) == 1
        return is_same and "sweep.seed" not in self.sweep.model_dump_json(include={"command", "env", "space"})

    @cached_property
    def interval(self) -> Interval | None:
        # The mean of the runs that survived says nothing of those that failed.
        if self.seed_ignored or self.setting.failed or self.setting.failed_repeats:
            return None
        return sum_of_means([self.runs], [1])[1]

    @cached_property
    def leads(self) -> list[Lead]:
        """Over the next settings in the standings, or the run-off's others. On a front there is no order to doubt."""
        others = [] if self.sweep.other_objectives else self.standings[1:_CHALLENGERS]
        others = [one for one in others if not (one.failed or one.failed_repeats)]
        finalists = [one for one in others if one.repeats and self.setting.repeats and self.sweep.finalists > 1]
        return [self._lead(one.record, self._fair_values(one)) for one in finalists or others]

    @property
    def ties(self) -> list[Lead]:
        """The settings that the measured noise does not set apart from the winner."""
        return [lead for lead in self.leads if lead.interval and lead.verdict != "better"]

    @cached_property
    def own_setting(self) -> Setting | None:
        """The setting of `baseline`, if it has a result."""
        return next((one for one in self.settings if any(run is self.baseline for run in one.runs)), None)

    @cached_property
    def gain(self) -> Lead | None:
        """Over the user's own setting."""
        own = self.own_setting
        if own is None or own is self.setting:
            return None
        # Without fresh runs the winner is the luckiest of its equals, and each of those was a chance to seem better.
        chances = 1 if self.setting.repeats else 1 + sum(lead.other is not own.record for lead in self.ties)
        lead = self._lead(own.record, self._fair_values(own), chances)
        if own.repeats or not (self.setting.repeats and lead.interval):
            return lead
        # The fresh seeds are not those that the user's setting ran with. Where a seed lifts or lowers all settings
        # alike, the search's own runs say more, though the winner was picked for them.
        fresh = [_by_seed(one, one.repeats) for one in self.standings if one.repeats]
        won = _by_seed(self.setting, self.setting.runs)
        paired = on_same_seeds(self._fair_values(own), won, fresh, len(self.settings))
        if paired and width(paired[1]) < width(lead.interval) / 2:
            return Lead(own.record, *paired, verdict_of(self.sweep, paired[1]))
        return lead

    @property
    def baseline_value(self) -> float | None:
        return ranking.mean(list(self._fair_values(self.own_setting).values())) if self.own_setting else None

    def lead_over(self, other: "Best") -> Lead:
        return self._lead(other.record, other._fair_values(other.setting))

    def to_json(self) -> dict[str, Any]:
        own, gain = self.baseline, self.gain
        return {
            "group": self.group,
            "trial": self.trial,
            "value": self.value,
            "values": self.values,
            "params": self.params,
            "n": self.n,
            "interval": self.interval and list(self.interval),
            "trial_value": self.record.value,
            "tied_with": [lead.other.number for lead in self.ties],
            "baseline": own
            and {
                "variant": own.baseline,
                "trial": own.number,
                "value": self.baseline_value,
                "params": own.params,
                "difference": gain and gain.difference,
                "interval": gain and gain.interval and list(gain.interval),
                "verdict": gain and gain.verdict,
            },
        }

    def _lead(self, other: TrialRecord, values: dict[object, float], chances: int = 1) -> Lead:
        gap, interval = difference(values, self._fair_values(self.setting), chances)
        interval = None if self.seed_ignored else interval
        return Lead(other, gap, interval, verdict_of(self.sweep, interval))

    def _fair_runs(self, setting: Setting) -> list[TrialRecord]:
        """Runs that beat other settings did so partly by luck, so they count only where there is nothing else."""
        return (setting.repeats or setting.runs) if len(self.settings) > 1 else [*setting.runs, *setting.repeats]

    def _fair_values(self, setting: Setting) -> dict[object, float]:
        return _by_seed(setting, self._fair_runs(setting))


def _by_seed(setting: Setting, runs: Sequence[TrialRecord]) -> dict[object, float]:
    values = defaultdict(list)
    for record in runs:
        values[ranking.seed_id(record, record.params.keys() - setting.params.keys())].append(record.value or 0.0)
    return {seed: ranking.mean(own) for seed, own in values.items()}


def verdict_of(sweep: Sweep, interval: Interval | None) -> Verdict:
    if interval is None or not excludes_zero(interval):
        return "inconclusive"
    return "better" if sweep.objective.loss(interval[0]) < 0 else "worse"


def best_per_group(sweep: Sweep, records: Sequence[TrialRecord]) -> list[Best]:
    """Each group's winner, or its front, with the groups in the sweep's order."""
    groups = split(sweep, filter(ranking.is_evidence, records), sweep.compare).values()
    return [best for group in groups for best in best_of(sweep, group)]


def best_of(sweep: Sweep, records: Sequence[TrialRecord]) -> list[Best]:
    settings = ranking.settings(sweep, records)
    standings = ranking.after_run_off(sweep, settings)
    own = [record for record in records if record.baseline and record.kind != "repeat"]
    baseline = next((run for one in settings for run in one.runs if run.baseline), next(iter(own), None))
    return [Best(sweep, one, settings, standings, baseline) for one in ranking.leaders(sweep, standings)]
