"""Bytes in, observations out: reads what a trainer prints or writes."""

from sweeps.metrics.observations import Observation, append_observations, read_observations
from sweeps.metrics.read_file import Scrape, Series, scrape
from sweeps.metrics.reader import Reader

__all__ = [
    "Observation",
    "Reader",
    "Scrape",
    "Series",
    "append_observations",
    "read_observations",
    "scrape",
]
