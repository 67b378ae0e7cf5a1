"""Finished trials as evidence that no longer depends on the metric's scale, offset or direction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sweeps.core.trial import TrialRecord
from sweeps.search.encoding import Encoding, Spots
from sweeps.search.groups import Group
from sweeps.search.samplers.lr_model.rates import USUAL_SLOPE

MOST_TRIALS = 72  # the model's cost grows with the cube of this
FEWEST_FOR_SCALE = 12
BLOWN = 15  # this many typical gaps behind, a run has diverged even though its numbers stayed finite
HUGE = 1e100  # keeps the arithmetic finite
FURTHEST = 1e4  # typical gaps
SOFTENING = 3  # gaps beyond this many typical ones count by their logarithm


class RankEvidence(NamedTuple):
    scored: Spots
    gaps: np.ndarray  # how far each scored trial is behind the best of all
    diverged: Spots


def gather(encoding: Encoding, groups: Sequence[Group]) -> RankEvidence:
    rows, losses = [], []
    for group, record in _most_telling(groups):
        row, loss = encoding.row(record.params, group.index), _loss(group, record)
        if row is not None and loss is not None:
            rows.append(row)
            losses.append(loss if loss == math.inf else min(max(loss, -HUGE), HUGE))
    spots, gaps = encoding.spots(rows), np.array(losses)
    finite = np.isfinite(gaps)
    if finite.any():
        gaps = gaps - gaps[finite].min()
        gaps /= _typical(gaps[finite & (gaps > 1 / HUGE)], max(FEWEST_FOR_SCALE, 2 * len(groups)))
        gaps[gaps < 1e-9] = 0
        finite &= ~_blown(spots, gaps)
    softened = SOFTENING * np.log1p(np.minimum(gaps[finite], FURTHEST) / SOFTENING)
    return RankEvidence(spots.take(finite), softened, spots.take(~finite))


def _typical(gaps: np.ndarray, earliest: int) -> float:
    """The usual gap of a run that trained, even if most did not. Later trials crowd round the optimum, so few count."""
    if not len(gaps):
        return 1
    worst = gaps.max()
    at_chance = gaps > 0.98 * worst
    if at_chance.sum() >= 3:
        if at_chance.all():
            return worst / BLOWN / 2
        return min(_typical(gaps[~at_chance], earliest), worst / BLOWN / 1.1)
    ordered = np.sort(gaps[:earliest])
    leaps = np.flatnonzero(ordered[2:] > BLOWN * ordered[1:-1])
    return float(np.quantile(ordered[: leaps[0] + 2] if len(leaps) else ordered, 0.5, method="lower"))


def _blown(spots: Spots, gaps: np.ndarray) -> np.ndarray:
    """Runs far behind at a higher learning rate than the good ones. A group that is poor throughout is not that."""
    rate = spots.lr - USUAL_SLOPE * spots.batch
    high = rate > np.median(rate[gaps <= 1])
    blown = np.zeros(len(gaps), dtype=bool)
    for index in np.flatnonzero(np.isfinite(gaps) & (gaps > BLOWN)):
        own = np.flatnonzero((spots.group == spots.group[index]) & (np.abs(spots.batch - spots.batch[index]) < 0.5))
        best = own[np.argmin(gaps[own])]
        if gaps[best] > BLOWN and high[own].all():
            blown[index] = True
        else:
            blown[index] = gaps[index] - gaps[best] > BLOWN and spots.lr[index] > spots.lr[best]
    return blown


def _most_telling(groups: Sequence[Group]) -> list[tuple[Group, TrialRecord]]:
    """Every trial while they are few; then from each group, in turn, its best, its earliest and its latest."""
    queued = []
    for group in groups:
        ended = group.ended if len(group.ended) <= MOST_TRIALS else [*group.ended[:24], *group.ended[-48:]]
        ended = [*ended, *group.paused.values()]
        orders = zip(sorted(ended, key=group.rank), ended, reversed(ended), strict=True)
        unique = {record.number: record for records in orders for record in records}
        queued += [(place, -record.number, group, record) for place, record in enumerate(unique.values())]
    kept = sorted(queued, key=lambda entry: entry[:2])[:MOST_TRIALS]
    return [(group, record) for *_, group, record in sorted(kept, key=lambda entry: -entry[1])]


def _loss(group: Group, record: TrialRecord) -> float | None:
    """Infinite for a diverged trial; None for one whose failure says nothing about the learning rate."""
    if record.outcome == "complete" and record.value is not None:
        return group.sweep.objective.loss(record.value)
    if record.outcome in ("pruned", "paused"):
        return _projected(group, record)
    return math.inf if record.outcome == "diverged" else None


def _projected(group: Group, record: TrialRecord) -> float | None:
    """A pruned trial is taken to end as far behind the group's winner as it was when it stopped."""
    winner = group.winner
    if winner is None or winner.value is None or not winner.curve or not record.curve:
        return None
    last = record.curve[-1]
    if not math.isfinite(last.value):
        return math.inf
    then = min(winner.curve, key=lambda p: (abs((p.epoch or 0) - (last.epoch or 0)), abs(p.position - last.position)))
    lag = group.sweep.objective.loss(last.value - then.value)
    return group.sweep.objective.loss(winner.value) + lag if 0 < lag < math.inf else None
