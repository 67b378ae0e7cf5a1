"""Bytes in, observations out: reads what a trainer prints or writes."""

from sweeps.scraping.observations import Observation, aggregate, append_observations, read_observations
from sweeps.scraping.reader import Reader
from sweeps.scraping.whole import Scrape, Series, scrape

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
