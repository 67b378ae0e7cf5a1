"""A ranking that the finished search does not settle."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

from sweeps.analysis.doubts.base import Doubt, Trials, doubt, grouped, listed, shown
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep

_NOISY = 0.12  # of the way that the curve came
_NEAR = 0.05  # of the values tried: settings this close together count as one


class _Run(NamedTuple):
    record: TrialRecord
    losses: list[float]  # its curve, turned so that lower is better


def _contests(trials: Trials, points: int) -> Iterator[tuple[_Run, list[_Run]]]:
    """Each winner, with the single runs that it beat, itself included."""
    sweep = trials.sweep
    for best, group in trials.winners:
        runs = [
            _Run(one.record, [sweep.objective.loss(p.value) for p in one.record.curve if math.isfinite(p.value)])
            for one in ranking.standings(sweep, group)
        ]
        runs = [run for run in runs if len(run.losses) >= points]
        if len(runs) > 1 and runs[0].record is best.record and len(best.runs) == 1:
            yield runs[0], runs


def _jitter(losses: Sequence[float]) -> float:
    """The deviation of one value about the trend, late in the curve."""
    late = losses[-max(8, min(len(losses) // 2, 60)) :]
    bends = [abs(a - 2 * b + c) for a, b, c in zip(late, late[1:], late[2:], strict=False)]
    return median(bends) / 0.6745 / math.sqrt(6) if len(bends) > 3 else 0.0


def _steady(losses: Sequence[float]) -> float:
    """Where the trend ends, whatever the last value is."""
    late = losses[-max(6, min(len(losses) // 3, 40)) :]
    half = len(late) // 2
    slope = median((b - a) / half for a, b in zip(late, late[half:], strict=False))
    return median(value + slope * (len(late) - 1 - index) for index, value in enumerate(late))


def _material(losses: Sequence[float], share: float) -> float:
    """A difference that counts: so much of the way from the best trial to the middle one, and 1% of the value."""
    ordered = sorted(losses)
    return max(share * (ordered[len(ordered) // 2] - ordered[0]), 0.01 * abs(ordered[0]))


def noise(trials: Trials) -> Doubt | None:
    objective = trials.sweep.objective
    averaged = int(re.sub(r"\D", "", objective.aggregate) or 1)
    for winner, runs in _contests(trials, points=8) if trials.sweep.finalists < 2 or not trials.sweep.repeats else ():
        jitters = [_jitter(run.losses) for run in runs[:10]]  # trials far behind may be wild while the leaders are calm
        jitter = min(median(jitters), max(jitters[:3])) / math.sqrt(averaged)
        steady = [_steady(run.losses) for run in runs]
        rival = min(runs[1:], key=lambda run: _steady(run.losses))
        lead = objective.loss(runs[1].record.value) - objective.loss(winner.record.value)
        progress = median(abs(_steady(run.losses) - fmean(run.losses[:2])) for run in runs[:10])
        is_swamped = jitter > max(_NOISY * progress, (median(steady) - min(steady)) / 3, 0.01 * abs(min(steady)))
        is_swamped &= min(steady) < steady[0] or lead < jitter
        # Or its last value alone is out of line.
        margin = max(3 * jitter, _material(steady, 0.25))
        is_fluke = min(steady[0] - min(steady), winner.losses[-2] - rival.losses[-2]) > margin
        if is_swamped or (is_fluke and objective.aggregate == "last"):
            size = max(jitter, abs(winner.losses[-1] - steady[0]) * is_fluke)
            message = (
                f"Noise decides the ranking: {objective.metric} jumps by about {size:.2g} from one value to the next, "
                f"and trial {winner.record.number} leads by {lead:.2g}. By the trend of its curve it ends at "
                f"{shown(objective.loss(steady[0]))}, and trial {rival.record.number} at "
                f"{shown(objective.loss(_steady(rival.losses)))}. "
                f"Set `aggregate: mean_of_last_{max(3, 2 * averaged, len(winner.losses) // 4)}`, or use `seeds`."
            )
            return doubt("noise", message, [winner.record, rival.record])
    return None


def other_reading(trials: Trials) -> Doubt | None:
    objective = trials.sweep.objective
    for winner, runs in _contests(trials, points=2):
        read: Callable[[_Run], float]
        if _fold_ends(winner):
            read, margin = (lambda run: fmean(_fold_ends(run) or run.losses[-1:])), 0.0
            what, advice = "the mean of the folds", "Only one fold is scored: have the trainer print the mean."
            if objective.aggregate == f"mean_of_last_{len(winner.losses)}":
                continue
        elif objective.aggregate != "best" and len(winner.losses) > 2:
            read, what = (lambda run: min(run.losses)), "its best value"
            advice = "If you would keep the best checkpoint, set `aggregate: best`."
            margin = 3 * max(_jitter(run.losses) for run in (winner, min(runs, key=read)))
            margin = max(margin, _material(list(map(read, runs)), 0.15), 0.02 * abs(read(winner)))
        else:
            continue
        rival = min(runs, key=read)
        if read(winner) - read(rival) > max(margin, 0.002 * abs(read(winner))):
            message = (
                f"By {what}, trial {rival.record.number} beats the winner, trial {winner.record.number}: "
                f"{objective.metric} {shown(objective.loss(read(rival)))} against "
                f"{shown(objective.loss(read(winner)))}. {advice}"
            )
            return doubt("other_reading", message, [winner.record, rival.record])
    return None


def _fold_ends(run: _Run) -> list[float]:
    folds, curve = run.record.evidence.folds, run.record.curve
    if not folds or len(run.losses) != len(curve):
        return []
    ends = [at for at, (a, b) in enumerate(pairwise(curve)) if b.epoch is not None and b.epoch < (a.epoch or 0)]
    if len(ends) == folds - 1:
        return [run.losses[at] for at in (*ends, -1)]
    each = len(curve) // folds
    return run.losses[each - 1 :: each] if len(curve) % folds == 0 else []


def unbracketed(trials: Trials) -> Doubt | None:
    sweep = trials.sweep
    keys = [key for key in sweep.space.searched if key not in (*sweep.compare, *ranking.seed_keys(sweep))]
    found = [
        (best.record, key, side)
        for best, group in trials.winners
        for key in keys
        for side in (1, -1)
        if _is_open(sweep, best, group, key, side)
    ]
    if not found:
        return None
    places = (
        f"{key}={shown(record.params[key])} (trial {record.number}) is the {'highest' if side > 0 else 'lowest'} tried"
        for record, key, side in found
    )
    message = (
        f"The best {listed(places)}, and the results were still improving that way. A better one may lie beyond: "
        "widen the range, or run more trials."
    )
    return doubt("unbracketed", message, [record for record, _, _ in found])


def _is_open(sweep: Sweep, best: ranking.Setting, group: list[TrialRecord], key: str, side: int) -> bool:
    """Nothing worse was tried beyond the winner, and it is there by a trend, not by chance."""
    value: Any = best.params.get(key)
    is_all = side > 0 and key != sweep.roles.get("lr") and not getattr(sweep.space.parameters[key], "log", False)
    if not is_number(value) or value == 0 or (value == 1 and (is_all or isinstance(value, int))):
        return False  # nothing lies beyond no dropout, all the data or one layer
    tried = [record for record in group if is_number(record.params.get(key))]
    low, high = (end(record.params[key] for record in tried) for end in (min, max))
    scale = math.log if low > 0 and high > 10 * low else float

    def inward(params: dict[str, Any]) -> float:
        """From the winner, as a share of all that was tried."""
        return side * (scale(value) - scale(params[key])) / (scale(high) - scale(low))

    def loss(one: ranking.Setting | TrialRecord) -> float:
        return float(sweep.objective.loss(one.value if isinstance(one, TrialRecord) else one.means[metric]))

    metric = sweep.objective.metric
    curve = [point.value for point in best.record.curve if math.isfinite(point.value)]
    luck = 3 * _jitter(curve) if len(curve) > 7 else 0
    for record in (record for record in tried if side * record.params[key] > side * value):
        if not ranking.has_result(record) or inward(record.params) < -_NEAR or loss(record) > loss(best) + luck:
            return False
    ranked = ranking.standings(sweep, tried) if low < high else []
    others = (key, *ranking.seed_keys(sweep))
    line = [one for one in ranked if ranking.setting_id(one.params, others) == ranking.setting_id(best.params, others)]
    is_controlled = len({one.params[key] for one in line}) > 2
    chosen = sorted(line if is_controlled else ranked, key=lambda one: inward(one.params))
    inner = grouped((one for one in chosen if inward(one.params) > _NEAR), lambda one: one.params[key])
    steps = [min(map(loss, same)) for same in inner]
    if len(steps) < 2:
        return False
    margin = max(luck, _material(list(map(loss, ranked)), 0.1))
    if is_controlled:
        near = steps[: max(2, len(steps) // 2)]
        return loss(best) < steps[0] <= steps[1] + luck and median(near) - loss(best) > margin
    return _trend(list(map(loss, chosen))) > 2.5 and median(steps) - loss(best) > margin


def _trend(values: Sequence[float]) -> float:
    """Spearman's correlation with the position, in standard errors."""
    count = len(values)
    order = sorted(range(count), key=lambda index: (values[index], -index))
    squares = sum((rank - index) ** 2 for rank, index in enumerate(order))
    return (1 - 6 * squares / (count**3 - count)) * math.sqrt(count - 1)
