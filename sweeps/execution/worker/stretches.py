"""Joins the stretches of a paused or interrupted trial into one curve."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE, Job
from sweeps.metrics import Observation, Reader, read_observations

log = logging.getLogger(__name__)

# Says where a stretch's output began, for as long as some of that output may be missing from the metrics file.
_UNFINISHED_FILE = ".sweep-stretch"


class Stretch:
    """Make it once earlier stretches have stopped writing."""

    def __init__(self, job: Job, afresh: bool, spare_reader: Reader) -> None:
        self._folder, self._afresh = Path(job.folder), afresh
        self.earlier = list(read_observations(self._folder / METRICS_FILE)) if job.resume else []
        self.has_recovered = job.resume and self._recover(spare_reader)
        self.earlier_seconds = max((seen.seconds or 0 for seen in self.earlier), default=0)
        self.restarted: set[str] = set()  # the series that began again from nothing
        self.joins: dict[str, list[float]] = {}  # of each series that went on, as in Evidence.joins
        self._awaited = _by_series(self.earlier)

    def begin(self, output_offset: int) -> None:
        (self._folder / _UNFINISHED_FILE).write_text(json.dumps([output_offset, self.earlier_seconds]))

    def end(self) -> None:
        """All of its output has been read and recorded."""
        (self._folder / _UNFINISHED_FILE).unlink(missing_ok=True)

    def repeated_by(self, observations: Sequence[Observation]) -> dict[str, int]:
        """For each series in which these go over old ground, how many of its values stay."""
        staying = {}
        for new in observations if self._awaited else ():
            earlier = self._awaited.get(new.series)
            # A value with no counter in a series that has them is a check before training, and tells nothing.
            if not earlier or (_counters(earlier[-1]) and not _counters(new)):
                continue
            del self._awaited[new.series]
            if (count := _count_staying(earlier, new, self._afresh)) < len(earlier):
                log.debug("%s goes on after %d of its %d values", new.series, count, len(earlier))
                staying[new.series] = count
                if not count:
                    self.restarted.add(new.series)
            if count and all(map(math.isfinite, join := [earlier[0].value, earlier[count - 1].value, new.value])):
                self.joins[new.series] = [count, *join]
        return staying

    def _recover(self, reader: Reader) -> bool:
        """Adds the values that a trainer printed after its worker had been killed."""
        try:
            offset, seconds = json.loads((self._folder / _UNFINISHED_FILE).read_text())
            with open(self._folder / OUTPUT_FILE, "rb") as output:
                output.seek(offset)
                printed = [seen for line in output if line.endswith(b"\n") for seen in reader.feed(line)]
        except (OSError, ValueError):
            return False
        recorded = _by_series(seen for seen in self.earlier if (seen.seconds or 0) > seconds)
        latest = max([seconds, *(seen.seconds or 0 for seen in self.earlier)])
        before, missing, staying = _by_series(self.earlier), [], {}
        for name, series in _by_series(printed).items():
            if all(repr(old.value) == repr(new.value) for old, new in zip(recorded[name], series, strict=False)):
                missing += [seen._replace(seconds=latest) for seen in series[len(recorded[name]) :]]
                if before[name] and not recorded[name]:
                    staying[name] = _count_staying(before[name], series[0], afresh=False)
        log.debug("recovered %d values from the output", len(missing))
        self.earlier = [*cut(self.earlier, staying), *missing]
        return bool(missing)


def cut(observations: Iterable[Observation], staying: dict[str, int]) -> Iterator[Observation]:
    """Without the values of each series beyond its count in `staying`."""
    counts: Counter[str] = Counter()
    for seen in observations:
        counts[seen.series] += 1
        if counts[seen.series] <= staying.get(seen.series, counts[seen.series]):
            yield seen


def _by_series(observations: Iterable[Observation]) -> defaultdict[str, list[Observation]]:
    series = defaultdict(list)
    for seen in observations:
        series[seen.series].append(seen)
    return series


def _counters(seen: Observation) -> list[str]:
    return [name for name in ("epoch", "step") if getattr(seen, name) is not None]


def _count_staying(earlier: list[Observation], new: Observation, afresh: bool) -> int:
    """How many of a series' values come before the first one of a new stretch."""
    names = [name for name in _counters(new) if name in _counters(earlier[-1])]
    *places, start = ([getattr(seen, name) or 0 for name in names] for seen in (*earlier, new))
    if names and all(one <= following for one, following in pairwise(places)):
        return sum(place < start for place in places)
    # Nothing says where it is. Its very first value again, to four digits or more, is no chance.
    is_first_again = new.value == earlier[0].value and float(f"{new.value:.3g}") != new.value
    return 0 if afresh or is_first_again else len(earlier)
