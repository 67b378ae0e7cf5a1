"""One value of one series: and how it is stored."""

import json
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple


class Observation(NamedTuple):
    series: str
    value: float
    epoch: float | None = None
    step: float | None = None
    seconds: float | None = None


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
