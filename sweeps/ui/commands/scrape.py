"""`sweep scrape`: what the reader finds in a log."""

import gc
import json
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweeps.core import strict_json
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.ui.options import AsJson

if TYPE_CHECKING:
    from sweeps.core.job import Pattern
    from sweeps.metrics import Scrape, Series

_SPARKS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 20
_SHOWN_SETTINGS = 12
_ENCODED_AT_ONCE = 10_000


def scrape(
    log: Annotated[str, typer.Argument(help="A log, CSV, JSON Lines or TensorBoard file, a folder, or - for stdin.")],
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Show only the series that this means.")] = None,
    sweep: Annotated[Path | None, typer.Option(metavar="FILE", help="Score the log as this sweep file would.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of the log, if it is guessed wrong.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the metrics and settings that a sweep would read in a log."""
    from sweeps.core.objective import Objective
    from sweeps.metrics import scoring
    from sweeps.metrics.read_file import scrape_packed

    objective = None
    patterns: tuple[Pattern, ...] = ()
    if sweep:
        from sweeps.sweep_file.load import read_scoring

        objective, patterns, files = read_scoring(sweep)
        metric = metric or objective.metric
        if files:
            print(
                f"warning: a trial also reads metrics.files ({', '.join(files)}), whose series come before the "
                f"console's. Only {log} is read here",
                file=sys.stderr,
            )
    gc.set_threshold(100_000)  # reading makes millions of short-lived tuples, and no cycles worth a search
    found = scrape_packed(log, patterns, encoding, [metric] if metric else [])
    for warning in found.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    score: dict[str, Any] = {}
    if metric is not None:
        series = _resolve(found, metric)
        for warning in found.other_readings(metric):
            print(f"warning: {warning}", file=sys.stderr)
        found = replace(found, series=[series])
        scored = replace(objective or Objective(metric), metric=series.name)
        value = scoring.score({series.name: series.values}, [scored]).value if found.outcome == "ok" else None
        score = {"series": series.name, "aggregate": scored.aggregate, "value": value}
    if as_json:
        _print_json(found, score)
    else:
        _print_series(found, objective.maximize if objective else None)
        _print_verdict(found, score)


def _resolve(found: "Scrape", metric: str) -> "Series":
    by_name = {series.name: series for series in found.series}
    names = found.match(metric)
    if len(names) == 1:
        return by_name[names[0]]
    listed = "".join(f"\n  {name}    from: {by_name[name].example[:100]}" for name in names or by_name)
    if names:
        raise SpecError(f"{metric!r} matches several series. Name one of:{listed}")
    seen = f"The series are:{listed}" if listed else "No series was found."
    raise SpecError(f"no series matches {metric!r}.{did_you_mean(metric, by_name)} {seen}")


def _print_json(found: "Scrape", score: dict[str, Any]) -> None:
    """A series at a time, and by the fast encoder where it can: a log may hold millions of values."""
    document: dict[str, Any] = found.to_json() | ({"score": score} if score else {})
    all_series: Any = document.pop("series")
    sys.stdout.write(strict_json.dumps(document)[:-1] + ', "series": [')
    written: dict[str, tuple[Any, str]] = {}  # the series of one line share their counters
    for index, series in enumerate(all_series):
        for key, value in series.items():
            if key == "values" or key not in written or written[key][0] != value:
                written[key] = (value, _encoded(value))
        sys.stdout.write(", {" if index else "{")
        sys.stdout.write(", ".join(f'"{key}": {written[key][1]}' for key in series) + "}")
    print("]}")


def _encoded(value: Any) -> str:
    if value is None or isinstance(value, str):
        return json.dumps(value)
    pieces = []
    for start in range(0, len(value), _ENCODED_AT_ONCE):
        numbers = list(value[start : start + _ENCODED_AT_ONCE])
        try:
            pieces.append(json.dumps(numbers, allow_nan=False)[1:-1])
        except ValueError:
            pieces.append(strict_json.dumps(numbers)[1:-1])
    return f"[{', '.join(pieces)}]"


def _sparkline(values: list[float]) -> str:
    width = min(len(values), _SPARK_WIDTH)
    shown = [values[(len(values) - 1) * index // max(1, width - 1)] for index in range(width)]
    finite = [value / 2 for value in shown if math.isfinite(value)] or [0]  # halved, so that the span is finite
    low, span = min(finite), max(finite) - min(finite) or 1
    return "".join(_SPARKS[round((value / 2 - low) / span * 7)] if math.isfinite(value) else "!" for value in shown)


def _best(series: "Series", maximize: bool | None) -> str:
    from sweeps.metrics.vocabulary import is_better_high

    finite = list(filter(math.isfinite, series.values))
    if not finite:
        return "-"
    if is_better_high(series.name) if maximize is None else maximize:
        return f"{max(finite):.6g} (max)"
    return f"{min(finite):.6g} (min)"


def _print_series(found: "Scrape", maximize: bool | None) -> None:
    """Without rich, which takes longer to import than a small log takes to read."""
    import shutil

    if not found.series:
        print("No series found. `metrics.patterns` in a sweep file reads what the reader cannot.")
        return
    rows = [("series", "count", "last", "best", "trend", "from")]
    for series in found.series:
        last = f"{series.values[-1]:.6g} {series.unit or ''}".replace(" %", "%")
        cells = (series.name, str(len(series.values)), last, _best(series, maximize), _sparkline(series.values))
        rows.append((*cells, " ".join(series.example.split())))
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(5)]
    room = shutil.get_terminal_size().columns - sum(widths) if sys.stdout.isatty() else 160
    for index, (*cells_, example) in enumerate(rows):
        line = "".join(cell.ljust(width) for cell, width in zip(cells_, widths, strict=True))
        if room >= 50:
            _print(line + _shortened(example, room))
        else:
            _print(line.rstrip() + (f"\n    {_shortened(example, room + sum(widths) - 4)}" if index else ""))


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _print_verdict(found: "Scrape", score: dict[str, Any]) -> None:
    from sweeps.metrics.vocabulary import is_setting

    print()
    if found.config and not score:
        keys = sorted(found.config, key=lambda key: not is_setting(key))
        shown = ", ".join(_shortened(f"{key}={found.config[key]}", 40) for key in keys[:_SHOWN_SETTINGS])
        more = len(keys) - _SHOWN_SETTINGS
        _print(f"settings: {shown}" + (f" and {more} more (see --json)" if more > 0 else ""))
    _print(f"outcome: {found.outcome}" + (f" ({found.failure})" if found.failure else ""))
    if score and score["value"] is not None:
        _print(f"score: {score['value']} ({score['aggregate']} of {score['series']})")
    elif score:
        print("score: none, as " + ("the last value is not finite" if found.outcome == "ok" else "the run failed"))


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
