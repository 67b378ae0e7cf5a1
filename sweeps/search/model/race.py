"""Learning curves as ranks at a few rungs, so that the metric's scale and the curves' shape do not matter."""

import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.progress import TrialProgress, every_rung, unit_of

FIRST_RUNG, LAST_RUNG = 1 / 20, 0.7  # at most these fractions of a run
SPACING = 2
PROBATION = (45, 70, 90)  # after each of these numbers of settings, a new trial runs one rung further unjudged


class Runner:
    """A trial as the model sees it."""

    def __init__(self, sweep: Sweep, record: TrialRecord, point: list[float], group: int) -> None:
        self.record, self.point, self.group = record, point, group
        self.track: TrialProgress | None = None
        self._sweep = sweep
        self._state: object = None
        self._losses: list[float] = []

    def follow(self) -> TrialProgress | None:
        record = self.record
        if not (self.track and self.track.follows(record.curve)):
            unit = unit_of(record.curve, ended=record.outcome is not None)
            self.track = TrialProgress(self._sweep, record, unit, every_rung) if unit else None
        if self.track:
            self.track.advance(record.curve)
        return self.track

    def losses(self, course: "Course") -> list[float]:
        """At each rung, then at the end; NaN for those that it has not reached."""
        record = self.record
        if self._state != (state := (len(record.curve), record.outcome, course.key)):
            self._state = state
            losses: list[float] = []
            if course.rungs and (track := self.follow()) and track.unit == course.unit:
                is_best, stretch = self._sweep.objective.aggregate == "best", course.stretch(record)
                for standing in track.standings:
                    while len(losses) < len(course.rungs) and standing.rung >= course.rungs[len(losses)] * stretch:
                        losses.append(standing.best if is_best else standing.recent)
            end = math.inf if ranking.has_failed(record) else math.nan
            if ranking.has_result(record):
                end = self._sweep.objective.loss(record.value)
            # A short run stands at its result from then on. One with no curve has nothing to show before its end.
            rest = end if losses or end == math.inf else math.nan
            self._losses = [*losses, *[rest] * (len(course.rungs) - len(losses)), end]
        return self._losses


class Course:
    """Where trials are compared, and what the way there costs, as the finished trials show it."""

    def __init__(self, finished: Sequence[Runner]) -> None:
        tracks = [(one.record, track) for one in finished if (track := one.follow()) and track.standings]
        self.unit = statistics.mode(track.unit for _, track in tracks) if tracks else None
        tracks = [(record, track) for record, track in tracks if track.unit == self.unit and track.distance > 0]
        self._length_key = _length_key(tracks)
        self._longest = max((record.params[self._length_key] for record, _ in tracks if self._length_key), default=1)
        self.lengths = np.array([track.distance / self.stretch(record) for record, track in tracks])
        self.rungs: list[float] = []
        self.skipped = 0  # how many of the first rungs end no stretch
        self.startup = self.startup_seconds = 0.0  # what starting the trainer costs, as a distance and in seconds
        self.counts_values = False  # whether a distance is a number of values, which a worker can count
        if tracks:
            first_value = statistics.median(track.standings[0].rung for _, track in tracks)
            usual = float(np.median(self.lengths))
            rung = 2.0 ** max(math.floor(math.log2(usual * FIRST_RUNG)), math.ceil(math.log2(first_value)))
            self.counts_values = all(0 <= len(record.curve) - track.distance <= 1 for record, track in tracks)
            rung = max(rung, 1) if self.counts_values else rung
            while rung <= LAST_RUNG * self.lengths.max():
                self.rungs.append(rung)
                rung *= SPACING
            self._uncounted = int(len(tracks[0][0].curve) - tracks[0][1].distance)  # epochs may start at 0
            if timed := [start for record, track in tracks if (start := _startup(record, track))]:
                self.startup, self.startup_seconds = np.median(timed, axis=0).tolist()
        self.key = self.unit, tuple(self.rungs), self._length_key, self._longest
        whole = self.lengths.max(initial=1)
        self.stages = np.array([math.log(whole / rung) / math.log(whole / self.rungs[0]) for rung in self.rungs] + [0])

    def stretch(self, record: TrialRecord) -> float:
        """Where a parameter sets a run's length, and so its schedule, runs are compared at equal fractions."""
        length = record.params.get(self._length_key, 0)
        return length / self._longest if is_number(length) and length > 0 else 1

    def distance(self, runner: Runner) -> float:
        track = runner.track
        return max(track.distance, 0) / self.stretch(runner.record) if track and track.unit == self.unit else 0

    def allow_for(self, settings: float) -> None:
        """Quick starters are found first. What is left to find by now takes longer to show."""
        self.skipped = min(sum(settings >= count for count in PROBATION), max(len(self.rungs) - 1, 0))

    def next_rung(self, distance: float) -> float:
        return next((rung for rung in self.rungs[self.skipped :] if rung > distance), math.inf)

    def costs(self, distance: float) -> tuple[float, float]:
        """From here to the next rung, and from there to the end."""
        longer = [length for length in self.lengths.tolist() if length > distance]
        rest = sum(longer) / len(longer) - distance if longer else max(distance / 4, 1e-9)
        first = min(self.next_rung(distance) - distance, rest)
        return first, rest - first

    def values_until(self, distance: float) -> int | None:
        """How many values a curve has at its next rung, if that is the same for all."""
        rung = self.next_rung(distance)
        is_known = self.counts_values and not self._length_key and rung < math.inf
        return int(rung) + self._uncounted if is_known else None


def _length_key(tracks: Sequence[tuple[TrialRecord, TrialProgress]]) -> str:
    """The parameter to which the runs' lengths are proportional."""
    lengths = [track.distance for _, track in tracks]
    for key in tracks[0][0].params if len(set(lengths)) > 1 else ():
        values = [record.params.get(key, 0) for record, _ in tracks]
        if all(is_number(value) and value > 0 for value in values):
            for offset in (0, 1):  # epochs may start at 0
                ratios = (np.array(lengths) + offset) / values
                if np.ptp(ratios) < 0.01 * ratios.min() and (len(set(lengths)) > 2 or ratios[0] == 1):
                    return key
    return ""


def _startup(record: TrialRecord, track: TrialProgress) -> tuple[float, float] | None:
    """How much longer the first value took than the others, as a distance and in seconds."""
    times = [point.seconds for point in record.curve[:64] if point.seconds is not None]
    pace = float(np.median(np.diff(times))) if len(times) > 2 else 0
    if pace <= 0:
        return None
    seconds = max(times[0] - pace, 0)
    return seconds / pace * track.distance / (record.curve[-1].position + 1), seconds


def normal_ranks(losses: np.ndarray) -> np.ndarray:
    """Equal losses share their scores."""
    ordered = np.sort(losses)
    sums = np.append(0, np.cumsum(ndtri((np.arange(len(losses)) + 0.5) / len(losses))))
    first, after = np.searchsorted(ordered, losses), np.searchsorted(ordered, losses, "right")
    return (sums[after] - sums[first]) / (after - first)


def scores(losses: np.ndarray) -> np.ndarray:
    """A group's losses (a row a trial, a column a rung) as standard normal scores. NaN stays NaN.

    What is ranked is the gap to the leader, with all rungs in one ranking. So a trial that closes the gap is seen to
    gain, even before it passes anybody, and what all trials gain by training longer counts for nothing.
    """
    gaps, result = losses.copy(), np.full(losses.shape, np.nan)
    for before, column in itertools.pairwise(gaps.T):
        if (both := np.isfinite(before) & np.isfinite(column)).any():
            column += before[both].min() - column[both].min()
    result[~np.isnan(gaps)] = normal_ranks(gaps[~np.isnan(gaps)])
    return result
