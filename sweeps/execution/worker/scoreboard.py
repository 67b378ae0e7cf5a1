"""Keeps a running trial's series, and picks the points of its objective that go to the study."""

from array import array
from collections.abc import Iterable

from sweeps.core.events import Point, Progress, is_kept
from sweeps.core.job import Job
from sweeps.metrics import Observation, Reader, aggregate
from sweeps.metrics.naming import contenders, match_names


class _Series:
    def __init__(self, first: Observation) -> None:
        self.values = array("d")
        self.points: list[Point] = []
        self.last = first

    def keep_last(self) -> None:
        position = len(self.values) - 1
        if not self.points or self.points[-1].position != position:
            self.points.append(Point(position, *self.last[1:]))


class Scoreboard:
    """Every series is kept, since later output may change which one the goal names."""

    def __init__(self, job: Job, reader: Reader, earlier: Iterable[Observation] = ()) -> None:
        self._number, self._goal, self._recorded, self._reader = job.number, job.objective, job.series, reader
        self._series: dict[str, _Series] = {}
        self._reported = ("", 0)
        self.add(earlier)
        self._earlier_matches = match_names(job.objective.metric, self._series)
        self.earlier_seconds = max((series.last.seconds or 0 for series in self._series.values()), default=0)

    def add(self, observations: Iterable[Observation]) -> None:
        for observation in observations:
            series = self._series.get(observation.series)
            if series is None:
                series = self._series[observation.series] = _Series(observation)
            series.last = observation
            series.values.append(observation.value)
            if is_kept(len(series.values) - 1):
                series.keep_last()

    @property
    def matches(self) -> tuple[str, ...]:
        if self._goal.metric in self._series:
            names = [self._goal.metric]
        else:
            names = list(dict.fromkeys([*self._earlier_matches, *self._reader.match(self._goal.metric)]))
        names = [name for name in names if name in self._series]
        if (recorded := self._recorded) is None:
            return tuple(names)
        return contenders(recorded, names) if recorded in self._series else ()

    @property
    def last_values(self) -> dict[str, float]:
        return {name: series.last.value for name, series in self._series.items()}

    @property
    def value(self) -> float | None:
        if len(matches := self.matches) != 1:
            return None
        return aggregate(self._series[matches[0]].values, self._goal.aggregate, self._goal.maximize)

    def progress(self, final: bool = False) -> Progress | None:
        """The points not yet reported."""
        if len(matches := self.matches) != 1:
            return None
        name, series = matches[0], self._series[matches[0]]
        if final:
            series.keep_last()
        start = self._reported[1] if self._reported[0] == name else 0
        self._reported = (name, len(series.points))
        return Progress(self._number, name, tuple(series.points[start:])) if series.points[start:] else None
