"""One value of one series: how it is stored, and how a series becomes a score."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from sweeps.core.errors import SpecError


class Observation(NamedTuple):
    series: str
    value: float
    epoch: float | None = None
    step: float | None = None
    seconds: float | None = None


def aggregate(values: Sequence[float], how: str, maximize: bool) -> float | None:
    """The score of a series, or None unless its last value is finite."""
    window = re.fullmatch(r"mean_of_last_([1-9]\d*)", how)
    if not window and how not in ("last", "best"):
        raise SpecError(f"unknown aggregate {how!r}: use last, best or mean_of_last_N")
    if not values or not math.isfinite(values[-1]):
        return None
    if window:
        finite = [value for value in values[-int(window[1]) :] if math.isfinite(value)]
        return math.fsum(finite) / len(finite)
    if how == "best":
        return (max if maximize else min)(filter(math.isfinite, values))
    return values[-1]


_quoted = lru_cache(maxsize=4096)(json.dumps)


def _json_number(number: float | None) -> str:
    if number is None:
        return "null"
    return str(number) if math.isfinite(number) else f'"{number}"'


def append_observations(text_file: IO[str], observations: Iterable[Observation]) -> None:
    """Writes strict JSON Lines, and flushes so that a reader sees them at once."""
    text_file.write(
        "".join(
            f'{{"series": {_quoted(series)}, "value": {_json_number(value)}, "epoch": {_json_number(epoch)}, '
            f'"step": {_json_number(step)}, "seconds": {_json_number(seconds)}}}\n'
            for series, value, epoch, step, seconds in observations
        )
    )
    text_file.flush()


def read_observations(path: str | Path) -> Iterator[Observation]:
    """What append_observations wrote. A torn line is skipped; a missing file holds nothing."""
    if not Path(path).exists():
        return
    with open(path, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            try:
                # A resumed trial appends straight after a torn line.
                row = json.loads(line[line.rindex('{"series"') :])
                yield Observation(row["series"], float(row["value"]), *map(row.get, ("epoch", "step", "seconds")))
            except (ValueError, KeyError):
                continue
