"""An objective that does not measure the training."""

import re

from sweeps.analysis.doubts.base import Doubt, Trials, count_settings, doubt, named, shown
from sweeps.analysis.doubts.parameters import results_of
from sweeps.core.trial import TrialRecord
from sweeps.metrics.vocabulary import is_loss, words

_SCRAPE = "`sweep scrape` on a trial's log shows the lines that each series comes from."
_SHARE = re.compile(r"\w*acc|accuracy|\w*f1|auc|auroc|m?ap|m?iou|dice|precision|recall|mrr|ndcg|top\d")
_POSITIVE = {"rmse", "mae", "ppl", "perplexity", "fid"}


def _is_flat(record: TrialRecord) -> bool:
    return len(record.curve) > 2 and all(point.value == record.curve[0].value for point in record.curve)


def namesake(trials: Trials) -> Doubt | None:
    complete, metric = trials.complete, trials.sweep.objective.metric
    beside = [record for record in complete if record.evidence.namesake or record.evidence.scored_first]
    if len(beside) < (2 if trials.finished else 3) or 2 * len(beside) <= len(complete):
        return None
    if all(record.evidence.scored_first for record in beside):
        seen = "is reported only before the training"
    elif all(len(record.curve) > 1 and len({point.value for point in record.curve}) == 1 for record in complete):
        seen = "never changes within a trial"
    else:
        return None
    other = beside[0].evidence.namesake or beside[0].evidence.moving
    return doubt("namesake", f"{metric} {seen}, while {other} moves. Is that the objective? {_SCRAPE}", beside)


def constant(trials: Trials) -> Doubt | None:
    complete, metric = trials.complete, trials.sweep.objective.metric
    settings = count_settings(complete)
    if settings < 3 or namesake(trials):
        return None
    value = complete[0].value or 0
    is_same = all(record.value == value for record in complete)
    is_enough = settings > 3 or trials.finished
    if all(map(_is_flat, complete)) and is_enough and (is_same or all(one.evidence.moving for one in complete)):
        seen = f"is {shown(value)} throughout every trial" if is_same else "never changes within a trial"
    elif is_same and len(set(map(results_of, complete))) > 1 and all(len(record.curve) < 3 for record in complete):
        is_placeholder = value in (0, -1) or abs(value) >= 999
        if not (is_placeholder or settings > 7 or (settings > 3 and trials.finished)):
            return None
        seen = f"is {shown(value)} in every trial, while other metrics differ"
    else:
        return None
    message = f"{metric} {seen}, so it may be a placeholder, or come from a model that is not being trained. {_SCRAPE}"
    return doubt("constant_objective", message, complete)


def impossible_value(trials: Trials) -> Doubt | None:
    """Only where it would win: the search keeps away from a bad value by itself."""
    objective = trials.sweep.objective
    label = words(objective.metric)
    if objective.maximize and any(map(_SHARE.fullmatch, label)):
        frozen = [record for record in trials.complete if _is_too_high(record)]
        if any(record.value in (1, 100) and not _is_too_high(record) for record in trials.complete):
            return None  # a perfect score can be earned here
        if not trials.finished and len(trials.complete) - len(frozen) < 2:
            frozen = [record for record in frozen if (record.value or 0) > 100]
    elif not objective.maximize and (is_loss(objective.metric) or _POSITIVE.intersection(label)):
        frozen = [record for record in trials.complete if _is_too_low(record)]
    else:
        return None
    if not frozen:
        return None
    message = (
        f"In {named(frozen)} {objective.metric} is stuck at {shown(frozen[0].value)}, which training does not reach. "
        f"Look in `sweep logs {trials.sweep.name} {frozen[0].number}` for an overflow or an empty validation set."
    )
    return doubt("impossible_value", message, frozen)


def _before_freezing(record: TrialRecord) -> float | None:
    return next((point.value for point in reversed(record.curve) if point.value != record.value), None)


def _is_frozen(record: TrialRecord) -> bool:
    return sum(point.value == record.value for point in record.curve) > 1


def _is_too_low(record: TrialRecord) -> bool:
    value, before = record.value or 0, _before_freezing(record)
    if value not in (0, -1):
        return False
    if before is None:
        return bool(record.evidence.moving) and (_is_frozen(record) or value == -1)
    # A loss that is printed with few digits gets to zero too, but by small steps.
    return _is_frozen(record) and not before - value < max(0.05, abs(record.curve[0].value) / 10)


def _is_too_high(record: TrialRecord) -> bool:
    value, before = record.value or 0, _before_freezing(record)
    if value > 100:
        return _is_frozen(record)
    if value not in (1, 100) or before is None or not _is_frozen(record):
        return False
    # On a small validation set an honest score moves in large steps too.
    way = [point.value for point in record.curve if point.value != value][-3:]
    return not before > 0.6 * value or (
        len(set(way)) == 3 and value - before > max(0.1 * value, 3 * (max(way) - min(way)))
    )
