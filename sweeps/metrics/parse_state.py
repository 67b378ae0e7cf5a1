"""What all the sources of one run report to."""

import copy
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from sweeps.core.job import Pattern
from sweeps.metrics.catalog import Catalog
from sweeps.metrics.health import Health
from sweeps.metrics.observations import Observation
from sweeps.metrics.patterns import TimedPattern

MAX_WARNINGS = 20


class ParseState:
    def __init__(self, patterns: Sequence[Pattern] = (), encoding: str | None = None) -> None:
        self.patterns = list(map(TimedPattern, patterns))
        self.encoding = encoding
        self.warnings: list[str] = []
        self.config: dict[str, Any] = {}
        self.health = Health()
        self.catalog = Catalog(self.warn)
        self.catalog.reserved = {group for one in self.patterns for group in one.series}
        self.place = ""
        self.observations: list[Observation] = []
        self.first_epochs: dict[str, float] = {}  # of series whose first epoch was printed only after its values

    def at(self, place: str) -> "ParseState":
        """The same state, but with its own observations and a last part for its series' names."""
        view = copy.copy(self)
        view.place, view.observations = place, []
        return view

    def warn(self, message: str) -> None:
        if message not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(message)

    def add_run(self, names: list[str], values: list[list[float]], epochs: list[Any], steps: list[Any]) -> None:
        """Many lines at once: a column of values for each series."""
        series = (
            zip(repeat(name), column, epochs, steps, repeat(None)) for name, column in zip(names, values, strict=True)
        )
        self.observations += map(tuple.__new__, repeat(Observation), chain.from_iterable(zip(*series, strict=True)))

    def take(self) -> list[Observation]:
        taken, self.observations = self.observations, []
        return taken
