"""The page's figures, as plotly.js reads them. Each holds a bounded number of points, however long the sweep."""

import html
import math
import statistics
from collections.abc import Sequence
from typing import Any, TypeVar

from sweeps.analysis.axes import axis_of
from sweeps.analysis.cells import cell_of, label, score, searched_role, split
from sweeps.analysis.findings import Findings
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.ranking import has_result, is_evidence

Figure = dict[str, Any]
Item = TypeVar("Item")

MAX_GROUPS = 12
MAX_MARKERS = 1500
MAX_FAINT_CURVES = 60
MAX_CURVE_POINTS = 200
_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#475569")
_GREY, _RED = "#94a3b8", "#dc2626"


def curves(findings: Findings) -> Figure | None:
    """Each group's winner in bold, the user's variant dotted, and a sample of the other trials behind them."""
    sweep, winners = findings.sweep, findings.best[:MAX_GROUPS]
    drawn = [record for record in findings.records if len(record.curve) > 1 and not record.mismatch]
    if not drawn:
        return None
    counted = (unit for unit in ("epoch", "step") if all(getattr(r.curve[-1], unit) is not None for r in drawn))
    unit = next(counted, "position")

    def line(record: TrialRecord, name: str, **style: Any) -> dict[str, Any]:
        points = _spread(record.curve, MAX_CURVE_POINTS)
        return {
            "x": [getattr(point, unit) for point in points],
            "y": [_finite(point.value) for point in points],
            "mode": "lines",
            "line": style,
            "name": _text(name),
            "showlegend": bool(name),
            "hovertext": _describe(record),
            "hoverinfo": "text",
        }

    traces = [line(record, "", color="#dbe1ea", width=1) for record in _spread(drawn, MAX_FAINT_CURVES)]
    for i, best in enumerate(winners):
        traces.append(line(best.record, label(best.group) or "winner", color=_colour(i), width=2.5))
        if best.baseline and best.baseline is not best.record:
            traces.append(line(best.baseline, best.baseline.baseline or "", color=_colour(i), width=1.5, dash="dot"))
    figure = _figure(traces, _axis("value number" if unit == "position" else unit), _axis(sweep.objective.metric))
    _frame_y(figure, [point.value for best in winners for point in best.record.curve])
    return figure


def landscape(findings: Findings) -> Figure | None:
    """Every trial at its batch size and learning rate, with the fitted law and its two rivals."""
    sweep = findings.sweep
    lr, size = searched_role(sweep, "lr") or "", searched_role(sweep, "batch_size") or ""
    placed = [
        r for r in findings.records if is_evidence(r) and _positive(r.params.get(lr)) and _positive(r.params.get(size))
    ]
    results = _spread(list(filter(has_result, placed)), MAX_MARKERS)
    if not results:
        return None
    values = sorted((record.value or 0 for record in results), key=lambda value: score(sweep, value))
    ends = values[len(values) // 5], values[-1]  # the worst fifth would take the whole colour scale
    colours = {
        "size": 13,
        "color": [record.value for record in results],
        "colorscale": "Viridis",
        "reversescale": not sweep.objective.maximize,
        "cmin": min(ends),
        "cmax": max(ends),
        "colorbar": {"title": {"text": _text(sweep.objective.metric), "side": "right"}, "thickness": 12},
    }
    failed = _spread([record for record in placed if record.outcome not in ("complete", "pruned")], MAX_MARKERS)
    pruned = _spread([record for record in placed if record.outcome == "pruned"], MAX_MARKERS)
    won = [best.record for best in findings.best if lr in best.params and size in best.params][:MAX_MARKERS]
    layers = [
        (results, "", colours),
        (pruned, "pruned", {"symbol": "circle-open", "size": 8, "color": _GREY}),
        (failed, "failed", {"symbol": "x", "size": 9, "color": _RED}),
        (won, "winner", {"symbol": "circle-open", "size": 20, "color": "#0f172a"}),
    ]
    traces = [_markers(records, size, lr, name, marker) for records, name, marker in layers if records]
    across = _axis(size, log=True)
    if len(sizes := {record.params[size] for record in placed}) <= MAX_GROUPS:
        across["tickvals"] = sorted(sizes)
    return _figure([*traces, *_laws(findings)], across, _axis(lr, log=True))


def _laws(findings: Findings) -> list[dict[str, Any]]:
    scaling = findings.scaling
    if scaling is None:
        return []
    lawful = [one for one in scaling.optima if one.batch_size in scaling.fitted]
    size = statistics.geometric_mean(one.batch_size for one in lawful)
    lr = statistics.geometric_mean(one.lr for one in lawful)
    ends = [scaling.fitted[0], scaling.fitted[-1]]
    laws = [
        (f"fit, {scaling.exponent:.2f}", scaling.exponent, "solid"),
        ("linear", 1, "dash"),
        ("square root", 0.5, "dot"),
    ]
    return [
        {
            "x": ends,
            "y": [lr * (end / size) ** exponent for end in ends],
            "mode": "lines",
            "name": name,
            "line": {"dash": dash, "color": "#0f172a" if dash == "solid" else _GREY, "width": 2},
        }
        for name, exponent, dash in laws
    ]


def response(findings: Findings) -> Figure | None:
    """The objective against the learning rate, or else against the number that matters most."""
    sweep = findings.sweep
    results = list(filter(has_result, findings.records))
    keys = [searched_role(sweep, "lr"), *findings.importance, *sweep.space.searched]
    axes = (axis_of(sweep, key, results) for key in keys if key and key not in sweep.compare)
    axis = next((axis for axis in axes if axis.numeric), None)
    if axis is None:
        return None
    traces = _by_group(findings, [record for record in results if axis.key in record.params], axis.key)
    figure = _figure(traces, _axis(axis.key, axis.log), _axis(sweep.objective.metric))
    ranked = sorted((record.value or 0 for record in results), key=lambda value: score(sweep, value))
    _frame_y(figure, [*ranked[len(ranked) // 4 :], *(best.value for best in findings.best)], only_if_dwarfed=ranked)
    return figure


def front(findings: Findings) -> Figure | None:
    if not findings.speed.front:
        return None
    steps = _markers(_spread(findings.speed.front, MAX_MARKERS), None, None, "front", {"color": "#0f172a", "size": 4})
    steps |= {"mode": "lines+markers", "line": {"shape": "hv", "color": "#0f172a", "width": 1.5}}
    timed = [record for record in findings.records if has_result(record) and record.seconds > 0]
    return _figure([*_by_group(findings, timed, None), steps], _axis("seconds"), _axis(findings.sweep.objective.metric))


def importance(findings: Findings) -> Figure | None:
    if not findings.importance:
        return None
    keys, shares = zip(*reversed(list(findings.importance.items())[:MAX_GROUPS]), strict=True)
    bars = {"type": "bar", "orientation": "h", "x": shares, "y": [*map(_text, keys)], "showlegend": False}
    figure = _figure(
        [bars | {"marker": {"color": _colour(0)}}], _axis("") | {"tickformat": ".0%"}, _axis("") | {"type": "category"}
    )
    figure["layout"]["height"] = 80 + 30 * len(keys)
    return figure


def _by_group(findings: Findings, records: Sequence[TrialRecord], across: str | None) -> list[dict[str, Any]]:
    sweep, winners = findings.sweep, findings.best[:MAX_GROUPS]
    groups = split(sweep, records, sweep.compare)
    return [
        _markers(
            _spread(groups.get(cell_of(best.params, sweep.compare), []), MAX_MARKERS // len(winners)),
            across,
            None,
            label(best.group),
            {"color": _colour(i), "size": 9, "opacity": 0.85},
        )
        for i, best in enumerate(winners)
    ]


def _markers(
    records: Sequence[TrialRecord], across: str | None, up: str | None, name: str, marker: dict[str, Any]
) -> dict[str, Any]:
    """Two parameters against each other. Without `across` it is the trial's time, and without `up` its value."""
    return {
        "x": [record.params[across] if across else record.seconds for record in records],
        "y": [record.params[up] if up else record.value for record in records],
        "mode": "markers",
        "marker": marker,
        "name": _text(name),
        "showlegend": bool(name),
        "hovertext": [_describe(record) for record in records],
        "hoverinfo": "text",
    }


def _figure(traces: list[dict[str, Any]], across: dict[str, Any], up: dict[str, Any]) -> Figure:
    for axis, name in ((across, "x"), (up, "y")):
        if axis.get("type") == "log":
            axis.setdefault("tickvals", _log_ticks([value for trace in traces for value in trace[name]]))
    layout = {
        "xaxis": across,
        "yaxis": up,
        "height": 400,
        "margin": {"l": 50, "r": 10, "t": 10, "b": 40},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "font": {"family": "system-ui, sans-serif", "color": "#334155"},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": layout}


def _log_ticks(values: Sequence[float]) -> list[float]:
    """plotly.js would label the ticks between powers of ten with bare digits."""
    low, high = math.log10(min(values, default=1)), math.log10(max(values, default=1))
    digits = (1, 2, 3, 5, 7) if high - low < 1 else (1, 3) if high - low < 4 else (1,)
    return [float(f"{digit}e{power}") for power in range(math.floor(low), math.ceil(high) + 1) for digit in digits]


def _axis(title: str, log: bool = False) -> dict[str, Any]:
    axis = {"title": {"text": _text(title)}, "gridcolor": "#eef2f6", "zeroline": False, "automargin": True}
    return axis | {"type": "log", "tickformat": "~g"} if log else axis


def _frame_y(figure: Figure, values: Sequence[float], only_if_dwarfed: Sequence[float] = ()) -> None:
    """Show these values, whatever wild ones the figure also holds. A double click shows everything."""
    finite = list(filter(math.isfinite, values))
    if not finite or (room := max(finite) - min(finite)) == 0:
        return
    if not only_if_dwarfed or max(only_if_dwarfed) - min(only_if_dwarfed) > 20 * room:
        figure["layout"]["yaxis"]["range"] = [min(finite) - room / 10, max(finite) + room / 10]


def _spread(items: Sequence[Item], limit: int) -> Sequence[Item]:
    if len(items) <= limit:
        return items
    return [items[round(i * (len(items) - 1) / (limit - 1))] for i in range(limit)]


def _describe(record: TrialRecord) -> str:
    result = record.outcome or "running" if record.value is None else f"{record.value:.5g}"
    return f"trial {record.number}: {result}<br>{_text(label(record.params)[:200])}"


def _text(text: str) -> str:
    """plotly.js reads some tags in any label."""
    return html.escape(text, quote=False)


def _colour(i: int) -> str:
    return _COLOURS[i % len(_COLOURS)]


def _positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _finite(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None
