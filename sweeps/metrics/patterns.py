"""The user's own regular expressions, whose named groups are series."""

import re
import time
from typing import TYPE_CHECKING, Any

from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.metrics.catalog import SeriesEntry, split_label
from sweeps.metrics.numbers import parse_counter, parse_number
from sweeps.metrics.observations import Observation

if TYPE_CHECKING:
    from sweeps.metrics.parse_state import ParseState

_LINE_SECONDS = 1.0  # of CPU time, for one pattern on one line
_SPARE_SECONDS = 2.5  # how far a pattern may fall behind the pace below, before it is given up
_SECONDS_PER_CHARACTER = 1e-5


def series_groups(regex: re.Pattern[str]) -> list[str]:
    return [group for group in regex.groupindex if group not in ("epoch", "step")]


def compile_pattern(regex: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise SpecError(f"the pattern {regex!r} is not a regular expression: {error}") from None
    if not compiled.groupindex:
        raise SpecError(f"the pattern {regex!r} has no named group, such as (?P<loss>\\S+)")
    return compiled


class TimedPattern:
    """A pattern that cannot hang its reader. Nothing interrupts `re`, so the `regex` package runs it."""

    def __init__(self, pattern: Pattern) -> None:
        import regex

        self.after = pattern.after
        self.series = [group.lower() for group in series_groups(compile_pattern(pattern.regex))]
        self.complaint = f"the pattern {pattern.regex!r} is too slow. Take out nested repeats, such as (\\w+\\s*)+"
        self._spare = _SPARE_SECONDS
        try:
            self._regex = regex.compile(pattern.regex)
        except regex.error as error:
            raise SpecError(f"the pattern {pattern.regex!r} cannot be used: {error}") from None

    @property
    def is_given_up(self) -> bool:
        return self._spare < 0

    def find(self, text: str) -> list[Any] | None:
        """None if it ran out of time."""
        start = time.thread_time()
        try:
            return list(self._regex.finditer(text, timeout=_LINE_SECONDS))
        except (TimeoutError, MemoryError):
            return None
        finally:
            earned = (len(text) + 1) * _SECONDS_PER_CHARACTER
            self._spare = min(_SPARE_SECONDS, self._spare + earned - (time.thread_time() - start))


class PatternReader:
    """Applies the patterns to the lines of one source."""

    def __init__(self, state: "ParseState", source: str) -> None:
        self._state = state
        self._source = source
        self._markers = {one.after for one in state.patterns if one.after}  # not yet seen
        self._counters: dict[str, float | None] = {}

    def read(self, line: str, epoch: float | None, step: float | None) -> None:
        """`epoch` and `step` are the reader's own, for patterns that capture none."""
        for pattern in self._state.patterns:
            text, after = line, pattern.after
            if pattern.is_given_up:
                continue
            if after and after in self._markers:
                if after not in line:
                    continue
                text = line.partition(after)[2]
            matches = pattern.find(text)
            if pattern.is_given_up:
                self._state.warn(f"{pattern.complaint}. It was given up, and its series are not scored")
            elif matches is None:
                self._state.warn(f"{pattern.complaint}. It was not applied to this line: {line[:100]}")
            for found in matches or ():
                groups = {group: value for group, value in found.groupdict().items() if value is not None}
                self._counters |= {key: parse_counter(groups.pop(key)) for key in ("epoch", "step") if key in groups}
                for group, value in groups.items():
                    self._observe(
                        group, value, line, self._counters.get("epoch", epoch), self._counters.get("step", step)
                    )
        self._markers = {marker for marker in self._markers if marker not in line}

    def _observe(self, group: str, text: str, line: str, epoch: float | None, step: float | None) -> None:
        state, name = self._state, group.lower()
        value = parse_number(text.strip().rstrip(",;").removesuffix("."))
        if value is None:
            state.warn(f"the pattern's group {group!r} matched text that is not a number")
            return
        entry = state.catalog.entries.get(name) or state.catalog.keep(
            SeriesEntry(name, *split_label(group), self._source, line.strip(), labels=[group])
        )
        if loss := state.health.loss(entry, per_step=step is not None):
            loss.see(value)
        state.health.metric_lines += 1
        state.observations.append(Observation(name, value, epoch, step))
