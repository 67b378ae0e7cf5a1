"""Trials that were not separate, whole and equal runs of the same code."""

import functools
import math
import os
import re
from collections import Counter, defaultdict

from sweeps.analysis.doubts.base import Doubt, Trials, doubt, grouped, listed, named, shown
from sweeps.core.evidence import AS_LOADED, COMMIT, IMPORTS
from sweeps.core.trial import TRIALS, TrialRecord
from sweeps.definition.ranking import has_failed, is_evidence, setting_id
from sweeps.definition.sweep import Sweep

_SHORT = 0.6  # of a whole run
_START_LAG = 0.25  # seconds by which the controller may hear late of a start
_SETS_LENGTH = re.compile(
    r"(?i)epoch|step|iter|round|budget|length|estimators|trees|episode|time|patience|sample|token"
)
BATCH = re.compile(r"(?i)(?:.*[._-])?(?:batch(?:[_-]?size)?|bs|bsz)")


def shared_file(trials: Trials) -> Doubt | None:
    shared = shared_paths(trials)
    if not shared:
        return None
    writers = [record for records in shared.values() for record in records]
    inside = [path.split("/")[0] for path in shared if not os.path.isabs(path) and f"/{TRIALS}/" not in path]
    inside = [path for path in inside if path not in trials.sweep.outputs]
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
        # What the trainer writes, it names or writes in most trials. Somebody at work there does not keep time.
        is_usual = 3 * len(watched & {record.number for path in paths for record in seen[path]}) >= 2 * len(watched)
        names = Counter(re.sub(r"[\W\d]+", "", os.path.basename(path))[:3] for path in paths)
        for path in paths:
            records = seen[path]
            if not (is_usual or all(path in record.evidence.named for record in records)):
                continue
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

    @functools.cache
    def longest_wait_of(series: str) -> int:
        return max(record.evidence.waits.get(series, [0, 0])[1] for record in trials.complete)

    def has_reason(record: TrialRecord) -> bool:
        """It said that it stopped early, or it had stopped improving, and no trial goes on for much longer so."""
        waited = _waits_for_gain(trials.sweep, record)[-1] if len(record.curve) > 2 else 0
        if record.evidence.stopped_early or record.restarted or (waited > 0 and longest_wait() <= 2 * waited):
            return True
        # Among several other metrics one often stands still by chance, so no trial may have waited longer for it.
        return any(max(longest_wait_of(name), 2) <= waits[0] for name, waits in record.evidence.waits.items())

    for peers in grouped(trials.complete, lambda record: _length_setters(trials.sweep, record)):
        lengths = [length_of(record) for record in peers]
        (usual, unit), count = Counter(lengths).most_common(1)[0]
        whole = [record for record, length in zip(peers, lengths, strict=True) if length == (usual, unit)]
        common = {
            key: value for key, value in whole[0].params.items() if all(r.params.get(key) == value for r in whole)
        }
        for record, (length, own_unit) in zip(peers, lengths, strict=True):
            share = 0.99 if record.evidence.broke_off else _SHORT
            if record.evidence.announced:
                length, total, own_unit = record.evidence.announced
                # It may have gone on until just before it would next have logged.
                unlogged = record.evidence.stride or (0 if own_unit == "epoch" else total)
                if length <= share * total and length + unlogged < total and not has_reason(record):
                    short[record.number] = record, f"{own_unit} {shown(length)} of {shown(total)}"
            elif count > 1 and 2 * count > len(peers) and own_unit == unit and 0 < length <= share * usual:
                # A parameter that all the whole runs share may be what sets the length.
                is_set = any(record.params.get(key) != value for key, value in common.items())
                if not (has_reason(record) or (is_set and count < 8)):
                    short[record.number] = record, f"{unit} {shown(length)}, where others reached {shown(usual)}"
    if not short:
        return None
    record, place = short[min(short)]
    others = [other for other, _ in short.values() if other is not record]
    sign = f"saying {said!r}" if (said := record.evidence.broke_off) else "with no sign of early stopping"
    message = (
        f"Trial {record.number} ended at {place}, {sign}"
        f"{f'; so did {named(others)}' if others else ''}. Its value is not that of a whole run. "
        f"Look in `sweep logs {trials.sweep.name} {record.number}` for a time limit, or an error that it swallowed."
    )
    return doubt("short_run", message, [record, *others])


def length_of(record: TrialRecord) -> tuple[float, str]:
    if record.evidence.reached is not None:
        return record.evidence.reached + (record.evidence.first == 0), record.evidence.unit
    last = record.curve[-1] if record.curve else None
    if last and last.epoch is not None:
        return last.epoch + (record.curve[0].epoch == 0), "epoch"
    return (last.step, "step") if last and last.step is not None else (last.position + 1 if last else 0, "value")


def _length_setters(sweep: Sweep, record: TrialRecord) -> object:
    by_epoch = length_of(record)[1] == "epoch"
    keys = [key for key in record.params if _SETS_LENGTH.search(key) or (not by_epoch and BATCH.fullmatch(key))]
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
