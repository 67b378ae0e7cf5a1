"""How series become a score: for live trials, imported runs, edited sweeps and `sweep scrape`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from sweeps.core.errors import SpecError
from sweeps.core.events import thinned
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.metrics.naming import contenders, counterpart, match_names
from sweeps.metrics.observations import Observation

Matcher = Callable[[str], Sequence[str]]  # from a metric as the user wrote it to the series that it may mean


class Score(NamedTuple):
    matches: tuple[str, ...]  # the series that the first objective means; several is ambiguous, and has no value
    value: float | None
    values: dict[str, float]  # of the other objectives, by the metric as written
    warnings: tuple[str, ...]  # why one of those has no value


def score(
    series: Mapping[str, Sequence[float]],
    objectives: Sequence[Objective],
    match: Matcher | None = None,
    recorded: str | None = None,
) -> Score:
    """Without `match`, only the series' names are known. `recorded` is the series that the other trials score."""
    first, *others = objectives
    matches = resolve(first.metric, series, match, recorded)
    value = aggregate(series[matches[0]], first) if len(matches) == 1 else None
    values, warnings = {}, []
    for other in others:
        names = resolve(other.metric, series, match)
        if len(names) != 1:
            found = f"several series: {', '.join(names)}. Name one of them" if names else "no series"
            warnings.append(f"{other.metric!r} matches {found}")
        elif (number := aggregate(series[names[0]], other)) is not None:
            values[other.metric] = number
    return Score(matches, value, values, tuple(warnings))


def resolve(
    metric: str, names: Collection[str], match: Matcher | None = None, recorded: str | None = None
) -> tuple[str, ...]:
    """The series among `names` that `metric` means."""
    found = [name for name in dict.fromkeys(match(metric) if match else match_names(metric, names)) if name in names]
    if metric in names and (metric in found or not found):
        found = [metric]
    if recorded is None:
        return tuple(found)
    return contenders(recorded, found) if recorded in names else ()


def aggregate(values: Sequence[float], objective: Objective) -> float | None:
    """None unless the last value is finite."""
    how = objective.aggregate
    window = re.fullmatch(r"mean_of_last_([1-9]\d*)", how)
    if not window and how not in ("last", "best"):
        raise SpecError(f"unknown aggregate {how!r}: use last, best or mean_of_last_N")
    if not values or not math.isfinite(values[-1]):
        return None
    if window:
        finite = [value for value in values[-int(window[1]) :] if math.isfinite(value)]
        return float(sum(map(Fraction, finite)) / len(finite))  # a sum of floats may overflow
    if how == "best":
        return min(filter(math.isfinite, values), key=objective.loss)
    return values[-1]


def score_trial(
    record: TrialRecord,
    observations: Iterable[Observation],
    objectives: Sequence[Objective],
    recorded: str | None,
    match: Matcher | None = None,
) -> None:
    """Sets the curve and the values of a trial whose `metrics` are known, and its outcome if it ended well."""
    name = (recorded and counterpart(recorded, record.metrics)) or recorded or objectives[0].metric
    series, curve = defaultdict(list), []
    for seen in observations:
        series[seen.series].append(seen.value)
        if seen.series == name:
            curve.append(seen)
    record.curve = thinned(curve)
    record.values = score(series, objectives, match).values
    if record.outcome in ("complete", "no_metric") and not record.superseded:
        record.take_score(name, aggregate(series.get(name, ()), objectives[0]))
