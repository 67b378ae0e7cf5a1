"""The user's own regular expressions, whose named groups are series."""

import re
from typing import TYPE_CHECKING

from sweeps.core.errors import SpecError
from sweeps.metrics.catalog import SeriesEntry, split_label
from sweeps.metrics.numbers import parse_counter, parse_number
from sweeps.metrics.observations import Observation

if TYPE_CHECKING:
    from sweeps.metrics.parse_state import ParseState


def series_groups(regex: re.Pattern[str]) -> list[str]:
    return [group for group in regex.groupindex if group not in ("epoch", "step")]


def compile_pattern(regex: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(regex)
    except re.error as error:
        raise SpecError(f"the pattern {regex!r} is not a regular expression: {error}") from None
    if not compiled.groupindex:
        raise SpecError(f"the pattern {regex!r} has no named group, such as (?P<loss>\\S+)")
    return compiled


class PatternReader:
    """Applies the patterns to the lines of one source."""

    def __init__(self, findings: "ParseState", source: str) -> None:
        self._findings = findings
        self._source = source
        self._markers = {after for _, after in findings.patterns if after}  # not yet seen
        self._counters: dict[str, float | None] = {}

    def read(self, line: str, epoch: float | None, step: float | None) -> None:
        """`epoch` and `step` are the reader's own, for patterns that capture none."""
        for regex, after in self._findings.patterns:
            text = line
            if after and after in self._markers:
                if after not in line:
                    continue
                text = line.partition(after)[2]
            for found in regex.finditer(text):
                groups = {group: value for group, value in found.groupdict().items() if value is not None}
                self._counters |= {key: parse_counter(groups.pop(key)) for key in ("epoch", "step") if key in groups}
                for group, value in groups.items():
                    self._observe(
                        group, value, line, self._counters.get("epoch", epoch), self._counters.get("step", step)
                    )
        self._markers = {marker for marker in self._markers if marker not in line}

    def _observe(self, group: str, text: str, line: str, epoch: float | None, step: float | None) -> None:
        findings, name = self._findings, group.lower()
        value = parse_number(text.strip().rstrip(",;").removesuffix("."))
        if value is None:
            findings.warn(f"the pattern's group {group!r} matched text that is not a number")
            return
        entry = findings.catalog.entries.get(name) or findings.catalog.keep(
            SeriesEntry(name, *split_label(group), self._source, line.strip(), labels=[group])
        )
        if loss := findings.health.loss(entry, per_step=step is not None):
            loss.see(value)
        findings.health.metric_lines += 1
        findings.observations.append(Observation(name, value, epoch, step))
