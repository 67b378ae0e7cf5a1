"""What a reader must know before trusting the winners."""

import math
from collections.abc import Iterator, Sequence

from sweeps.analysis.best import Best
from sweeps.analysis.cells import cell_of, label, spelled, split, values_of
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.ranking import has_result, is_evidence
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep

_EDGE = 0.05  # of a range
_LISTED = 6


def some(items: Sequence[object], separator: str = ", ") -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(map(str, items[:_LISTED])) + more


def about_winners(sweep: Sweep, records: Sequence[TrialRecord], winners: Sequence[Best]) -> Iterator[str]:
    yield from _edges(sweep, winners)
    won = {cell_of(best.params, sweep.compare) for best in winners}
    groups = split(sweep, filter(is_evidence, records), sweep.compare)
    empty = [label(values_of(group[0], sweep.compare)) for cell, group in groups.items() if cell not in won]
    if winners and empty:
        yield f"No trial has a result for {some(empty, '; ')}."
    for best in winners:
        if earlier := best.record.earlier_values:
            yield f"Trial {best.trial} ran before the sweep was edited, with {label(earlier)}."
        if best.failed_repeats:
            yield (
                f"{best.failed_repeats} of the repeats of trial {best.trial} failed, so its settings may be unstable. "
                "Its value leaves them out."
            )
    if ignored := [best.trial for best in winners if best.seed_ignored]:
        yield (
            f"Every repeat of trial {some(ignored)} gave the very same value, so they count as single runs. "
            "Pass ${sweep.seed} to the trainer."
        )
    if forbidden := [record.number for record in records if has_result(record) and not sweep.permits(record.params)]:
        yield f"Trials that break a constraint cannot win: {some(forbidden)}."
    if torn := next((record for record in records if record.rivals), None):
        yield (
            f"In trial {torn.number} the objective {sweep.objective.metric!r} matches several series: "
            f"{some(torn.rivals)}. Any values here are of {torn.rivals[0]}."
        )
    if mismatched := [f"trial {record.number} ({record.mismatch})" for record in records if record.mismatch]:
        yield f"Imported runs whose fixed settings differ are left out: {some(mismatched, '; ')}."


def _edges(sweep: Sweep, winners: Sequence[Best]) -> Iterator[str]:
    found: dict[tuple[str, str], list[str]] = {}
    for best in winners:
        for key, value in best.params.items():
            if key not in sweep.compare and (side := _edge(sweep, best, key)):
                where = f" for {label(best.group)}" if best.group else ""
                found.setdefault((key, side), []).append(f"{spelled(value)}{where}")
    for (key, side), places in found.items():
        yield f"The best {key} is at the {side} edge of its range ({some(places, '; ')}). A better one may lie beyond."


def _edge(sweep: Sweep, best: Best, key: str) -> str | None:
    parameter, value = sweep.space.parameters.get(key), best.params[key]
    if not is_number(value):
        return None
    if isinstance(parameter, Choice) and len(parameter.choices) > 2 and all(map(is_number, parameter.choices)):
        low, high, margin, log = min(parameter.choices), max(parameter.choices), 0.0, False
    elif isinstance(parameter, Range):
        low, high, margin, log = parameter.low, parameter.high, _EDGE, parameter.log
        if key == sweep.roles.get("lr") and sweep.lr_slide:
            low, high = sweep.lr_window(sweep.space.values(best.params).get(sweep.roles.get("batch_size", "")))
    else:
        return None
    if low == high:
        return None
    place = math.log(value / low, high / low) if log and value > 0 else (value - low) / (high - low)
    if place <= margin and low != 0:  # nothing lies below no warmup or no dropout
        return "lower"
    return "upper" if place >= 1 - margin else None
