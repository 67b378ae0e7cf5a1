"""The only definition of "best". Settings are ranked, not runs, so that a lucky seed wins nothing.

The functions that take records take those of one group.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.expressions import holds, names_in
from sweeps.definition.space import Choice
from sweeps.definition.sweep import Sweep

MOST_LISTED_SEEDS = 10  # a longer range of seeds is drawn from, not gone through
# `data.seed`, `randomState` and `fold_idx`, but not `n_folds`, `k_fold` or `seed_steps`.
_SEED = re.compile(
    r"(?!(n|k|nb|num|max|min)_)(\w+_)?((rand|random)?seeds?|fold|random_state|rng|replicate)"
    r"(_?(id|idx|index|no|num|number|value|everything|\d+))?"
)


@dataclass
class Setting:
    """All the runs of one choice of parameters."""

    params: dict[str, Any]  # without the seed keys
    record: TrialRecord  # the trial that stands for it
    runs: list[TrialRecord] = field(default_factory=list)  # the search's, with a result
    failed: int = 0  # seeds that failed
    missing: int = 0  # of `seeds`, how many have no result, the failed ones included
    means: dict[str, float] = field(default_factory=dict)  # over `runs`: the objectives, and what `require` reads
    feasible: bool = True  # its means satisfy `require`
    repeats: list[TrialRecord] = field(default_factory=list)  # the run-off's, with a result
    failed_repeats: int = 0


def is_evidence(record: TrialRecord) -> bool:
    """Whether the trial says something about its settings, if only that they fail."""
    is_void = record.mismatch or record.superseded
    return record.outcome not in (None, "interrupted", "cancelled") and not is_void


def has_result(record: TrialRecord) -> bool:
    """Whether the trial's value may be set against the others'."""
    return record.outcome == "complete" and record.value is not None and is_evidence(record)


def has_failed(record: TrialRecord) -> bool:
    """Whether it ended without a result, and not because the search stopped it."""
    return is_evidence(record) and record.outcome not in ("complete", "pruned", "paused")


def seed_keys(sweep: Sweep) -> tuple[str, ...]:
    """The searched keys that name a seed or a fold. They are averaged over, unless the sweep compares them."""
    return tuple(key for key in sweep.space.searched if key not in sweep.compare and is_seed(sweep, key))


def is_seed(sweep: Sweep, key: str) -> bool:
    parameter = sweep.space.parameters[key]
    if isinstance(parameter, Choice) and any(isinstance(one, bool) for one in parameter.choices):
        return False
    leaves = (re.split(r"[./]", name)[-1].lstrip("-+") for name in (key, parameter.flag or ""))
    return any(_SEED.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", leaf).lower()) for leaf in leaves)


def setting_id(params: Mapping[str, Any], seeds: Sequence[str] = ()) -> Hashable:
    """Equal for the runs of one setting. `seeds` is `seed_keys(sweep)`."""
    return frozenset((key, identity(value)) for key, value in params.items() if key not in seeds)


def seed_id(record: TrialRecord, seeds: Iterable[str]) -> Hashable:
    """Equal for runs that had the same luck. An imported run's seed is unknown, unless the space holds it."""
    given = frozenset((key, identity(record.params.get(key))) for key in seeds)
    return record.number if record.kind == "imported" and not given else (record.seed, given)


def judged_metrics(sweep: Sweep) -> list[str]:
    """The objectives, then what else `require` reads."""
    required = (name for rule in sweep.require for name in names_in(rule))
    return list(dict.fromkeys([*(objective.metric for objective in sweep.objectives), *required]))


def metrics_of(sweep: Sweep, record: TrialRecord) -> dict[str, float]:
    """What the objectives and `require` may read, as far as the trial has it."""
    known = {
        "seconds": record.seconds or None,  # an imported run may not say
        "peak_gpu_memory_mb": record.usage.get("peak_gpu_memory_mb"),
        **record.values,
    }
    if record.value is not None:
        known[sweep.objective.metric] = record.value
    return {name: value for name, value in known.items() if value is not None and math.isfinite(value)}


def mean_metrics(sweep: Sweep, runs: Sequence[TrialRecord]) -> dict[str, float]:
    columns = defaultdict(list)
    for record in runs:
        for name, value in metrics_of(sweep, record).items():
            columns[name].append(value)
    return {name: mean(values) for name, values in columns.items()}


def mean(values: Sequence[float]) -> float:
    """Exact for equal values, and safe from overflow."""
    return values[0] if min(values) == max(values) else math.fsum(value / len(values) for value in values)


def unmet(sweep: Sweep, metrics: Mapping[str, float]) -> list[str]:
    """The rules of `require` that these metrics break. A missing metric breaks its rule."""

    def is_met(rule: str) -> bool:
        try:
            return holds(rule, metrics, if_inactive=False)
        except SpecError:  # such as a division by zero
            return False

    return [rule for rule in sweep.require if not is_met(rule)]


def settings(sweep: Sweep, records: Iterable[TrialRecord]) -> list[Setting]:
    """Each setting that has a result, best first by the search's own runs; the earliest of equals comes first.

    Those that break `require` come last, and before them those with a failed or missing seed.
    """
    seeds = seed_keys(sweep)
    by_setting = defaultdict(list)
    for record in sorted(filter(is_evidence, records), key=lambda record: record.number):
        by_setting[setting_id(record.params, seeds), identity(record.earlier_values)].append(record)
    found = [one for runs in by_setting.values() if (one := _setting(sweep, runs, seeds))]
    losses = _wary_losses(sweep, [one.runs for one in found], uneven=bool(seeds))
    keys = [
        (not one.feasible, one.failed > 0, one.missing, loss, one.record.number)
        for one, loss in zip(found, losses, strict=True)
    ]
    return [found[index] for index in sorted(range(len(found)), key=keys.__getitem__)]


def finalists(sweep: Sweep, records: Iterable[TrialRecord]) -> list[Setting]:
    """The settings that are owed `repeats`. No repeat changes who they are."""
    ranked = _eligible(sweep, settings(sweep, records))
    return (_front(sweep, ranked) if sweep.other_objectives else ranked)[: sweep.finalists]


def standings(sweep: Sweep, records: Iterable[TrialRecord]) -> list[Setting]:
    """The settings that may win, best first, after the run-off."""
    return after_run_off(sweep, settings(sweep, records))


def after_run_off(sweep: Sweep, searched: list[Setting]) -> list[Setting]:
    """Only fresh runs count in it: the others were picked for being good."""
    ranked = _eligible(sweep, searched)
    repeated = [one for one in ranked if one.repeats or one.failed_repeats]
    if sweep.finalists < 2 or sweep.other_objectives or not repeated or repeated[0] is not ranked[0]:
        return ranked
    alive = [one for one in repeated if one.repeats]
    keys = [
        (bool(unmet(sweep, mean_metrics(sweep, one.repeats))), one.failed + one.failed_repeats > 0, loss)
        for one, loss in zip(alive, _wary_losses(sweep, [one.repeats for one in alive], uneven=True), strict=True)
    ]
    ahead = [alive[index] for index in sorted(range(len(alive)), key=keys.__getitem__)]
    return [*ahead, *(one for one in ranked if not one.repeats)]


def best(sweep: Sweep, records: Iterable[TrialRecord]) -> list[Setting]:
    """The winner, or with several objectives the front, in the order of the first. Empty if nothing may win."""
    return leaders(sweep, standings(sweep, records))


def leaders(sweep: Sweep, ranked: list[Setting]) -> list[Setting]:
    return _front(sweep, ranked) if sweep.other_objectives else ranked[:1]


def winner(sweep: Sweep, records: Iterable[TrialRecord]) -> TrialRecord | None:
    """The trial that stands for the best setting. It is never a repeat."""
    return next((one.record for one in best(sweep, records)), None)


def _setting(sweep: Sweep, records: list[TrialRecord], seeds: Sequence[str]) -> Setting | None:
    searched = [record for record in records if record.kind != "repeat"]
    runs = [record for record in searched if has_result(record)]
    if not runs:
        return None
    repeats = [record for record in records if record.kind == "repeat"]
    is_averaged = sweep.seeds > 1 or bool(seeds)
    done = {seed_id(record, seeds) for record in runs}
    failed = {seed_id(one, seeds) for one in searched if is_averaged and has_failed(one) and one.kind != "imported"}
    means = mean_metrics(sweep, runs)
    # Naming the best of several seeds would tune the seed after all.
    passing = [record for record in runs if not unmet(sweep, metrics_of(sweep, record))] or runs
    record = passing[0] if is_averaged else min(passing, key=lambda record: sweep.objective.loss(record.value))
    if not sweep.permits(record.params):
        return None
    return Setting(
        params={key: value for key, value in record.params.items() if key not in seeds},
        record=record,
        runs=runs,
        failed=len(failed - done),
        missing=max(0, sweep.seeds - len(done)),
        means=means,
        feasible=not unmet(sweep, means),
        repeats=list(filter(has_result, repeats)),
        failed_repeats=sum(map(has_failed, repeats)),
    )


def _wary_losses(sweep: Sweep, samples: Sequence[Sequence[TrialRecord]], uneven: bool) -> list[float]:
    """Mean losses. If `uneven`, one with fewer runs than the others is charged what luck could have given it."""
    losses = [[sweep.objective.loss(record.value) for record in runs] for runs in samples]
    means = [mean(values) for values in losses]
    most = max(map(len, losses), default=1)
    if not uneven or most == 1:
        return means
    noise = median(
        math.dist(values, [mean(values)] * len(values)) / math.sqrt(len(values) - 1) for values in losses if values[1:]
    )
    return [one + 2 * noise * math.sqrt(1 / len(values) - 1 / most) for one, values in zip(means, losses, strict=True)]


def _eligible(sweep: Sweep, ranked: list[Setting]) -> list[Setting]:
    names = [objective.metric for objective in sweep.other_objectives]
    return [one for one in ranked if one.feasible and all(name in one.means for name in names)]


def _front(sweep: Sweep, ranked: list[Setting]) -> list[Setting]:
    """Those that no other beats on one objective and equals on the rest, among the most fully run."""
    peers = [one for one in ranked if (one.failed > 0, one.missing) == (ranked[0].failed > 0, ranked[0].missing)]
    points = [(tuple(goal.loss(one.means[goal.metric]) for goal in sweep.objectives), one) for one in peers]
    front: list[tuple[tuple[float, ...], Setting]] = []
    for point, one in sorted(points, key=lambda pair: pair[0]):
        # In this order only an earlier point can beat a later one, and with two objectives the latest would.
        others = front[-1:] if len(point) == 2 else reversed(front)
        if not any(other != point and all(a <= b for a, b in zip(other, point, strict=True)) for other, _ in others):
            front.append((point, one))
    return [one for _, one in front]
