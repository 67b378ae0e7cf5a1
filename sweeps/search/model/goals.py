"""`require` and several objectives: a process for each metric that they name, over the finished trials."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from sweeps.core.trial import TrialRecord
from sweeps.definition import ranking
from sweeps.definition.expressions import names_in
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.model.process import HUMILITY, Observations, Process
from sweeps.search.model.race import Runner, normal_ranks

DRAWS, DIRECTIONS, PROBES = 24, 48, 200
BOLDNESS = 0.1  # how fast values grow beyond those seen
MARGIN = 0.1  # of the way from the front's worst to the worst of all, at least, in which a new extreme counts


class _Metric:
    def __init__(self, keys: np.ndarray) -> None:
        self.process = Process(keys)
        self.values = np.empty(0)

    def learn(self, points: np.ndarray, values: np.ndarray, age: int) -> None:
        self.values, count = np.sort(values), len(values)
        ranks = normal_ranks(values)
        self._ranks = np.sort(ranks)
        seen = Observations(points, np.empty((count, 0)), np.arange(count), np.zeros(count), ranks)
        self.process.learn(seen, age)

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.process.predict(points, np.empty((len(points), 0)))

    def value(self, ranks: np.ndarray) -> np.ndarray:
        """Undoes the ranking. Beyond the values seen it goes on as their outer part did, and ever faster."""
        values, known, part = self.values, self._ranks, max(len(self.values) // 3, 1) % len(self.values)
        result = np.interp(ranks, known, values)
        for end, inner, sign in ((0, part, -1), (-1, -1 - part, 1)):
            slope = abs(values[end] - values[inner]) / max(abs(known[end] - known[inner]), 0.3)
            beyond = np.maximum(sign * (ranks - known[end]), 0)
            result += sign * beyond * (slope + BOLDNESS * beyond**2 * (abs(values[end]) + np.ptp(values)))
        return result


class Goals:
    def __init__(self, sweep: Sweep, keys: np.ndarray) -> None:
        self._sweep = sweep
        self._required = list(dict.fromkeys(name for rule in sweep.require for name in names_in(rule)))
        aimed = [objective.metric for objective in sweep.objectives if sweep.other_objectives]
        self._metrics = {name: _Metric(keys) for name in (*aimed, *self._required)}
        self._generator = np.random.default_rng(0)
        self._known: list[int] = []
        self._allowed = np.ones(1, dtype=bool)

    def learn(self, finished: Sequence[Runner], age: int) -> None:
        if not self._metrics or self._known == (numbers := [one.record.number for one in finished]):
            return
        self._known = numbers
        measured = [(one.point, self._measured(one.record)) for one in finished]
        for name, metric in self._metrics.items():
            if having := [(point, values[name]) for point, values in measured if name in values]:
                points, found = zip(*having, strict=True)
                metric.learn(np.array(points), np.array(found), age)
        if self._required and all(len(self._metrics[name].values) for name in self._required):
            # A rule may be any expression, so it is tried at many possible values of its metrics.
            self._probes = self._generator.uniform(-4, 4, (len(self._required), PROBES * len(self._required)))
            columns = [
                self._metrics[name].value(ranks) for name, ranks in zip(self._required, self._probes, strict=True)
            ]
            cases = (dict(zip(self._required, values, strict=True)) for values in np.array(columns).T.tolist())
            self._allowed = np.array([not ranking.unmet(self._sweep, case) for case in cases])

    def chance_allowed(self, points: np.ndarray) -> np.ndarray:
        """Of meeting `require`."""
        if self._allowed.all() or not self._allowed.any():
            return np.ones(len(points))
        density = np.zeros((len(points), len(self._allowed)))
        for name, probes in zip(self._required, self._probes, strict=True):
            mean, deviation = self._metrics[name].predict(points)
            density -= ((probes - mean[:, None]) / deviation[:, None]) ** 2 / 2
        return np.exp(np.maximum(logsumexp(density[:, self._allowed], axis=1) - logsumexp(density, axis=1), -200))

    def gain_in_front(self, group: Group, points: np.ndarray) -> np.ndarray:
        """The expected growth of the volume that the group's front dominates.

        That volume is the mean, over directions from the worst corner, of a power of how far the front reaches.
        """
        objectives, generator = self._sweep.objectives, self._generator
        if not all(len(self._metrics[goal.metric].values) for goal in objectives):
            return np.ones(len(points))
        directions = np.abs(generator.standard_normal((len(objectives), DIRECTIONS))) + 1e-6
        directions /= np.linalg.norm(directions, axis=0)
        front = [self._measured(record) for record in group.gains.front]
        reached, reach = (
            np.full((len(front), DIRECTIONS), np.inf),
            np.full((len(points), DRAWS, DIRECTIONS), np.inf, "f4"),
        )
        for goal, direction in zip(objectives, directions, strict=True):
            metric = self._metrics[goal.metric]
            losses, seen = np.array([goal.loss(values[goal.metric]) for values in front]), goal.loss(metric.values)
            corner = max(losses.max(), np.median(seen))
            corner += MARGIN * (corner - losses.min()) + 1e-12 * (1 + abs(corner))
            scale = (corner - losses.min()) * direction
            (mean, deviation), draws = metric.predict(points), HUMILITY * generator.standard_normal(DRAWS)
            drawn = goal.loss(metric.value(mean[:, None] + deviation[:, None] * draws))
            reached = np.minimum(reached, (corner - losses)[:, None] / scale)
            gaps = np.clip((corner - drawn) / (corner - losses.min()), 0, 10).astype("f4")
            np.minimum(reach, gaps[:, :, None] / direction.astype("f4"), out=reach)
        power = len(objectives)
        return np.maximum(reach**power - reached.max(axis=0).astype("f4") ** power, 0).mean(axis=(1, 2)).astype(float)

    def _measured(self, record: TrialRecord) -> dict[str, float]:
        return ranking.metrics_of(self._sweep, record)
