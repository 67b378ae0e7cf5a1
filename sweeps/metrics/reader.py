"""One running trial's output and metric files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sweeps.core.job import Pattern
from sweeps.metrics.catalog import CONSOLE
from sweeps.metrics.log_parser.log import Log
from sweeps.metrics.naming import other_readings
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.following import Follower


class Reader:
    """Make it before the command starts: what `files` (paths, folders or globs) hold by then is ignored.

    Which source reports first is a matter of timing, so it must not decide a name: the first of `files` has the
    plain names, and the others' end in `/file2`, `/file3` and `/console`.
    """

    def __init__(
        self, files: Sequence[str | Path] = (), patterns: Sequence[Pattern] = (), encoding: str | None = None
    ) -> None:
        self._state = ParseState(patterns, encoding).at(CONSOLE if files else "")
        self._console = Log(self._state)
        self._follower = Follower([str(file) for file in files], self._state)

    def want(self, metrics: Sequence[str]) -> None:
        """The series that these may mean are kept, however many others there are."""
        self._state.catalog.wanted = metrics

    def feed(self, data: bytes, stream: int = 1) -> list[Observation]:
        """Lines are put together per stream; epochs and phases are shared between streams."""
        self._console.feed(data, stream)
        return self._state.take()

    def poll(self) -> list[Observation]:
        """What the files have gained."""
        return self._follower.poll()

    def close(self, cut_off: bool = False) -> list[Observation]:
        """`cut_off`: the command did not end well, so a file's unfinished line may hold half a number."""
        self._console.close()
        observations = self._state.take() + self._follower.close(cut_off)
        self._state.health.ended = True
        return observations

    def match(self, metric: str) -> list[str]:
        """The series so far that a name or a printed label means. Several is ambiguous."""
        return self._state.catalog.match(metric)

    def other_readings(self, metric: str, name: str, series: Mapping[str, Sequence[float]]) -> list[str]:
        return other_readings(metric, name, self._state.catalog.entries.values(), series)

    @property
    def dropped(self) -> set[str]:
        """The series of patterns that were given up as too slow. They lack their end, and must not be scored."""
        return {name for pattern in self._state.patterns if pattern.is_given_up for name in pattern.series}

    @property
    def config(self) -> dict[str, Any]:
        return self._state.config

    @property
    def warnings(self) -> list[str]:
        return self._state.warnings

    @property
    def out_of_memory(self) -> str | None:
        return self._state.health.out_of_memory

    @property
    def failure(self) -> str | None:
        """The line that best says why the run crashed, if it did."""
        return self._state.health.failure

    @property
    def diverged(self) -> bool:
        return self._state.health.diverged
