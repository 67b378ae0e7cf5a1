"""Bytes in, observations out: reads what a trainer prints or writes."""

from sweeps.core.objective import Objective
from sweeps.metrics import scoring
from sweeps.metrics.observations import Observation, append_observations, read_observations
from sweeps.metrics.read_file import Scrape, Series, scrape
from sweeps.metrics.reader import Reader

__all__ = [
    "Observation",
    "Reader",
    "Scrape",
    "Series",
    "aggregate",
    "append_observations",
    "read_observations",
    "scrape",
]


def aggregate(values: list[float], how: str, maximize: bool) -> float | None:
    return scoring.aggregate(values, Objective("", "maximize" if maximize else "minimize", how))
