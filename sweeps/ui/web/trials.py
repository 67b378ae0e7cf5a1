"""Trials as the page's scripts read them: a short row for each, and the curves and log of one."""

import math
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from sweeps.analysis.cells import score, spelled
from sweeps.analysis.findings import Findings
from sweeps.core import strict_json
from sweeps.core.job import METRICS_FILE
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number, mapped
from sweeps.definition.ranking import judged_metrics, metrics_of, unmet
from sweeps.definition.space import Choice
from sweeps.jobs.secrets import MASK, looks_secret, masked
from sweeps.store import StoredSweep
from sweeps.ui.report.plots import spread
from sweeps.ui.terminal import printable
from sweeps.ui.trial_text import role

MAX_SERIES = 40
SERVED_POINTS, SAVED_POINTS = 1000, 200  # of one curve
SERVED_LOG_BYTES, SAVED_LOG_BYTES = 256_000, 8_000
SAVED_ROWS = 2000
SAVED_DETAILS, SAVED_DETAIL_BYTES = 200, 3_000_000
SAVED_READ_BYTES = 30_000_000  # of metrics files; the trials after that have only the objective's curve
# A trainer may print a key that this process does not know.
_ASSIGNED = re.compile(r"""(?<![\w-])([\w-]{1,64})(['"]?[ ]?[=:][ ]?['"]?)([^\s'",]{16,})""")

CurvePoint = tuple[int, float, float | None, float | None]  # its number from 1, value, epoch and step


class TrialViews:
    """All that leaves it is free of secrets."""

    def __init__(self, stored: StoredSweep) -> None:
        self._stored, self._sweep = stored, stored.sweep
        self._keys = list(dict.fromkeys([*stored.sweep.compare, *stored.sweep.space.searched]))
        self._metrics = judged_metrics(stored.sweep)
        self.hide = lru_cache(4096)(partial(masked, stored.sweep))

    def hide_all(self, value: Any) -> Any:
        return mapped(lambda one: self.hide(one) if isinstance(one, str) else one, value)

    def readable(self, output: str) -> str:
        """As a terminal would have left it: without colours, and with a progress bar's last state alone."""

        def hidden(found: re.Match[str]) -> str:
            is_secret = re.search(r"\d", found[3]) and re.search("[a-df-zA-DF-Z]", found[3])
            return found[1] + found[2] + MASK if is_secret and looks_secret(found[1], found[3]) else found[0]

        lines = (printable(line.rstrip("\r").rpartition("\r")[2]) for line in output.split("\n"))
        return _ASSIGNED.sub(hidden, masked(self._sweep, "\n".join(lines)))

    def columns(self) -> dict[str, Any]:
        searched, goals = self._sweep.space.searched, {one.metric: one.goal for one in self._sweep.objectives}
        params = [
            {"name": key, "choices": list(map(_cell, one.choices)) if isinstance(one, Choice) else None}
            for key, one in ((key, searched[key]) for key in self._keys)
        ]
        metrics = [{"name": name, "goal": goals.get(name)} for name in self._metrics]
        return self.hide_all({"params": params, "metrics": metrics})

    def row(self, record: TrialRecord) -> dict[str, Any]:
        known, last = metrics_of(self._sweep, record), record.curve[-1] if record.curve else None
        is_excluded = record.outcome == "complete" and (record.mismatch or unmet(self._sweep, known))
        sometimes = {
            "role": self.hide(role(record)),
            "cause": record.cause and self.readable(record.cause)[:300],
            "where": place(record),
            "started": record.outcome is None and record.started_at,
            "excluded": is_excluded and (self.hide(record.mismatch)[:300] or "it does not meet `require`"),
        }
        return {
            "n": record.number,
            "outcome": record.outcome or "running",
            "params": self.hide_all(
                [_cell(record.params[key]) if key in record.params else None for key in self._keys]
            ),
            "values": [known.get(name) for name in self._metrics],
            "last": _finite(last.value) if last and record.value is None else None,
            "seconds": round(record.seconds, 1),
            **{name: value for name, value in sometimes.items() if value},
        }

    def details(self, record: TrialRecord, series: str, points: int, from_file: bool = True) -> dict[str, Any]:
        """`series` is the objective's."""
        curves: dict[str, _Curve] = defaultdict(lambda: _Curve(points))
        for point in record.curve:
            curves[series].add(point.value, point.epoch, point.step)
        for seen in self._stored.observations(record) if from_file else ():
            if (seen.series in curves or len(curves) < MAX_SERIES) and not (record.curve and seen.series == series):
                curves[seen.series].add(seen.value, seen.epoch, seen.step)
        exact = {
            key: value if isinstance(value, str) else strict_json.dumps(value) for key, value in record.params.items()
        }
        facts = {"seed": record.seed, "folder": record.folder, "imported from": record.source, **record.usage}
        return {
            "settings": self.hide_all([[key, text] for key, text in exact.items()]),
            "facts": self.hide_all([[name, value] for name, value in facts.items() if value != ""]),
            "metrics": [[self.hide(name), value] for name, value in list(record.metrics.items())[:MAX_SERIES]],
            "command": self.hide(shlex.join(record.command)),
            "curves": [{"name": self.hide(name), **curve.columns()} for name, curve in curves.items()],
        }

    def log(self, record: TrialRecord, most: int) -> dict[str, Any]:
        """Its last `most` bytes."""
        try:
            with self._stored.log_path(record).open("rb") as file:
                start = file.seek(max(0, os.fstat(file.fileno()).st_size - most))
                text = file.read(most).decode(self._sweep.encoding or "utf-8", "replace")
        except OSError:
            start, text = 0, record.tail[-most:]
        if start:  # half a secret would not be recognised
            text = re.sub(r"\A[^\r\n]*[\r\n]|\A\S*", "", text)
        return {"text": self.readable(text), "cut": start > 0}

    def saved_details(self, records: Sequence[TrialRecord], series: str) -> dict[int, dict[str, Any]]:
        """Of the first ones, as many as fit."""
        found, size, read = {}, 0, 0
        for record in records[:SAVED_DETAILS]:
            read += metrics_size(self._stored, record)
            details = self.details(record, series, SAVED_POINTS, from_file=read <= SAVED_READ_BYTES)
            details["log"] = self.log(record, SAVED_LOG_BYTES)
            if (size := size + len(strict_json.dumps(details))) > SAVED_DETAIL_BYTES:
                break
            found[record.number] = details
        return found


def most_telling(findings: Findings) -> list[TrialRecord]:
    """The trials for a saved page, those that a reader is likeliest to open first."""
    records = findings.records
    ranked = sorted(records, key=lambda record: -score(findings.sweep, record.value))
    some = SAVED_DETAILS // 5
    numbers = chain(
        [findings.chosen.trial] if findings.chosen else [],
        [failure.trials[0] for failure in findings.failures[:some]],
        [record.number for best in findings.best[:some] for record in (best.record, best.baseline) if record],
        [record.number for record in records if record.outcome is None][:some],
        [number for doubt in findings.doubts for number in doubt.trials[:3]],
        [record.number for record in ranked[:some]],
        [number for failure in findings.failures for number in failure.trials[:10]],
        [record.number for record in chain(ranked[: SAVED_ROWS // 4], spread(records, SAVED_ROWS // 2), ranked)],
    )
    return [records[number] for number in list(dict.fromkeys(numbers))[:SAVED_ROWS]]


def place(record: TrialRecord) -> str:
    return f"{record.node} GPU {','.join(record.devices)}".strip() if record.devices else record.node


def metrics_size(stored: StoredSweep, record: TrialRecord) -> int:
    try:
        return (stored.folder / record.folder / METRICS_FILE).stat().st_size
    except OSError:
        return 0


class _Curve:
    """About `most` points of a series of any length: the lowest and highest of each stretch, so that spikes stay."""

    def __init__(self, most: int) -> None:
        self._most, self._width, self._count = most // 4 * 2, 1, 0
        self._stretches: list[list[CurvePoint]] = []

    def add(self, value: float, epoch: float | None, step: float | None) -> None:
        if self._count == self._most * self._width:
            pairs = zip(self._stretches[::2], self._stretches[1::2], strict=True)
            self._stretches, self._width = [_extremes(one + other) for one, other in pairs], 2 * self._width
        if self._count % self._width == 0:
            self._stretches.append([])
        self._count += 1
        self._last = self._count, value, epoch, step
        self._stretches[-1].append(self._last)
        if len(self._stretches[-1]) > 64:
            self._stretches[-1] = _extremes(self._stretches[-1])

    def columns(self) -> dict[str, Any]:
        points = {point[0]: point for point in chain(*map(_extremes, self._stretches), [self._last])}
        numbers, values, epochs, steps = zip(*points.values(), strict=True)
        counters = {name: column for name, column in (("epoch", epochs), ("step", steps)) if _any_number(column)}
        return {"of": self._count, "value": list(map(_finite, values)), "number": numbers, **counters}


def _extremes(points: list[CurvePoint]) -> list[CurvePoint]:
    low, high = min(points, key=lambda point: point[1]), max(points, key=lambda point: point[1])
    return sorted([low, high], key=lambda point: point[0])


def _any_number(column: Iterable[float | None]) -> bool:
    return any(one is not None for one in column)


def _cell(value: Any) -> float | str:
    """A number that JavaScript can hold, or text."""
    return value if is_number(value) and abs(value) < 2**53 else spelled(value)[:200]


def _finite(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
