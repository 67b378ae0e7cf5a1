"""Short ways to read a few lines."""

from collections import defaultdict
from textwrap import dedent

from sweeps.metrics import Reader


def as_bytes(text):
    return text if isinstance(text, bytes) else dedent(text).removeprefix("\n").encode()


def read(text, **options):
    """The closed reader, and all its observations."""
    reader = Reader(**options)
    observations = reader.feed(as_bytes(text)) + reader.close()
    assert not [warning for warning in reader.warnings if warning.startswith("could not read")]
    return reader, observations


def by_series(observations, *fields):
    found = defaultdict(list)
    for observation in observations:
        picked = tuple(getattr(observation, field) for field in fields)
        found[observation.series].append(picked if len(picked) > 1 else picked[0])
    return dict(found)


def values(text, **options):
    return by_series(read(text, **options)[1], "value")


def points(text, *counters):
    return by_series(read(text)[1], "value", *counters)
