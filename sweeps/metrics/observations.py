"""One value of one series: and how it is stored."""

import base64
import json
import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple


class Observation(NamedTuple):
    series: str
    value: float
    epoch: float | None = None
    step: float | None = None
    seconds: float | None = None


PLAIN_BYTES = 1 << 18  # of a trial's file; a line for each value takes several times the room of the log
_PACK_VALUES = 20_000
_PACK_SECONDS = 20.0
_quoted = lru_cache(maxsize=4096)(json.dumps)


def _json_number(number: float | None) -> str:
    if number is None:
        return "null"
    return str(number) if math.isfinite(number) else f'"{number}"'


def _plain(seen: Observation) -> str:
    series, value, epoch, step, seconds = seen
    return (
        f'{{"series": {_quoted(series)}, "value": {_json_number(value)}, "epoch": {_json_number(epoch)}, '
        f'"step": {_json_number(step)}, "seconds": {_json_number(seconds)}}}\n'
    )


def _packed(observations: list[Observation]) -> str:
    """The five columns as JSON, compressed."""
    columns = json.dumps(list(zip(*observations, strict=True)), separators=(",", ":"))
    return f'{{"packed": "{base64.b64encode(zlib.compress(columns.encode(), 4)).decode()}"}}\n'


class ObservationWriter:
    """Writes strict JSON Lines: one for each value, and once the file holds PLAIN_BYTES, one for many."""

    def __init__(self, write: Callable[[str], object], size: int = 0) -> None:
        """`size` is what the file holds already."""
        self._write = write
        self._size = size
        self._held: list[Observation] = []
        self._written_at = time.monotonic()

    def add(self, observations: Iterable[Observation], flush: bool = False) -> None:
        """Call it often, even with nothing: values to be packed are held for some seconds, or until `flush`."""
        rest, lines = iter(observations), []
        while self._size < PLAIN_BYTES and (seen := next(rest, None)):
            lines.append(_plain(seen))
            self._size += len(lines[-1])
        if lines:
            self._write("".join(lines))
        self._held += islice(rest, _PACK_VALUES - len(self._held))
        is_due = flush or time.monotonic() - self._written_at > _PACK_SECONDS
        while len(self._held) == _PACK_VALUES or (self._held and is_due):
            self._write(_packed(self._held))
            self._held, self._written_at = list(islice(rest, _PACK_VALUES)), time.monotonic()


def append_observations(text_file: IO[str], observations: Iterable[Observation]) -> None:
    ObservationWriter(text_file.write, text_file.tell()).add(observations, flush=True)
    text_file.flush()


def read_observations(path: str | Path) -> Iterator[Observation]:
    """A torn line is skipped; a missing file holds nothing."""
    if not Path(path).exists():
        return
    with open(path, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            try:
                # A resumed trial appends straight after a torn line.
                row = json.loads(line[max(line.rfind('{"series"'), line.rfind('{"packed"')) :])
                if "packed" in row:
                    yield from map(Observation, *json.loads(zlib.decompress(base64.b64decode(row["packed"]))))
                else:
                    yield Observation(row["series"], float(row["value"]), *map(row.get, ("epoch", "step", "seconds")))
            except (ValueError, KeyError, TypeError, zlib.error):
                continue
