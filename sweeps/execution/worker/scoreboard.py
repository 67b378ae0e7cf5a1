"""Keeps a running trial's series, and picks the points of its objective that go to the study."""

from array import array
from collections.abc import Iterable

from sweeps.core.events import Point, Progress, is_kept
from sweeps.core.job import Job
from sweeps.metrics import Observation, Reader
from sweeps.metrics.catalog import CONSOLE
from sweeps.metrics.naming import match_names
from sweeps.metrics.scoring import Score, resolve, score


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
    """Every series is kept, since later output may change which one the objective names."""

    def __init__(self, job: Job, reader: Reader, earlier: Iterable[Observation] = ()) -> None:
        self._number, self._recorded, self._reader = job.number, job.series, reader
        self._objectives = (job.objective, *job.other_metrics)
        reader.want([*(one.metric for one in self._objectives), *filter(None, [job.series]), *job.kept_apart])
        self._series: dict[str, _Series] = {}
        self._reported: tuple[_Series | None, int] = (None, 0)
        self.add(earlier)
        self._earlier_matches = {one.metric: match_names(one.metric, self._series) for one in self._objectives}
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

    def _match(self, metric: str) -> list[str]:
        return [*self._earlier_matches[metric], *self._reader.match(metric)]

    def _usable(self) -> dict[str, _Series]:
        dropped, printed = self._reader.dropped, f"{self._recorded}{CONSOLE}"
        if self._recorded and printed in self._series and all(name.endswith(CONSOLE) for name in self._series):
            return self._series | {self._recorded: self._series[printed]}  # no file has given a value
        return {name: one for name, one in self._series.items() if name not in dropped} if dropped else self._series

    @property
    def matches(self) -> tuple[str, ...]:
        return resolve(self._objectives[0].metric, self._usable(), self._match, self._recorded)

    @property
    def count(self) -> int:
        """How many values the objective has."""
        return len(self._usable()[matches[0]].values) if len(matches := self.matches) == 1 else 0

    @property
    def score(self) -> Score:
        series = {name: one.values for name, one in self._usable().items()}
        found = score(series, self._objectives, self._match, self._recorded)
        if len(found.matches) != 1:
            return found
        unclear = self._reader.other_readings(self._objectives[0].metric, found.matches[0], series)
        return found._replace(warnings=(*found.warnings, *unclear))

    @property
    def last_values(self) -> dict[str, float]:
        return {name: series.last.value for name, series in self._usable().items()}

    @property
    def value(self) -> float | None:
        return self.score.value

    @property
    def values(self) -> dict[str, float]:
        return self.score.values

    def progress(self, final: bool = False) -> Progress | None:
        """The points not yet reported."""
        if len(matches := self.matches) != 1:
            return None
        name, series = matches[0], self._usable()[matches[0]]
        if final:
            series.keep_last()
        start = self._reported[1] if self._reported[0] is series else 0
        self._reported = (series, len(series.points))
        return Progress(self._number, name, tuple(series.points[start:])) if series.points[start:] else None
