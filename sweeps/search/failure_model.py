"""How likely a setting is to fail, judged by the trials that resemble it."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from sweeps.search.encoding import Encoding, Spots
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import seeded

LR_REACH, BATCH_REACH, OTHER_REACH = 0.25, 0.25, 0.1
REMEMBERED = 150  # failures, and as many trials that ran
RISKY = 0.6
DARING = 0.05  # how often the risk is ignored, in case the blame fell on the wrong parameter


class FailureModel:
    def __init__(self, encoding: Encoding, groups: Sequence[Group]) -> None:
        self._encoding = encoding
        self._seen = dict.fromkeys(groups, 0)
        self._failed: deque[tuple[list[float], str]] = deque(maxlen=REMEMBERED)
        self._ran: deque[tuple[list[float], str]] = deque(maxlen=REMEMBERED)
        self._tried = encoding.spots([])
        self._outcomes = np.array([], dtype=str)

    def is_doomed(self, group: Group, params: Params) -> bool:
        return bool(self.avoids(group, self.risk(self._encoding.place(group, [params]))).any())

    def avoids(self, group: Group, risk: np.ndarray) -> np.ndarray:
        """Which risks are too high. Where most of a group's trials fail, every setting looks somewhat risky."""
        if seeded(group.sweep, "daring", group.compared, group.share).random() < DARING:
            return np.zeros(len(risk), dtype=bool)
        ran = self._outcomes == "ran"
        usual = _rate((self._tried.group == group.index).astype(float), ~ran, ran)
        return risk > max(RISKY, (1 + float(usual)) / 2)

    def risk(self, spots: Spots) -> np.ndarray:
        """The worst of several views, since one parameter alone is often to blame. One failure is 1/2, two are 2/3."""
        self._catch_up()
        if not self._failed:
            return np.zeros(spots.size)
        tried, oom, diverged = self._tried, self._outcomes == "oom", self._outcomes == "diverged"
        ran = self._outcomes == "ran"
        lr, batch = spots.lr[:, None] - tried.lr, spots.batch[:, None] - tried.batch
        others = (spots.others[:, None] - tried.others).transpose(2, 0, 1)
        near_lr, near_batch, near_others = _near(lr, LR_REACH), _near(batch, BATCH_REACH), _near(others, OTHER_REACH)
        alike = _near(others, 0.5).prod(axis=0)

        blamed = ~ran * np.where(_explained(tried, ran, oom, diverged), 0.25, 1)
        views = [_rate(near, blamed, ran) for near in near_others]
        views += _past_edges(spots.others, tried.others, blamed, ran)
        views.append(_rate(near_lr * near_batch * near_others.prod(axis=0), ~ran, ran))
        if self._encoding.lr_key:
            views.append(_rate(near_lr, ~(ran | oom | diverged), ran))
            views.append(_beyond(lr, alike * near_batch, diverged, ran))
        if self._encoding.batch_key:
            views.append(_rate(near_batch, ~(ran | diverged), ran))
            views.append(_beyond(batch, alike, oom, ran | diverged))
        return np.max(views, axis=0)

    def _catch_up(self) -> None:
        news = [(record, group) for group, seen in self._seen.items() for record in group.ended[seen:]]
        if not news:
            return
        for record, group in sorted(news, key=lambda pair: pair[0].number):
            self._seen[group] = len(group.ended)
            if not (row := self._encoding.row(record.params, group.index)):
                continue
            if record.outcome in ("complete", "pruned"):
                self._ran.append((row, "ran"))
            else:
                self._failed.append((row, str(record.outcome)))
        if self._failed:
            self._tried = self._encoding.spots([row for row, _ in (*self._failed, *self._ran)])
            self._outcomes = np.array([outcome for _, outcome in (*self._failed, *self._ran)])


def _explained(tried: Spots, ran: np.ndarray, oom: np.ndarray, diverged: np.ndarray) -> np.ndarray:
    """The failures that a high learning rate or a large batch accounts for, whatever their other parameters were."""
    if not ran.any():
        return diverged | oom
    return diverged & (tried.lr > np.quantile(tried.lr[ran], 0.75)) | oom & (tried.batch > tried.batch[ran].max())


def _past_edges(spots: np.ndarray, tried: np.ndarray, blamed: np.ndarray, ran: np.ndarray) -> list[np.ndarray]:
    """Counts the failures between a spot and the furthest value that ran, which finds an edge however sharp it is.

    Each failure is blamed on one edge: the one that has the most beyond it.
    """
    if not ran.any():
        return []
    spots, tried = np.hstack([spots, -spots]), np.hstack([tried, -tried])
    outside = (tried > tried[ran].max(axis=0)) * blamed[:, None]
    views = []
    while outside.any():
        edge = outside.sum(axis=0).argmax()
        passed = (spots[:, edge, None] >= tried[:, edge]) @ outside[:, edge]
        views.append(passed / (passed + 1))
        outside[outside[:, edge] > 0] = 0
    return views


def _near(offsets: np.ndarray, reach: float) -> np.ndarray:
    return np.exp(-((offsets / reach) ** 2) / 2)


def _rate(near: np.ndarray, failed: np.ndarray, ran: np.ndarray) -> np.ndarray:
    return near @ failed / (near @ failed + 2 * near @ ran + 1)


def _beyond(offsets: np.ndarray, alike: np.ndarray, failed: np.ndarray, ran: np.ndarray) -> np.ndarray:
    """For a failure that only gets likelier as a value grows: memory with the batch size, divergence with the rate."""
    against, in_favour = 3 * (alike * (offsets >= 0)) @ failed, 3 * (alike * (offsets <= 0)) @ ran
    return against / (against + in_favour + 1)
