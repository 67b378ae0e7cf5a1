"""Trials that saw unequal amounts of data, through their batch sizes or their pauses."""

import math
import re
from collections.abc import Sequence
from statistics import median_low

from sweeps.analysis.doubts.base import Doubt, Trials, doubt, listed, named
from sweeps.analysis.doubts.runs import BATCH, length_of
from sweeps.core.objective import MEASURED
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.metrics.vocabulary import is_incidental

_NOT_BY_DATA = re.compile(r"(?i)rew|return|throughput|per_sec|latency")  # where a step is no batch, or speed is the aim
_EQUAL = 0.03  # epochs are printed rounded, and their last batch is short


def unequal_work(trials: Trials) -> Doubt | None:
    return _set_back_by_pauses(trials) or _lengthened_by_pauses(trials) or _equal_steps(trials)


def relapses(record: TrialRecord) -> list[bool]:
    """For each pause after which it would show: whether the objective was back where the training began."""
    found = []
    for _, first, last, following in record.evidence.joins:
        if following == first and float(f"{first:.3g}") != first and len({point.value for point in record.curve}) > 1:
            found.append(True)
        elif abs(last - first) > 0.05 * abs(first):
            found.append(abs(following - first) < 0.15 * abs(last - first))
    return found


def _set_back_by_pauses(trials: Trials) -> Doubt | None:
    paused = [(record, relapses(record)) for record in trials.records if record.evidence.joins]
    every = [relapse for _, own in paused for relapse in own]
    if sum(every) < max(2, 2 * len(every) / 3):
        return None
    records = [record for record, own in paused if any(own)]
    message = (
        f"After a pause, {trials.sweep.objective.metric} of {named(records)} was back where it began, although the "
        "count went on. The trainer seems not to load its weights: see `resume.args`, or remove `resume`."
    )
    return doubt("unequal_work", message, records)


def _lengthened_by_pauses(trials: Trials) -> Doubt | None:
    counts = [(one, one.curve[-1].position + 1) for one in trials.complete if one.curve]
    whole = {count for one, count in counts if not one.evidence.joins}
    stretches = [(one, count - one.evidence.joins[-1][0]) for one, count in counts if one.evidence.joins]
    if len(whole) != 1 or len(stretches) < 2 or {count for _, count in stretches} != whole:
        return None
    records = [record for record, _ in stretches]
    message = (
        f"After a pause, {named(records)} did a whole run more, and so trained for longer than the others. "
        "The trainer must end where it would have without the pause; or remove `resume`."
    )
    return doubt("unequal_work", message, records)


def _equal_steps(trials: Trials) -> Doubt | None:
    sweep = trials.sweep
    batch = sweep.roles.get("batch_size") or next(filter(BATCH.fullmatch, sweep.space.searched), None)
    factors = [key for key in sweep.space.parameters if key == batch or "accum" in key]
    searched, metric = [key for key in factors if key in sweep.space.searched], sweep.objective.metric
    if not searched or metric in MEASURED or is_incidental(metric) or _NOT_BY_DATA.search(metric):
        return None
    # A file's `step` often counts epochs.
    keys = [*sweep.space.parameters, *sweep.base_settings, *sweep.command]
    if sweep.metric_files and not any(re.search(r"(?i)(?:max|num|total|train)\w?(?:step|iter)", name) for name in keys):
        return None

    def size_of(record: TrialRecord) -> float:
        values = sweep.space.defined(record.params)
        return math.prod(values[key] for key in factors if is_number(values.get(key)))

    counted = [
        (record, size, steps)
        for record in trials.complete
        if all(is_number(record.params.get(key)) for key in searched)
        and (size := size_of(record)) > 0
        and (steps := _steps(record, size))
    ]
    usual = median_low(steps for _, _, steps in counted) if counted else 0
    sized = [(record, size) for record, size, steps in counted if math.isclose(steps, usual, rel_tol=_EQUAL)]
    same = [record for record, _ in sorted(sized, key=lambda one: one[1])]
    if 2 * len(same) <= len(counted) or (ratio := size_of(same[-1]) / size_of(same[0])) < 1.5 or _by_epochs(same):
        return None
    # Some trainers count each accumulated batch as a step, and then accumulating takes no longer.
    if searched != [batch] and length_of(same[0])[1] != "epoch" and not _seconds(same[-1]) > 1.5 * _seconds(same[0]):
        return None
    arms = ", and ".join(f"{key}={listed(sorted(record.params[key] for record in same))}" for key in searched)
    message = (
        f"Trials with {arms} all ran the same number of steps, so the largest batch saw {ratio:.3g} times as many "
        "samples as the smallest, and gets the credit for more data. "
        f"Give the steps as an `expr` of {listed(searched)}, or train for a number of epochs."
    )
    return doubt("unequal_work", message, same)


def _steps(record: TrialRecord, size: float) -> float | None:
    """Or, for a log that counts only epochs, a number in proportion to them."""
    if record.evidence.unit == "step":
        return record.evidence.reached
    if record.curve and record.curve[-1].step is not None:
        return record.curve[-1].step
    epochs, unit = length_of(record)
    is_set = record.evidence.stopped_early or any("epoch" in key for key in record.params)
    is_whole = not record.evidence.announced or record.evidence.announced[0] >= record.evidence.announced[1]
    return epochs / size if unit == "epoch" and is_whole and not is_set and epochs != 1 else None


def _by_epochs(records: Sequence[TrialRecord]) -> bool:
    """Equal epochs are equal data. Where `step` counts samples or epochs, it is equal too."""
    epochs = {identity(length_of(record)) for record in records}
    return len(epochs) == 1 and length_of(records[0])[1] == "epoch" and length_of(records[0])[0] > 1


def _seconds(record: TrialRecord) -> float:
    """Of training, without the start; a shorter time says nothing."""
    return max((record.curve[-1].seconds or 0) - (record.curve[0].seconds or 0) if record.curve else 0, 0.02)
