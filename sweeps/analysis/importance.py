"""Which parameters decide how a trial ranks."""

from collections.abc import Sequence

import numpy as np

from sweeps.analysis.axes import axis_of
from sweeps.analysis.cells import score
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_result, seed_keys
from sweeps.definition.sweep import Sweep

MIN_TRIALS = 12
_MAX_TRIALS = 1000
_MIN_EXPLAINED = 0.1
_FOLDS = 4
_SHUFFLES = 8


def rank_parameters(sweep: Sweep, records: Sequence[TrialRecord]) -> dict[str, float]:
    """Each key's share of the error that shuffling it adds to a forest's predictions for trials that it has not seen.

    Empty where there are too few trials, or the forest predicts nothing. Ranks stand in for values, so that a diverged
    trial can count as the worst and one wild value cannot decide everything.
    """
    usable = [
        r for r in records if r.kind != "repeat" and (has_result(r) or (r.outcome == "diverged" and not r.mismatch))
    ]
    random = np.random.default_rng(0)
    trials = [usable[i] for i in random.permutation(len(usable))[:_MAX_TRIALS]]
    keys = [key for key in sweep.space.searched if key not in seed_keys(sweep)]
    axes = [axis for key in keys if len((axis := axis_of(sweep, key, trials)).values) > 1]
    if len(trials) < MIN_TRIALS or len(axes) < 2:
        return {}

    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.model_selection import KFold

    ranks = rankdata([score(sweep, record.value) for record in trials])
    blocks = [np.array([axis.encode(record.params.get(axis.key)) for record in trials]) for axis in axes]
    error, added = 0.0, np.zeros(len(axes))
    for known, unseen in KFold(_FOLDS).split(ranks):
        forest = ExtraTreesRegressor(50, random_state=0).fit(np.hstack(blocks)[known], ranks[known])
        rows = np.tile(unseen, _SHUFFLES)
        plain = ((forest.predict(np.hstack(blocks)[rows]) - ranks[rows]) ** 2).sum()
        error += plain / _SHUFFLES
        for i in range(len(axes)):
            strangers = random.integers(len(trials), size=len(rows))
            shuffled = np.hstack([block[strangers if i == j else rows] for j, block in enumerate(blocks)])
            added[i] += max(0, ((forest.predict(shuffled) - ranks[rows]) ** 2).sum() - plain)
    if error >= (1 - _MIN_EXPLAINED) * ranks.var() * len(ranks) or not added.any():
        return {}
    return {axes[i].key: float(added[i] / added.sum()) for i in np.argsort(-added)}
