"""Trials that were not separate, whole and equal runs of the same code."""

import functools
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from sweeps.analysis.doubts.base import Doubt, Trials, doubt, grouped, listed, named, shown
from sweeps.core.evidence import AS_LOADED, COMMIT, IMPORTS
from sweeps.core.objective import MEASURED
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.ranking import has_failed, is_evidence, setting_id
from sweeps.definition.sweep import Sweep
from sweeps.metrics.vocabulary import is_incidental

_SHORT = 0.6  # of a whole run
_START_LAG = 0.25  # seconds by which the controller may hear late of a start
_SETS_LENGTH = re.compile(
    r"(?i)epoch|step|iter|round|budget|length|estimators|trees|episode|time|patience|sample|token"
)
_BATCH = re.compile(r"(?i)(?:.*[._-])?(?:batch(?:[_-]?size)?|bs|bsz)")
_NOT_BY_DATA = re.compile(r"(?i)rew|return|throughput|per_sec|latency")  # where a step is no batch, or speed is the aim


def shared_file(trials: Trials) -> Doubt | None:
    shared = shared_paths(trials)
    if not shared:
        return None
    writers = [record for records in shared.values() for record in records]
    inside = [path.split("/")[0] for path in shared if not os.path.isabs(path)]
    advice = "Point the trainer's output at ${sweep.trial_dir}"
    advice += (
        f", or add `outputs: [{', '.join(list(dict.fromkeys(inside))[:4])}]` to the sweep file." if inside else "."
    )
    message = (
        f"{named(writers).capitalize()} wrote to the same {listed(shared)}, outside their own folders. So one may "
        f"resume from another's checkpoint, or overwrite it or yours. {advice}"
    )
    return doubt("shared_file", message, writers)


def shared_paths(trials: Trials) -> dict[str, list[TrialRecord]]:
    """A trial also sees what its neighbours write. So a file is shared only if no one trial accounts for it."""
    seen: dict[str, list[TrialRecord]] = defaultdict(list)
    for record in trials.records:
        for path in record.evidence.written:
            seen[path].append(record)
    watched = {record.number for record in trials.complete if record.evidence.files is not None}
    unwatched = [span for record in trials.records if seen and (span := _unwatched_span(record))]
    shared = {}
    for paths in grouped(seen, lambda path: (path.count("/"), os.path.splitext(path)[1].rstrip("0123456789"))):
        # What the trainer writes, it writes in most trials. Somebody at work in the same folder does not keep time.
        if 3 * len(watched & {record.number for path in paths for record in seen[path]}) < 2 * len(watched):
            continue
        names = Counter(re.sub(r"[\W\d]+", "", os.path.basename(path))[:3] for path in paths)
        for path in paths:
            records = seen[path]
            times = sorted({record.evidence.written[path] for record in records})
            if len(times) < 2 or len({record.folder or record.number for record in records}) < 2:
                continue
            spans = [*(record.evidence.ran for record in records), *unwatched]
            could_be_one = any(start <= times[0] and times[-1] <= end for start, end in spans)
            has_no_like = names[re.sub(r"[\W\d]+", "", os.path.basename(path))[:3]] == 1
            if not could_be_one or (has_no_like and len(times) > 1 and len(watched) > 2 and len(paths) < 3):
                shared[path] = records
    return shared


def _unwatched_span(record: TrialRecord) -> tuple[float, float] | None:
    """When a trial ran whose writes are not known, or not yet."""
    if record.started_at is None or (record.outcome is not None and record.evidence.files is not None):
        return None
    start = -math.inf if record.pauses else record.started_at - _START_LAG
    return start, math.inf if record.outcome is None else record.started_at + record.seconds + 60


def changed_code(trials: Trials) -> Doubt | None:
    """A new commit alone is none, and nor is a mended crash."""
    records = [r for r in trials.records if is_evidence(r) and not has_failed(r) and not r.earlier_values]
    firsts: dict[str, str] = {}
    changed: dict[str, list[TrialRecord]] = defaultdict(list)
    for record in records:
        for name, stamp in record.evidence.code.items():
            digest, _, latest = stamp.rpartition(" > ")[2].partition(" ")
            is_new = digest != firsts.setdefault(name, digest) or " > " in stamp  # the latter: between stretches
            if is_new and name != COMMIT and latest != AS_LOADED:
                changed[latest if name == IMPORTS else name].append(record)
    written = shared_paths(trials) if changed else {}
    changed = {name: later for name, later in changed.items() if name not in written}
    if not changed:
        return None
    later = [record for records in changed.values() for record in records]
    first = min(later, key=lambda record: record.number)
    commits = list(dict.fromkeys(record.evidence.code.get(COMMIT, "")[:8] for record in (records[0], first)))
    message = (
        f"{listed(changed)} changed during the sweep, at trial {first.number}"
        f"{f' (commit {commits[0]}, then {commits[1]})' if len(commits) > 1 and all(commits) else ''}, so earlier and "
        "later trials may not be comparable. If the edit can affect the results, run the sweep under a new --name."
    )
    return doubt("changed_code", message, later)


def starts_midway(trials: Trials) -> Doubt | None:
    sweep = trials.sweep
    may_resume = sweep.resume is not None or sweep.on_retry == "resume"
    fresh = [r for r in trials.records if is_evidence(r) and not (may_resume and r.retry_of is not None)]
    counted = [record for record in fresh if record.evidence.first is not None]
    earliest = {
        same[0].evidence.unit: min(record.evidence.first or 0 for record in same)
        for same in grouped(counted, lambda record: record.evidence.unit)
    }
    ends = {record.evidence.reached for record in counted}
    has_curves = any(record.evidence.stride and not record.evidence.resumed for record in counted)

    def is_late(record: TrialRecord) -> bool:
        seen = record.evidence
        if seen.first is None or seen.stride is None:  # it trained nothing, or next to nothing
            return bool(seen.resumed) and has_curves and record.outcome == "complete"
        if seen.first <= max(seen.stride, 1) * 1.5:
            return False
        is_alone = seen.first > earliest[seen.unit]
        if seen.unit == "epoch":
            return bool(seen.resumed) or (
                seen.stride == 1 and (seen.first > 3 or (is_alone and not _starts_by_a_parameter(record)))
            )
        # Steps are often logged only after a warmup.
        return bool(seen.resumed) or (is_alone and (seen.first in ends or seen.first - seen.stride in ends))

    if not (late := list(filter(is_late, fresh))):
        return None
    seen = late[0].evidence
    facts = [f"starts at {seen.unit} {shown(seen.first)}"] if seen.stride else ["hardly trained"]
    facts += [f"says {seen.resumed!r}"] if seen.resumed else []
    message = (
        f"Trial {late[0].number} {' and '.join(facts)}{f', like {named(late[1:])}' if late[1:] else ''}, so it seems "
        "to resume from a checkpoint that is not its own. Point the trainer's checkpoints at ${sweep.trial_dir}, or "
        "list their folder in `outputs`."
    )
    return doubt("starts_midway", message, late)


def _starts_by_a_parameter(record: TrialRecord) -> bool:
    """Whether a parameter, such as the epochs of a warmup, says when the log begins."""
    first = record.evidence.first or 0
    return any(
        type(value) is int and value in (first, first - 1) and "epoch" in k for k, value in record.params.items()
    )


def short_run(trials: Trials) -> Doubt | None:
    short: dict[int, tuple[TrialRecord, str]] = {}

    @functools.cache
    def longest_wait() -> int:
        return max(max(_waits_for_gain(trials.sweep, record)[:-1], default=0) for record in trials.complete)

    def has_reason(record: TrialRecord) -> bool:
        """It said that it stopped early, or it had stopped improving, and no trial goes on for much longer so."""
        waited = _waits_for_gain(trials.sweep, record)[-1] if len(record.curve) > 2 else 0
        return record.evidence.stopped_early or record.restarted or (waited > 0 and longest_wait() <= 2 * waited)

    for peers in grouped(trials.complete, lambda record: _length_setters(trials.sweep, record)):
        lengths = [_length(record) for record in peers]
        (usual, unit), count = Counter(lengths).most_common(1)[0]
        whole = [record for record, length in zip(peers, lengths, strict=True) if length == (usual, unit)]
        common = {
            key: value for key, value in whole[0].params.items() if all(r.params.get(key) == value for r in whole)
        }
        for record, (length, own_unit) in zip(peers, lengths, strict=True):
            if record.evidence.announced:
                length, total, own_unit = record.evidence.announced
                # It may have gone on until just before it would next have logged.
                unlogged = record.evidence.stride or (0 if own_unit == "epoch" else total)
                if length <= _SHORT * total and length + unlogged < total and not has_reason(record):
                    short[record.number] = record, f"{own_unit} {shown(length)} of {shown(total)}"
            elif count > 1 and 2 * count > len(peers) and own_unit == unit and 0 < length <= _SHORT * usual:
                # A parameter that all the whole runs share may be what sets the length.
                is_set = any(record.params.get(key) != value for key, value in common.items())
                if not (has_reason(record) or (is_set and count < 8)):
                    short[record.number] = record, f"{unit} {shown(length)}, where others reached {shown(usual)}"
    if not short:
        return None
    record, place = short[min(short)]
    others = [other for other, _ in short.values() if other is not record]
    message = (
        f"Trial {record.number} ended at {place}, with no sign of early stopping"
        f"{f'; so did {named(others)}' if others else ''}. Its value is not that of a whole run. "
        f"Look in `sweep logs {trials.sweep.name} {record.number}` for a time limit, or an error that it swallowed."
    )
    return doubt("short_run", message, [record, *others])


def _length(record: TrialRecord) -> tuple[float, str]:
    if record.evidence.reached is not None:
        return record.evidence.reached + (record.evidence.first == 0), record.evidence.unit
    last = record.curve[-1] if record.curve else None
    if last and last.epoch is not None:
        return last.epoch + (record.curve[0].epoch == 0), "epoch"
    return (last.step, "step") if last and last.step is not None else (last.position + 1 if last else 0, "value")


def _length_setters(sweep: Sweep, record: TrialRecord) -> object:
    by_epoch = _length(record)[1] == "epoch"
    keys = [key for key in record.params if _SETS_LENGTH.search(key) or (not by_epoch and _BATCH.fullmatch(key))]
    return setting_id({key: record.params[key] for key in keys}), None if by_epoch else sweep.group_of(record.params)


def _waits_for_gain(sweep: Sweep, record: TrialRecord) -> list[int]:
    """For each value, how many ago the best one came. A last gain too small to matter counts as none."""
    losses = [sweep.objective.loss(point.value) for point in record.curve]
    best, waits = math.inf, [0]
    for index, loss in enumerate(losses):
        least = 0.01 * (losses[0] - best) if 0 < index == len(losses) - 1 else 0
        waits.append(0 if loss < best - least else waits[-1] + 1)
        best = min(best, loss)
    return waits


def unequal_work(trials: Trials) -> Doubt | None:
    sweep = trials.sweep
    key = sweep.roles.get("batch_size") or next(filter(_BATCH.fullmatch, sweep.space.searched), None)
    metric = sweep.objective.metric
    if key not in sweep.space.searched or metric in MEASURED or is_incidental(metric) or _NOT_BY_DATA.search(metric):
        return None
    assert key is not None
    # Other keys may make up for the batch size, and a file's `step` often counts epochs.
    keys = [*sweep.space.parameters, *sweep.base_settings, *sweep.command]
    if any("accum" in name for name in sweep.space.parameters):
        return None
    if sweep.metric_files and not any(re.search(r"(?i)(?:max|num|total|train)\w?(?:step|iter)", name) for name in keys):
        return None
    counted = [record for record in trials.complete if is_number(record.params.get(key)) and _steps(record, key)]
    for same in grouped(counted, lambda record: _steps(record, key)):
        sizes = sorted({record.params[key] for record in same})
        if sizes[-1] >= 1.5 * sizes[0] > 0 and 2 * len(same) > len(counted) and not _by_epochs(same):
            message = (
                f"Trials with {key}={listed(sizes)} all ran the same number of steps, so the largest batch saw "
                f"{sizes[-1] / sizes[0]:.3g} times as many samples as the smallest, and gets the credit for more data. "
                f"Give the steps as an `expr` of {key}, or train for a number of epochs."
            )
            return doubt("unequal_work", message, same)
    return None


def _steps(record: TrialRecord, batch_key: str) -> float | None:
    """Or, for a log that counts only epochs, a number in proportion to them."""
    if record.evidence.unit == "step":
        return record.evidence.reached
    if record.curve and record.curve[-1].step is not None:
        return record.curve[-1].step
    (epochs, unit), size = _length(record), record.params[batch_key]
    is_set = record.evidence.stopped_early or any("epoch" in key for key in record.params)
    is_whole = not record.evidence.announced or record.evidence.announced[0] >= record.evidence.announced[1]
    return epochs / size if unit == "epoch" and size and is_whole and not is_set and epochs > 1 else None


def _by_epochs(records: Sequence[TrialRecord]) -> bool:
    """Equal epochs are equal data. Where `step` counts samples or epochs, it is equal too."""
    epochs = {identity(_length(record)) for record in records}
    return len(epochs) == 1 and _length(records[0])[1] == "epoch" and _length(records[0])[0] > 1
