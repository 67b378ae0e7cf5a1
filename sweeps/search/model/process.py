"""A Gaussian process over settings and stages of training.

    score(trial, stage) = trends(setting) + weight * hint(setting) + shared(setting, stage) + own(trial, stage)

`trends` is a sum of one curve for each parameter, which few trials can teach. `shared` is smooth in the whole setting,
and `own` is what the setting does not explain. These two drift as training goes on, at rates that are fitted: that is
how far this sweep's early ranks can be trusted. A hint is another sweep's forecast.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

LENGTH, LENGTH_DOUBT = 0.4, 1.6  # the usual length scale in one dimension; the deviation of log(1 / length²)
SHARED, OWN, SHARED_DRIFT, OWN_DRIFT = 1.0, 0.04, 0.25, 0.8  # usual values
DOUBTS = (0.7, 1.2, 0.7, 0.7)  # of their logarithms
SMOOTHNESS = 1.6  # above 1, a trial that has been gaining on the others is expected to go on gaining
WAVES = np.array([0.9, 0.36, 0.22])  # the deviations of the cosines that make up the trends
HINT_WEIGHT, HINT_DOUBT = 0.3, 0.35
HUMILITY = 1.25  # times the deviations: the fit is surer than it should be
JITTER = 1e-3
REFIT = 1.25  # the rates and length scales are fitted again when the evidence has grown by this factor


class Observations(NamedTuple):
    points: np.ndarray  # a row a trial
    hints: np.ndarray  # a row a trial, a column an earlier sweep
    trial: np.ndarray  # the rest have an entry for each observation
    stage: np.ndarray  # 1 at the first rung, 0 at the end
    score: np.ndarray


class Process:
    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys  # of each column of a point; those of one key share a length scale
        count = len(set(keys.tolist()))
        usual = [1 / (LENGTH**2 * max(count, 1))] * count + [SHARED, OWN, SHARED_DRIFT, OWN_DRIFT]
        self._usual = self._logs = np.log(usual)
        self._doubts = np.array([LENGTH_DOUBT] * count + list(DOUBTS))
        self._fitted_at = 3.0

    def learn(self, seen: Observations, age: int) -> None:
        """`age` grows with the evidence, also once old observations are being dropped."""
        self._seen = seen
        stages, self._stage = np.unique(seen.stage, return_inverse=True)
        self._apart = np.abs(stages[:, None] - stages) ** SMOOTHNESS
        self._same = seen.trial[:, None] == seen.trial
        hints = seen.hints[seen.trial]
        self._terms = self._linear_terms(seen.points, seen.hints)[seen.trial]
        self._fixed = self._terms @ self._terms.T + JITTER * np.eye(len(hints))
        self._residual = seen.score - _hinted(hints)
        if age >= min(self._fitted_at * REFIT, self._fitted_at + 50):
            self._fitted_at = age
            bounds = list(zip(self._usual - 4 * self._doubts, self._usual + 4 * self._doubts, strict=True))
            options = {"maxfun": 12, "maxiter": 10, "ftol": 1e-3}
            self._logs = optimize.minimize(self._misfit, self._logs, jac=True, bounds=bounds, options=options).x
        points = self._scaled(self._logs, seen.points)
        self._near = _matern(points, points)
        covariance = sum(self._parts(self._logs, self._near), self._fixed)
        self._factor = linalg.cholesky(covariance, lower=True, check_finite=False)
        self._white = linalg.solve_triangular(self._factor, self._residual, lower=True, check_finite=False)

    def predict(self, points: np.ndarray, hints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of the final score, for new trials at these points."""
        near = _matern(self._scaled(self._logs, self._seen.points), self._scaled(self._logs, points))
        return self._final(near, points, hints, is_seen=False)

    def predict_seen(self) -> tuple[np.ndarray, np.ndarray]:
        """The same for the observed trials."""
        return self._final(self._near, self._seen.points, self._seen.hints, is_seen=True)

    def _linear_terms(self, points: np.ndarray, hints: np.ndarray) -> np.ndarray:
        """A constant, the trends' cosines and the hints, scaled so that each one's weight is standard normal."""
        angles = np.pi * np.clip(points, 0, 1)[:, :, None] * np.arange(1, len(WAVES) + 1)
        waves = (np.cos(angles) * WAVES).reshape(len(points), -1) / math.sqrt(max(len(self._keys), 1))
        return np.hstack([np.ones((len(points), 1)), waves, HINT_DOUBT * hints])

    def _final(
        self, near: np.ndarray, points: np.ndarray, hints: np.ndarray, is_seen: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        seen, (shared, own, shared_drift, own_drift) = self._seen, np.exp(self._logs[-4:])
        ahead = seen.stage**SMOOTHNESS
        across = near[seen.trial]
        across *= shared * np.exp(-shared_drift * ahead)[:, None]
        terms = self._linear_terms(points, hints)
        across += self._terms @ terms.T
        if is_seen:
            across[np.arange(len(ahead)), seen.trial] += own * np.exp(-own_drift * ahead)
        white = linalg.blas.dtrsm(1.0, self._factor, across.T, side=1, lower=1, trans_a=1, overwrite_b=1)
        variance = shared + own + (terms**2).sum(axis=1) - np.einsum("po,po->p", white, white)
        return _hinted(hints) + white @ self._white, np.sqrt(np.maximum(variance, JITTER))

    def _scaled(self, logs: np.ndarray, points: np.ndarray) -> np.ndarray:
        return points * np.exp(logs[self._keys] / 2)

    def _parts(self, logs: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shared and the own covariance, given how near the trials are."""
        shared, own, shared_drift, own_drift = np.exp(logs[-4:])
        trial, stage = self._seen.trial, self._stage
        lasting = (shared * np.exp(-shared_drift * self._apart))[stage].take(stage, axis=1)
        owned = (own * np.exp(-own_drift * self._apart))[stage].take(stage, axis=1)
        return near[trial].take(trial, axis=1) * lasting, owned * self._same

    def _misfit(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        points = self._scaled(logs, self._seen.points)
        shared, own = self._parts(logs, _matern(points, points))
        distance = _distance(points, points)
        slope = self._parts(logs, -5 / 6 * (1 + distance) * np.exp(-distance))[0]  # in the squared distance
        apart = self._apart[self._stage].take(self._stage, axis=1)
        factor = linalg.cho_factor(shared + own + self._fixed, lower=True, check_finite=False)
        inverse = linalg.cho_solve(factor, np.eye(len(own)), check_finite=False)
        solved = inverse @ self._residual
        pull = (inverse - np.outer(solved, solved)) / 2
        points, weights = self._scaled(logs, self._seen.points)[self._seen.trial], pull * slope
        by_column = 2 * (weights.sum(axis=1) @ points**2 - (points * (weights @ points)).sum(axis=0))
        drifts = [
            -math.exp(log) * np.vdot(pull * part, apart) for log, part in zip(logs[-2:], (shared, own), strict=True)
        ]
        gradient = [*np.bincount(self._keys, by_column), np.vdot(pull, shared), np.vdot(pull, own), *drifts]
        surprise = (logs - self._usual) / self._doubts
        misfit = (self._residual @ solved + surprise @ surprise) / 2 + np.log(np.diag(factor[0])).sum()
        return misfit, gradient + surprise / self._doubts


def _hinted(hints: np.ndarray) -> np.ndarray:
    return HINT_WEIGHT * hints.sum(axis=1) / max(hints.shape[1], 1)


def _distance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return cdist(math.sqrt(5) * left, math.sqrt(5) * right)


def _matern(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    apart = _distance(left, right)
    return (1 + apart * (1 + apart / 3)) * np.exp(-apart)
