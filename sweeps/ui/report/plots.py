"""The page's figures, as plotly.js reads them. Each has a bounded number of points, and says what it leaves out.

A colour such as `--ink` is a variable of the style sheet, so that the figures follow the page's theme.
"""

import html
import math
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from sweeps.analysis.axes import axis_of
from sweeps.analysis.cells import cell_of, is_size, searched_role, spelled, split
from sweeps.analysis.findings import Findings
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_failed, has_result, is_evidence, metrics_of, unmet

if TYPE_CHECKING:
    from sweeps.analysis.scaling import Scaling

Figure = dict[str, Any]
Trace = dict[str, Any]
Item = TypeVar("Item")
Coordinate = Callable[[TrialRecord], Any]

MAX_GROUPS = 8
MAX_MARKERS = 1000
_RING = {"symbol": "circle-open", "size": 17, "color": "--ink", "line": {"width": 1.5}}


def figures(findings: Findings) -> dict[str, Figure]:
    drawn = {plot.__name__: plot(findings) for plot in (history, response, landscape, speed)}
    drawn |= {f"front{i}": front(findings, other) for i, other in enumerate(findings.sweep.other_objectives)}
    return {name: figure for name, figure in drawn.items() if figure}


def history(findings: Findings) -> Figure | None:
    return _scatter(findings, _results(findings), lambda record: record.number, _axis("trial"))


def response(findings: Findings) -> Figure | None:
    """The objective against the learning rate, or else against the number that matters most."""
    sweep, results = findings.sweep, _results(findings)
    keys = [searched_role(sweep, "lr"), *findings.importance, *sweep.space.searched]
    axes = (axis_of(sweep, key, results) for key in keys if key and key not in sweep.compare)
    if (axis := next((axis for axis in axes if axis.numeric), None)) is None:
        return None
    key = axis.key
    placed = [record for record in results if key in record.params]
    return _scatter(findings, placed, lambda record: record.params.get(key), _axis(key, axis.log))


def speed(findings: Findings) -> Figure | None:
    timed = [record for record in _results(findings) if record.seconds > 0]
    steps = spread(findings.speed.front, MAX_MARKERS)
    line = _steps([record.seconds for record in steps], [record.value for record in steps])
    return _scatter(findings, timed, lambda record: record.seconds, _axis("seconds"), [line]) if steps else None


def front(findings: Findings, other: Objective) -> Figure | None:
    """The first objective against another."""

    def across(record: TrialRecord) -> float | None:
        return metrics_of(findings.sweep, record).get(other.metric)

    placed = [record for record in _results(findings) if across(record) is not None]
    lines = []
    if len(findings.sweep.objectives) == 2 and not findings.sweep.compare:  # otherwise the front is no single line
        ordered = sorted(spread(findings.best, MAX_MARKERS), key=lambda best: other.loss(best.values[other.metric]))
        lines = [_steps([best.values[other.metric] for best in ordered], [best.value for best in ordered])]
    return _scatter(findings, placed, across, _axis(f"{other.metric} ({other.goal})"), lines)


def landscape(findings: Findings) -> Figure | None:
    """Every trial at its size and tuned value, with the fitted law."""
    scaling, goal = findings.lr_scaling or next(iter(findings.scalings), None), findings.sweep.objective
    if not findings.axes:
        return None
    size, tuned = (scaling.axis.key, scaling.axis.tuned_key) if scaling else findings.axes[0]
    placed = [r for r in findings.records if is_evidence(r) and all(is_size(r.params.get(k)) for k in (size, tuned))]
    results = [record for record in placed if has_result(record)]
    if not results:
        return None

    def layer(records: Sequence[TrialRecord], name: str, marker: dict[str, Any]) -> Trace:
        return _markers(records, lambda r: r.params[size], lambda r: r.params[tuned], name, marker)

    shown = spread(results, MAX_MARKERS)
    shown = sorted(shown, key=lambda record: goal.loss(record.value), reverse=True)  # the best are drawn last
    best, worst = _legible(goal, shown)
    colours = {
        "size": 11,
        "color": [record.value for record in shown],
        "colorscale": "Viridis",
        "reversescale": not goal.maximize,
        "cmin": min(best, worst),
        "cmax": max(best, worst),
        "colorbar": {"title": {"text": _text(goal.metric), "side": "right"}, "thickness": 10, "outlinewidth": 0},
    }
    failed = spread(list(filter(has_failed, placed)), MAX_MARKERS // 4)
    pruned = spread([record for record in placed if record.outcome in ("pruned", "paused")], MAX_MARKERS // 4)
    numbers = {record.number for record in results}
    traces = [
        layer(pruned, "pruned", {"symbol": "circle-open", "size": 6, "color": "--faint"}),
        layer(failed, "failed", {"symbol": "x-thin-open", "size": 6, "color": "--bad"}),
        *(_laws(scaling, scaling is findings.lr_scaling) if scaling else []),
        layer(shown, "", colours),
        layer([best.record for best in findings.best if best.trial in numbers][:MAX_MARKERS], "winner", _RING),
    ]
    across = _axis(size, log=True)
    if len(sizes := {record.params[size] for record in placed}) <= 12:
        across["tickvals"] = sorted(sizes)
    notes = _about_sample(len(shown) + len(failed) + len(pruned), len(placed))
    if beyond := sum(goal.loss(record.value) > goal.loss(worst) for record in results):
        notes.append(f"{_count(beyond)} worse than {spelled(worst)}: the darkest colour.")
    return _figure(traces, across, _axis(tuned, log=True), notes)


def _laws(scaling: "Scaling", is_lr: bool) -> list[Trace]:
    lawful = [one for one in scaling.optima if one.size in scaling.fitted and one.value > 0]
    if not lawful:
        return []
    size = statistics.geometric_mean(one.size for one in lawful)
    value = statistics.geometric_mean(one.value for one in lawful)
    ends = [scaling.fitted[0], scaling.fitted[-1]]
    laws = [(f"fit, {scaling.exponent:.2f}", scaling.exponent, "solid")]
    laws += [("linear", 1, "dash"), ("square root", 0.5, "dot")] if is_lr else []
    return [
        {
            "x": ends,
            "y": [value * (end / size) ** exponent for end in ends],
            "mode": "lines",
            "name": name,
            "hoverinfo": "skip",
            "line": {"dash": dash, "color": "--ink" if dash == "solid" else "--faint", "width": 1.5},
        }
        for name, exponent, dash in laws
    ]


def _scatter(
    findings: Findings, records: list[TrialRecord], x: Coordinate, across: dict[str, Any], lines: Sequence[Trace] = ()
) -> Figure | None:
    """The objective, in a colour for each group. Runs that would flatten the others are marked at the edge."""
    sweep, goal = findings.sweep, findings.sweep.objective
    if not records:
        return None

    def y(record: TrialRecord) -> float | None:
        return record.value

    numbers = {record.number for record in records}
    won = [best.record for best in findings.best if best.trial in numbers][:MAX_MARKERS]
    shown = list({record.number: record for record in (*spread(records, MAX_MARKERS), *won)}.values())
    barred = {record.number for record in shown if unmet(sweep, metrics_of(sweep, record))}
    names = {
        cell_of(best.params, sweep.compare): ", ".join(map(spelled, best.group.values()))
        for best in findings.winners[:MAX_GROUPS]
    }
    colours = {cell: f"--c{i}" for i, cell in enumerate(names)}
    dot = {"size": 8 if len(shown) < 300 else 5, "opacity": 0.85}
    groups = split(sweep, [record for record in shown if record.number not in barred], sweep.compare)
    others = [record for cell, group in groups.items() if cell not in names for record in group]
    traces = [
        _markers([r for r in shown if r.number in barred], x, y, "does not meet require", dot | {"color": "--faint"}),
        _markers(others, x, y, "other groups", dot | {"color": "--faint"}),
        *lines,
        *(_markers(groups.get(cell, []), x, y, name, dot | {"color": colours[cell]}) for cell, name in names.items()),
        _markers(won, x, y, "", _RING),
    ]
    rings = ["Rings mark the front." if sweep.other_objectives else "Rings mark the winners."] if won else []
    up, notes = _axis(goal.metric), [*rings, *_about_sample(len(shown), len(records))]
    best, worst = _legible(goal, shown, won)
    if cropped := [record for record in shown if goal.loss(record.value) > goal.loss(worst)]:
        room = (worst - best) / 12
        up["range"] = sorted([best - room, worst + 1.5 * room])
        arrow = {"symbol": "triangle-down" if goal.maximize else "triangle-up", "size": 8, "color": "--bad"}
        traces.insert(0, _markers(cropped, x, lambda _: worst + room, "", arrow) | {"meta": "edge"})
        count = sum(goal.loss(record.value) > goal.loss(worst) for record in records)
        notes.append(
            f"{_count(count)} worse than {spelled(worst)}: off the scale, at the arrows. Double-click for all."
        )
    return _figure(traces, across, up, notes) | {"legend": _text(", ".join(sweep.compare))}


def _legible(goal: Objective, records: Sequence[TrialRecord], kept: Sequence[TrialRecord] = ()) -> tuple[float, float]:
    """The best value, and the worst that leaves the better half of the trials a tenth of the scale."""
    losses = sorted(goal.loss(record.value) for record in records)
    usual = next((loss for loss in losses[(len(losses) - 1) // 2 : len(losses) * 3 // 4 + 1] if loss > losses[0]), None)
    limit = math.inf if usual is None or len(losses) < 4 else losses[0] + 10 * (usual - losses[0])
    worst = max([*(loss for loss in losses if loss <= limit), *(goal.loss(record.value) for record in kept)])
    return goal.loss(losses[0]), goal.loss(worst)


def _results(findings: Findings) -> list[TrialRecord]:
    return list(filter(has_result, findings.records))


def _markers(records: Sequence[TrialRecord], x: Coordinate, y: Coordinate, name: str, marker: dict[str, Any]) -> Trace:
    return {
        "x": list(map(x, records)),
        "y": list(map(y, records)),
        "mode": "markers",
        "marker": marker,
        "name": _text(name),
        "showlegend": bool(name),
        "customdata": [record.number for record in records],
        "hovertext": list(map(_describe, records)),
        "hoverinfo": "text",
    }


def _steps(x: list[Any], y: list[Any]) -> Trace:
    line = {"shape": "hv", "color": "--faint", "width": 1.5}
    return {"x": x, "y": y, "mode": "lines", "showlegend": False, "line": line, "hoverinfo": "skip"}


def _figure(traces: list[Trace], across: dict[str, Any], up: dict[str, Any], notes: list[str]) -> Figure:
    for axis, name in ((across, "x"), (up, "y")):
        if axis["type"] == "log":
            axis.setdefault("tickvals", _log_ticks([value for trace in traces for value in trace[name]]))
    return {"data": [trace for trace in traces if trace["x"]], "xaxis": across, "yaxis": up, "note": " ".join(notes)}


def _log_ticks(values: Sequence[float]) -> list[float]:
    """plotly.js would label the ticks between powers of ten with bare digits."""
    low, high = math.log10(min(values, default=1)), math.log10(max(values, default=1))
    digits = (1, 2, 3, 5, 7) if high - low < 1 else (1, 3) if high - low < 4 else (1,)
    return [float(f"{digit}e{power}") for power in range(math.floor(low), math.ceil(high) + 1) for digit in digits]


def _axis(title: str, log: bool = False) -> dict[str, Any]:
    return {"title": {"text": _text(title)}} | ({"type": "log", "tickformat": "~g"} if log else {"type": "linear"})


def spread(items: Sequence[Item], limit: int) -> Sequence[Item]:
    if len(items) <= limit:
        return items
    return [items[round(i * (len(items) - 1) / (limit - 1))] for i in range(limit)]


def _about_sample(shown: int, total: int) -> list[str]:
    return [f"A sample of {shown:,} of the {total:,} trials."] if shown < total else []


def _count(trials: int) -> str:
    return "1 trial is" if trials == 1 else f"{trials:,} trials are"


def _describe(record: TrialRecord) -> str:
    result = record.outcome if record.value is None else f"{record.value:.5g}"
    lines = [f"{key}={spelled(value)}" for key, value in list(record.params.items())[:6]]
    return "<br>".join([f"trial {record.number}: {result}", *(_text(line) for line in lines if len(line) < 120)])


def _text(text: str) -> str:
    """plotly.js reads some tags in any label."""
    return html.escape(text, quote=False)
