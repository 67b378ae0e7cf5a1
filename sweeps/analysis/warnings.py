"""What a reader must know before trusting the winners."""

import math
from collections.abc import Iterator, Sequence

from sweeps.analysis.best import Best
from sweeps.analysis.cells import cell_of, label, spelled, split, values_of
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.ranking import has_result, is_evidence, judged_metrics, seed_keys, settings, unmet
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep

_EDGE = 0.05  # of a range
_LISTED = 6


def some(items: Sequence[object], separator: str = ", ") -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(map(str, items[:_LISTED])) + more


def about_winners(sweep: Sweep, records: Sequence[TrialRecord], winners: Sequence[Best]) -> Iterator[str]:
    if not sweep.other_objectives:  # a front runs to the edges by its nature
        yield from _edges(sweep, winners)
    yield from _without_winner(sweep, records, winners)
    for best in winners:
        yield from _about_runs(sweep, best)
    if ignored := [best.trial for best in winners if best.seed_ignored]:
        yield (
            f"Every repeat of trial {some(ignored)} gave the very same value, so they count as single runs. "
            "Pass ${sweep.seed} to the trainer."
        )
    if (seeds := seed_keys(sweep)) and any(best.n == 1 for best in winners):
        yield (
            f"{some(seeds)} is averaged over and not tuned, but a winner ran with one value of it, so it may be lucky. "
            "Take it out of `space`, pass ${sweep.seed} and set `seeds`."
        )
    if forbidden := [record.number for record in records if has_result(record) and not sweep.permits(record.params)]:
        yield f"Trials that break a constraint cannot win: {some(forbidden)}."
    if ambiguous := next((record for record in records if record.rivals), None):
        yield (
            f"In trial {ambiguous.number} the objective {sweep.objective.metric!r} matches several series: "
            f"{some(ambiguous.rivals)}. Any values here are of {ambiguous.rivals[0]}."
        )
    if mismatched := [f"trial {record.number} ({record.mismatch})" for record in records if record.mismatch]:
        yield f"Imported runs whose fixed settings differ are left out: {some(mismatched, '; ')}."


def _without_winner(sweep: Sweep, records: Sequence[TrialRecord], winners: Sequence[Best]) -> Iterator[str]:
    won = {cell_of(best.params, sweep.compare) for best in winners}
    empty = []
    for cell, group in split(sweep, filter(is_evidence, records), sweep.compare).items():
        if cell in won:
            continue
        name = label(values_of(group[0], sweep.compare))
        if top := next(iter(settings(sweep, group)), None):
            seen = {metric: top.means.get(metric, "not reported") for metric in judged_metrics(sweep)}
            fault = f"meets `require` ({some(unmet(sweep, top.means))})" if not top.feasible else "has every objective"
            yield f"No trial{f' for {name}' if name else ''} {fault}. Trial {top.record.number} has {label(seen)}."
        else:
            empty.append(name)
    if winners and empty:
        yield f"No trial has a result for {some(empty, '; ')}."


def _about_runs(sweep: Sweep, best: Best) -> Iterator[str]:
    setting, metric = best.setting, sweep.objective.metric
    if earlier := best.record.earlier_values:
        yield f"Trial {best.trial} ran before the sweep was edited, with {label(earlier)}."
    for count, runs in ((setting.failed, "seeds"), (setting.failed_repeats, "repeats")):
        if count:
            yield (
                f"{count} of the {runs} of trial {best.trial} failed, so its settings may be unstable. "
                "Its value leaves them out."
            )
    if setting.missing > setting.failed:
        yield f"Trial {best.trial} has {sweep.seeds - setting.missing} of its {sweep.seeds} seeds, so it may be lucky."
    if broken := unmet(sweep, best.values):
        yield f"On its repeats, trial {best.trial} does not meet `require` ({some(broken)}): {label(best.values)}."
    loss = sweep.objective.loss
    passed = [
        one.record.number
        for one in ([] if sweep.other_objectives else best.standings)
        if (one.failed or one.missing) and loss(one.means[metric]) < loss(setting.means[metric])
    ]
    if passed:
        yield f"Trial {some(passed)} looks better than trial {best.trial}, but some of its seeds failed or never ran."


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
