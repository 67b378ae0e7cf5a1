"""A guard against a plateau.

Where every run ends at chance, noise looks to a model without a scale like a small bowl, and it would stay there.
So an end of the range that no trial has come near gets one, unless the results already rule that end out.
"""

import numpy as np

from sweeps.search.encoding import Spots
from sweeps.search.samplers.lr_model.evidence import RankEvidence

FEWEST_RESULTS = 3
UNEXPLORED = 2.0  # in log learning rate
CLEARLY_WORSE = 2.0  # about three typical gaps


def unexplored_lr(
    tried: Spots, evidence: RankEvidence, batch: float, slope: float, window: tuple[float, float]
) -> float | None:
    """A log learning rate to try at this batch size. `tried` are the trials of the groups that differ only in that."""

    def moved(spots: Spots) -> np.ndarray:
        return spots.lr + slope * (batch - spots.batch)

    own = np.isin(evidence.scored.group, tried.group)
    if own.sum() < FEWEST_RESULTS:
        return None
    scored, gaps = moved(evidence.scored)[own], evidence.gaps[own] - evidence.gaps[own].min()
    low, high = window
    if moved(tried).min() - low > UNEXPLORED and gaps[scored.argmin()] < CLEARLY_WORSE:
        return max(low + UNEXPLORED / 2, moved(tried).min() - 1.5 * UNEXPLORED)
    diverged = np.isin(evidence.diverged.group, tried.group).any()
    if high - moved(tried).max() > UNEXPLORED and gaps[scored.argmax()] < CLEARLY_WORSE and not diverged:
        return min(high - UNEXPLORED / 2, moved(tried).max() + 1.5 * UNEXPLORED)
    return None
