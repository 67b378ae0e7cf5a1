"""Parameters and keys that do not do what the sweep file says."""

import math
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from statistics import fmean, pvariance
from typing import Any

from sweeps.analysis.doubts.base import Doubt, Trials, count_settings, doubt, grouped, listed, named, shown
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import is_evidence, setting_id
from sweeps.definition.space import extent
from sweeps.definition.sweep import Sweep
from sweeps.jobs.logged_params import agrees
from sweeps.metrics.audit import is_main_rate
from sweeps.metrics.vocabulary import is_incidental, is_loss, is_setting

_CHECK = "`sweep check` shows which parameters reach the trainer."


def results_of(record: TrialRecord) -> tuple[Any, ...]:
    """All that a trial measured, apart from clocks and settings that it prints as it goes."""
    # Beside a telling curve only a loss counts, since a series that we do not know may be a gauge of the machine.
    counts = is_loss if _is_telling(tuple(point.value for point in record.curve[-8:])) else is_measurement
    others = sorted((name, value) for name, value in record.metrics.items() if counts(name))
    values = [*(point.value for point in record.curve), record.value, *(value for _, value in others)]
    return tuple(value for value in values if value is not None and math.isfinite(value))


@lru_cache(maxsize=16384)
def _is_telling(curve: tuple[float, ...]) -> bool:
    return len(set(curve)) > 2 and is_precise(curve)


@lru_cache(maxsize=4096)
def is_measurement(series: str) -> bool:
    return not (is_incidental(series) or is_setting(series))


def is_precise(results: Sequence[float]) -> bool:
    """Whether runs that differ would hardly print these numbers by chance."""
    numbers = [Decimal(f"{value:.8g}") for value in set(results) if value and math.isfinite(value)]
    places = max((-int(number.as_tuple().exponent) for number in numbers), default=0)  # 0.5 was printed as 0.5000
    digits = [min(number.adjusted() + 1 + places, 6) for number in numbers]
    return places > 2 and sum(count - 2 if count > 3 else (count == 3) / 4 for count in digits) >= 4


def same_curve(trials: Trials) -> Doubt | None:
    results = {record.number: results_of(record) for record in trials.complete}
    classes = grouped(trials.complete, lambda record: (record.seed, results[record.number]))
    ties = sorted((same for same in classes if count_settings(same) > 1), key=len, reverse=True)
    for alike in grouped(ties, _differing)[:5]:
        keys, tied = _differing(alike[0]), [record for same in alike for record in same]
        repeats = sum(count_settings(same) - 1 for same in alike)
        spread = max(_spread(trials.sweep, key, same) for key in keys for same in alike)
        if is_precise(results[tied[0].number]):  # two settings may lie either side of an optimum
            is_sure = spread > 0.1 and (repeats > 1 or (trials.finished and spread > 0.99))
        else:  # a plateau gives ties too
            is_enough = repeats > 1 if trials.finished else repeats > 4 or (repeats > 2 and spread >= 0.5)
            is_sure = is_enough and len(ties) == 1 and len(set(results.values())) <= len({r.seed for r in tied})
        if is_sure and not _has_effect(keys, tied, trials.complete, results):
            message = (
                f"{named(alike[0]).capitalize()} gave identical results, although they differ in {listed(keys)}, "
                f"which seem{'s' * (len(keys) == 1)} to have no effect. See that the command passes "
                f"{'it' if len(keys) == 1 else 'them'} on, and that the trainer does not load an old model. {_CHECK}"
            )
            return doubt("same_curve", message, tied)
    return _same_but_for_noise(trials)


def _main_rate(sweep: Sweep, records: Sequence[TrialRecord], span: float) -> str | None:
    """The searched learning rate, if these trials' values of it lie so many times apart."""
    for key in filter(is_main_rate, sweep.space.searched):
        given = [record.params[key] for record in records if is_number(record.params.get(key))]
        if len(given) == len(records) > 1 and max(given) >= span * min(given) > 0:
            return key
    return None


def _same_but_for_noise(trials: Trials) -> Doubt | None:
    """On a GPU no two runs are identical. Other parameters may matter little, but a learning rate does not."""
    complete = trials.complete[:50]
    curves = [[point.value for point in record.curve] for record in complete]
    key = _main_rate(trials.sweep, complete, span=100)
    if not key or count_settings(complete) < 4 or len(set(map(len, curves))) > 1 or len(curves[0]) < 5:
        return None
    if not all(math.isfinite(value) and abs(value) < 1e100 for curve in curves for value in curve):
        return None
    usual = [fmean(values) for values in zip(*curves, strict=True)]
    gaps = [[value - mean for value, mean in zip(curve, usual, strict=True)] for curve in curves]
    between, within = pvariance(map(fmean, gaps)), fmean(map(pvariance, gaps))
    if not between < within / 2 or max(abs(gap) for row in gaps for gap in row) > 0.05 * abs(usual[-1] - usual[0]):
        return None
    given = sorted(record.params[key] for record in complete)
    message = (
        f"The curves of {named(complete)} differ only by noise, although {key} goes from {shown(given[0])} to "
        f"{shown(given[-1])}, so it seems to have no effect. See that the command passes it on. {_CHECK}"
    )
    return doubt("same_curve", message, complete)


def _differing(records: Sequence[TrialRecord]) -> tuple[str, ...]:
    keys = sorted({key for record in records for key in record.params})
    return tuple(key for key in keys if len({identity(record.params.get(key)) for record in records}) > 1)


def _spread(sweep: Sweep, key: str, records: Sequence[TrialRecord]) -> float:
    """How much of the key's range these trials span."""
    values: list[Any] = [record.params.get(key) for record in records]
    ends = extent(sweep.space.parameters[key]) if key in sweep.space.parameters else []
    if not all(map(is_number, values)) or not ends or ends[0] == ends[1]:
        return 1
    if min(*values, ends[0]) > 0 and ends[1] > 20 * ends[0]:
        return min(math.log(max(values) / min(values), ends[1] / ends[0]), 1)
    return float(min((max(values) - min(values)) / (ends[1] - ends[0]), 1))


def _has_effect(
    keys: Sequence[str], tied: Sequence[TrialRecord], records: Sequence[TrialRecord], results: dict[int, Any]
) -> bool:
    """Whether trials that differ in nothing else gave other results. Two names may mean one thing, and a third not."""
    names = {
        key: {identity(record.params.get(key)) for record in tied}
        for key in keys
        if not is_number(tied[0].params.get(key))
    }
    rivals = (record for record in records if all(identity(record.params.get(key)) in names[key] for key in names))
    alike = grouped(rivals, lambda record: (record.seed, setting_id(record.params, keys)))
    return any(len({results[record.number] for record in same}) > 1 for same in alike)


def logged_value(trials: Trials) -> Doubt | None:
    """A trainer may scale what it is given, so another value counts only if it does not follow."""
    records = [record for record in trials.records if record.evidence.settings and is_evidence(record)]
    for key in trials.sweep.space.searched:
        told = [record for record in records if key in record.evidence.settings and key in record.params]
        if wrong := _misheard(trials, key, told):
            given, logged = (listed(values) for values in zip(*(_pair(record, key) for record in wrong), strict=True))
            message = (
                f"{named(wrong).capitalize()} got {key}={given}, but the trainer reported {logged}, so the searched "
                f"value does not take effect. Look for a config, default or later option that overrides it. {_CHECK}"
            )
            return doubt("logged_value", message, wrong)
    return same_schedule(trials.sweep, [record for record in trials.complete if record.retry_of is None])


def same_schedule(sweep: Sweep, records: Sequence[TrialRecord]) -> Doubt | None:
    """A scheduler or a loaded optimizer may replace a rate that was parsed, and echoed, correctly."""

    def schedule(record: TrialRecord) -> Hashable:
        counts = {key: value for key, value in record.params.items() if type(value) is int}
        return tuple(record.evidence.rates), setting_id(counts) if is_varied else None

    told = [record for record in records if any(record.evidence.rates)]
    is_varied = len({tuple(record.evidence.rates) for record in told}) > 1 or len(told) < 3
    for same in grouped(told, schedule):
        if key := _main_rate(sweep, same, span=2.99):  # nearer values may have been rounded to one
            low, high = map(shown, same[0].evidence.rates)
            message = (
                f"{named(same).capitalize()} got {key}={listed(record.params[key] for record in same)}, but each "
                f"printed a rate of {low if low == high else f'{low} to {high}'} as it trained, so the searched value "
                "does not take effect. Look for a scheduler, config or checkpoint that overrides it."
            )
            return doubt("logged_value", message, same)
    return None


def _pair(record: TrialRecord, key: str) -> tuple[Any, Any]:
    return record.params[key], record.evidence.settings[key]


def _misheard(trials: Trials, key: str, told: list[TrialRecord]) -> list[TrialRecord]:
    # A small value may be printed as 0.000, and a rate of zero is the start of a warmup.
    zero_is_small = key == trials.sweep.roles.get("lr") or any(record.evidence.settings[key] for record in told)
    wrong = [record for record in told if not _could_be(*_pair(record, key), zero_is_small)]
    numbers = {record.number for record in wrong}

    def report(record: TrialRecord) -> Hashable:
        # The trainer's arithmetic may use the batch size or the number of processes.
        counts = {name: value for name, value in record.params.items() if name != key and type(value) is int}
        is_default = sum(identity(one.evidence.settings[key]) == first for one in told[:3]) == len(told[:3]) > 2
        return identity(record.evidence.settings[key]), None if is_default else setting_id(counts)

    first = identity(told[0].evidence.settings[key]) if told else None
    for same in grouped(told, report) if wrong else ():
        is_deaf = len({identity(record.params[key]) for record in same}) > 1
        if is_deaf and (found := [record for record in same if record.number in numbers]):
            return found
    # At the end, a value that was capped or replaced while most others arrived.
    odd = grouped(wrong, lambda record: _ratio(*_pair(record, key)))
    is_rare = trials.finished and 2 * len(wrong) < len(told) and all(len(same) == 1 for same in odd)
    return wrong if is_rare and len(trials.sweep.compare) == 0 else []


def _could_be(given: Any, logged: Any, zero_is_small: bool) -> bool:
    if isinstance(given, float) and isinstance(logged, float) and math.isfinite(logged):
        places = -int(Decimal(repr(logged)).as_tuple().exponent)
        if round(given, places) == logged and (logged or zero_is_small):
            return True
    return agrees(given, logged)


def _ratio(given: Any, logged: Any) -> str:
    return f"{logged / given:.2g}" if is_number(given) and is_number(logged) and given else repr((given, logged))


def no_effect(trials: Trials) -> Doubt | None:
    own = [record for record in trials.complete if record.kind != "imported"]
    messages = list(_idle_keys(trials.sweep, trials, own)) if len(own) > 1 else []
    return doubt("no_effect", " ".join(messages), own) if messages else None


def _idle_keys(sweep: Sweep, trials: Trials, complete: Sequence[TrialRecord]) -> Iterator[str]:
    has_acted = any(record.outcome in ("pruned", "paused") or record.pauses for record in trials.records)
    if sweep.pruner.kind != "none" and not has_acted and all(len(record.curve) == 1 for record in complete):
        yield (
            f"The pruner can never act, since each trial reports {sweep.objective.metric} only once. "
            "Have the trainer report it as it goes, or remove `pruner`."
        )
    if sweep.disk.keep_best is not None and all(record.evidence.files == 0 for record in complete):
        yield (
            "`keep_best` has no effect, since no trial left a file in its folder. Point the trainer's output at "
            "${sweep.trial_dir}, or list its paths in `outputs`."
        )
    seeded = grouped(complete, lambda record: setting_id(record.params)) if sweep.seeds > 1 else []
    seeded = [same for same in seeded if len({record.seed for record in same}) > 1]
    is_enough = len(seeded) > 3 or (seeded and is_precise(results_of(seeded[0][0])))
    if is_enough and all(len(set(map(results_of, same))) == 1 for same in seeded):
        yield (
            f"`seeds` has no effect: {named(seeded[0])} had different seeds, and all gave "
            f"{shown(seeded[0][0].value)}. Pass ${{sweep.seed}} to the trainer."
        )
