"""How likely a setting is to fail, judged by the trials that resemble it."""

from collections.abc import Sequence

import numpy as np

from sweeps.search.ridge.chart import Spots

LR_REACH, BATCH_REACH, OTHER_REACH = 0.25, 0.25, 0.15


def failure_risk(candidates: Spots, tried: Spots, outcomes: Sequence[str | None]) -> np.ndarray:
    """The worst of several views, since one parameter alone is often to blame. One failure gives 1/2, two 2/3."""
    ended = np.array(outcomes)
    failed = (ended != "complete") & (ended != "pruned")
    if not failed.any():
        return np.zeros(candidates.size)
    lr, batch = candidates.lr[:, None] - tried.lr, candidates.batch[:, None] - tried.batch
    others = (candidates.others[:, None] - tried.others).transpose(2, 0, 1)
    near_lr, near_batch, near_others = _near(lr, LR_REACH), _near(batch, BATCH_REACH), _near(others, OTHER_REACH)
    alike = _near(others, 1).prod(axis=0)

    # Divergence is the model's business unless a further parameter causes it, and memory ignores the learning rate.
    broke = failed & (ended != "diverged")
    views = [_rate(near, failed, ~failed) for near in (*near_others, near_lr * near_batch * near_others.prod(axis=0))]
    views += [_rate(near_lr, broke & (ended != "oom"), ~failed), _rate(near_batch, broke, ~failed)]
    too_big = 3 * (alike * (batch >= 0)) @ (ended == "oom")
    fitted = 3 * (alike * (batch <= 0)) @ (ended != "oom")
    return np.max([*views, too_big / (too_big + fitted + 1)], axis=0)


def _near(offsets: np.ndarray, reach: float) -> np.ndarray:
    return np.exp(-((offsets / reach) ** 2) / 2)


def _rate(near: np.ndarray, failed: np.ndarray, ran: np.ndarray) -> np.ndarray:
    return near @ failed / (near @ failed + 2 * near @ ran + 1)
