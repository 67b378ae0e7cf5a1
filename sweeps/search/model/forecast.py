"""What a new, running or paused trial promises, and what it costs to find out."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from sweeps.core.trial import TrialRecord
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.model.features import Features
from sweeps.search.model.goals import Goals
from sweeps.search.model.process import HUMILITY, Observations, Process
from sweeps.search.model.race import Course, Runner, scores
from sweeps.search.samplers.base import Earlier, seeded

MOST_OBSERVATIONS = 140  # the model's cost grows with the cube of this
COMMITMENT = 0.75  # a trial with chance p of winning is expected to cost p ** COMMITMENT of the rest of its run
THRIFT = 0.5  # the power of a setting's seconds that counts against it; at 1, a slow winner is found too late
MARGIN = 0.5  # deviations, by which a running trial is taken to fall short of its forecast
CHEAP_START = 1.0  # seconds

# The matrices are small and the trainers have the cores, so more threads would only wait for each other.
one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Prospect(NamedTuple):
    worth: float  # the expected gain on the group's winner, for each unit of cost
    chance: float  # of beating the winner
    keeps_pace: bool  # it is doing as well as the winner did at this rung
    leads: bool = False  # no trial did better there


class Forecast:
    """One model for all groups. It reads their trials when asked, and keeps a bounded number of them."""

    def __init__(self, groups: Sequence[Group], uses_curves: bool, earlier: Earlier = ()) -> None:
        self._groups = groups
        self._by_key = {group.key: group for group in groups}
        self._sweep = sweep = groups[0].sweep
        self._uses_curves = uses_curves
        self.features = Features({k: p for k, p in sweep.space.searched.items() if k not in groups[0].seeds.keys})
        self.contenders: dict[Group, np.ndarray] = {}  # points like the next new trial's, if the sampler says
        self._process = Process(self.features.keys)
        self._goals = Goals(sweep, self.features.keys)
        self._earlier = [hint for other, records in earlier if (hint := _Hint.of(self.features, other, records))]
        self._runners: dict[int, Runner] = {}
        self._read = dict.fromkeys(groups, 0)
        self._course = Course([])
        self._state: object = None
        self._met: set[int] = set()
        self._assured: dict[int, float] = {}

    def group_of(self, record: TrialRecord) -> Group:
        return self._by_key[self._sweep.group_of(record.params)]

    def rungs_passed(self, record: TrialRecord) -> int:
        self._catch_up()
        runner = self._runners.get(record.number)
        losses = runner.losses(self._course)[self._course.skipped :] if runner else []
        passed = sum(not math.isnan(loss) for loss in losses)
        return passed + self._course.skipped if passed else 0

    def next_stop(self, record: TrialRecord | None) -> int | None:
        """Where the worker should pause a trial unasked. Where starting again is dear, it is asked at that point."""
        self._catch_up()
        course, runner = self._course, self._runners.get(record.number) if record else None
        distance = course.distance(runner) if runner else 0
        if not course.rungs or (
            course.startup_seconds > CHEAP_START and course.startup > course.costs(distance)[0] / 20
        ):
            return None
        return course.values_until(distance)

    @one_thread
    def prospects(self, group: Group, records: Sequence[TrialRecord]) -> list[Prospect]:
        """Of trials that have begun."""
        self._learn()
        found = dict.fromkeys((record.number for record in records), Prospect(0, 0, False))
        rows = np.array([self._rows[number] for number in found if number in self._rows], dtype=int)
        if not (self._course.rungs and len(self._seen.score)):  # nothing tells them apart, so the furthest goes on
            return [Prospect(len(record.curve), 1, True) for record in records]
        runners = [self._order[row] for row in rows]
        costs = np.array([self._course.costs(self._course.distance(runner)) for runner in runners]).reshape(-1, 2)
        costs[:, 0] += [self._course.startup * (runner.record.outcome == "paused") for runner in runners]
        mean, deviation = self._process.predict_seen()
        bars = np.array([self._to_beat(group, row) for row in rows.tolist()])
        worths, chances = self._judge(group, self._seen.points[rows], bars - mean[rows], deviation[rows], costs.T)
        last = np.maximum(np.count_nonzero(~np.isnan(self._losses[rows]), axis=1) - 1, 0)
        losses, winner = self._losses[rows, last], self._rows.get(group.winner.number) if group.winner else None
        keeps_pace = losses <= (np.nan if winner is None else self._losses[winner, last])
        peers = self._losses[[one.group == group.index for one in self._order]]
        leads = ~(peers[:, last] < losses).any(axis=0)
        columns = (column.tolist() for column in (worths, chances, keeps_pace, leads))
        found.update(zip((runner.record.number for runner in runners), map(Prospect, *columns), strict=True))
        return list(found.values())

    @one_thread
    def worth(self, group: Group, points: np.ndarray) -> np.ndarray:
        """Of new trials at these points."""
        self._learn()
        if not len(self._seen.score):
            return np.ones(len(points))
        first, rest = self._course.costs(0) if self._course.rungs else (1, 0)
        mean, deviation = self._process.predict(points, self._hints(points))
        costs = np.array([first + self._course.startup, rest])
        return self._judge(group, points, self._to_beat(group) - mean, deviation, costs)[0]

    def worth_of_new(self, group: Group) -> float:
        if group in self.contenders:
            return float(self.worth(group, self.contenders[group]).max())
        generator = np.random.default_rng(seeded(self._sweep, "contenders").getrandbits(64))
        points = self.points(group, generator.random((64, len(group.free))))[1]
        return float(self.worth(group, points).mean())

    def points(self, group: Group, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the group's free parameters, a row each: moved to the values on offer, and as points."""
        units, columns, free = units.copy(), [np.empty((len(units), 0))], list(group.free)
        for key, feature in self.features.of.items():
            if key in group.free:
                units[:, free.index(key)], places = feature.snap(units[:, free.index(key)])
            else:
                places = np.tile(feature.place(group.compared.get(key)) or feature.middle, (len(units), 1))
            columns.append(places)
        return units, np.hstack(columns)

    @one_thread
    def leaders(self, group: Group, count: int) -> list[TrialRecord]:
        """The trials that stand best, finished or not; then other groups' winners."""
        self._learn()
        own = [row for row in np.argsort(self._latest) if self._order[row].group == group.index]
        others = [each.winner for each in self._groups if each.winner and each is not group]
        return [*group.gains.front, *(self._order[row].record for row in own[:count]), *others[:count]]

    def _to_beat(self, group: Group, row: int | None = None) -> float:
        """The winner's score, or what another running trial will very likely reach."""
        winner = self._rows.get(group.winner.number) if group.winner else None
        rivals = (
            score for other, score in self._assured.items() if other != row and self._order[other].group == group.index
        )
        return min([2.0 if winner is None else self._scores[winner, -1], *rivals])  # at 2, any result is a gain

    def _judge(
        self, group: Group, points: np.ndarray, lead: np.ndarray, deviation: np.ndarray, costs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        deviation = HUMILITY * deviation
        lead = lead / deviation
        chance = ndtr(lead)
        gain = deviation * np.maximum(lead * chance + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi), 1e-30)
        if self._sweep.other_objectives and group.winner:
            gain = self._goals.gain_in_front(group, points) + 1e-12
        allowed = self._goals.chance_allowed(points)
        gain, chance = gain * allowed**3, chance * allowed  # what breaks `require` tends to look best
        cost = (costs[0] + costs[1] * chance**COMMITMENT) * np.exp(THRIFT * (points - 0.5) @ self._slowness)
        return gain / cost, chance

    def _hints(self, points: np.ndarray) -> np.ndarray:
        return np.array([hint.at(points) for hint in self._earlier]).reshape(len(self._earlier), len(points)).T

    def _catch_up(self) -> None:
        """Takes in the trials that have begun or ended."""
        has_finishers = False
        for group in self._groups:
            news, self._read[group] = group.ended[self._read[group] :], len(group.ended)
            if len(news) > MOST_OBSERVATIONS:
                half = MOST_OBSERVATIONS // 2
                news = [*heapq.nsmallest(half, news[:-half], key=group.rank), *news[-half:]]
            for record in (*news, *group.paused.values(), *filter(group.leads, group.running.values())):
                if record.number in self._runners:
                    self._runners[record.number].record = record
                elif record.number in self._met and record.outcome in ("paused", "pruned"):
                    continue  # it has been dropped, and has nothing new
                elif (point := self.features.row(record.params)) is not None:
                    self._runners[record.number] = Runner(self._sweep, record, point, group.index)
                    self._met.add(record.number)
            has_finishers |= any(map(ranking.has_result, news))
        for number in [n for n, one in self._runners.items() if one.record.outcome in ("interrupted", "cancelled")]:
            del self._runners[number]
        if has_finishers and self._uses_curves:
            self._course = Course([one for one in self._runners.values() if ranking.has_result(one.record)][-30:])
        self._course.allow_for(len(self._met) / len(self._groups))

    def _learn(self) -> None:
        self._catch_up()
        self._order = list(self._runners.values())
        losses = np.array([one.losses(self._course) for one in self._order]).reshape(-1, len(self._course.stages))
        if self._state == (state := (losses.tobytes(), tuple(self._runners), self._course.skipped)):
            return
        self._state = state
        group = np.array([one.group for one in self._order])
        scored = np.full(losses.shape, np.nan)
        for index in set(group.tolist()):
            scored[group == index] = scores(losses[group == index])
        # After a failure, one more rung says all there is to say.
        scored[:, 1:-1][np.isinf(losses[:, :-2])] = np.nan
        skipped = self._course.skipped  # of those rungs, only a trial's last is kept
        scored[:, :skipped][~np.isnan(scored[:, 1 : skipped + 1])] = np.nan
        last = losses.shape[1] - 1 - (~np.isnan(scored))[:, ::-1].argmax(axis=1)
        latest = np.nan_to_num(scored[np.arange(len(scored)), last], nan=np.inf)
        kept = self._most_telling(latest, np.count_nonzero(~np.isnan(scored), axis=1))
        self._order = [self._order[row] for row in kept]
        self._runners = {one.record.number: one for one in self._order}
        self._rows = {number: row for row, number in enumerate(self._runners)}
        self._losses, self._scores, self._latest = losses[kept], scored[kept], latest[kept]
        points = np.array([one.point for one in self._order]).reshape(len(kept), len(self.features.keys))
        trial, rung = np.nonzero(~np.isnan(self._scores))
        self._seen = Observations(
            points, self._hints(points), trial, self._course.stages[rung], self._scores[trial, rung]
        )
        if len(trial):
            self._process.learn(self._seen, len(self._met))
            self._expect_running()
            self._assured = self._assure()
        self._goals.learn([one for one in self._order if ranking.has_result(one.record)], len(self._met))
        self._slowness = self._fit_seconds()

    def _most_telling(self, latest: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The rows to keep: the winners and running trials, then in turn the best, the latest and any other."""
        if sizes.sum() <= MOST_OBSERVATIONS:
            return np.arange(len(sizes))
        numbers = np.array([one.record.number for one in self._order])
        orders = [latest, -numbers, numbers * 0.6180339887 % 1]
        place = np.min([np.argsort(np.argsort(order)) for order in orders], axis=0)
        needed = {
            record.number for group in self._groups for record in (*group.gains.front[:30], *group.running.values())
        }
        place[np.isin(numbers, list(needed))] = -1
        order = np.argsort(place, kind="stable")
        most = max(MOST_OBSERVATIONS, sizes[place < 0].sum() + MOST_OBSERVATIONS // 2)
        return np.sort(order[np.cumsum(sizes[order]) <= most])

    def _expect_running(self) -> None:
        """Running trials that have shown nothing yet count as doing what is expected, which spreads out the next."""
        seen = self._seen
        silent = np.array([row for row, one in enumerate(self._order) if one.record.outcome is None], dtype=int)
        if len(silent := silent[np.isinf(self._latest[silent])]):
            expected = self._process.predict(seen.points[silent], seen.hints[silent])[0]
            more = zip(seen[2:], (silent, np.full(len(silent), self._course.stages[0]), expected), strict=True)
            self._process.learn(Observations(seen.points, seen.hints, *map(np.concatenate, more)), 0)

    def _assure(self) -> dict[int, float]:
        """By row, a cautious forecast for each running trial that has shown something. It may yet break `require`."""
        rows = [row for row, one in enumerate(self._order) if one.record.outcome is None and self._latest[row] < np.inf]
        if not rows or self._sweep.require:
            return {}
        mean, deviation = self._process.predict_seen()
        return {row: mean[row] + MARGIN * deviation[row] for row in rows}

    def _fit_seconds(self) -> np.ndarray:
        """How the logarithm of a setting's seconds grows along each feature. It counts only where time is saved."""
        course, budget, rows, logs = self._course, self._sweep.budget, [], []
        for row, one in enumerate(self._order if self._uses_curves or budget.time or budget.gpu_hours else ()):
            record = one.record
            work = course.distance(one) + course.startup * (1 + record.pauses) if course.rungs else 1
            if record.seconds > 0 and work > 0 and record.outcome in ("complete", "pruned", "paused"):
                rows.append(row)
                logs.append(math.log(record.seconds * (record.gpus or 1) / work))
        if len(rows) < 3:
            return np.zeros(len(self.features.keys))
        points = self._seen.points[rows] - self._seen.points[rows].mean(axis=0)
        return np.linalg.solve(points.T @ points + 0.3 * np.eye(points.shape[1]), points.T @ logs)


class _Hint:
    """An earlier sweep's forecast for today's settings."""

    def __init__(self, process: Process) -> None:
        self._process = process

    @classmethod
    def of(cls, features: Features, sweep: Sweep, records: Sequence[TrialRecord]) -> "_Hint | None":
        placed = [
            (record, features.row(record.params, lenient=True)) for record in records if ranking.is_evidence(record)
        ]
        groups: dict[object, int] = {}
        runners = [
            Runner(sweep, record, point, groups.setdefault(sweep.group_of(record.params), len(groups)))
            for record, point in placed
            if point is not None
        ]
        finished = sorted(
            (one for one in runners if ranking.has_result(one.record)),
            key=lambda one: sweep.objective.loss(one.record.value),
        )
        if not finished:
            return None
        is_whole = all(one.record.outcome not in ("pruned", "paused") for one in runners)
        course = Course([] if is_whole else finished[:30])
        runners = list(dict.fromkeys([*finished[:30], *runners[:: len(runners) // MOST_OBSERVATIONS + 1]]))
        losses, group = np.array([one.losses(course) for one in runners]), np.array([one.group for one in runners])
        for index in set(group.tolist()):
            losses[group == index] = scores(losses[group == index])
        trial, rung = np.nonzero(~np.isnan(losses))
        points = np.array([one.point for one in runners])
        process = Process(features.keys)
        seen = Observations(points, np.empty((len(points), 0)), trial, course.stages[rung], losses[trial, rung])
        one_thread(process.learn)(seen, len(points))
        return cls(process)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._process.predict(points, np.empty((len(points), 0)))[0]
