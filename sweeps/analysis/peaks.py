"""How high each cell's best settings reach, and at which learning rate: as draws, since the trials only come near."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.axes import Axis, axis_of
from sweeps.analysis.cells import Cell, cell_of, has_result, is_number, score, searched_role, settings_of, token, winner
from sweeps.analysis.regression import Array, Points, draw_function
from sweeps.records import TrialRecord
from sweeps.spec.space import Choice, Range
from sweeps.spec.sweep import Sweep

MAX_TRIALS = 160  # in one fit, whose cost grows with the cube
MAX_CELLS = 40
_LR_POINTS = 25
_OTHER_POINTS = 7
_SKEWS = (0.5, 1.2)
_MARGIN = 0.15  # how far beyond the values tried a peak is looked for, as a share of their range


@dataclass(frozen=True)
class Peak:
    heights: Array  # scores: more is better
    log_lrs: Array | None  # None unless the trials enclose the best learning rate


@dataclass(frozen=True)
class _Scan:
    """One parameter varied, and the others as in the cell's winner."""

    axis: Axis
    values: list[Any]


@dataclass(frozen=True)
class _Sample:
    everything: Sequence[TrialRecord]
    results: list[TrialRecord]
    won: TrialRecord


def find_peaks(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> dict[Cell, Peak]:
    """The peaks of those cells that have enough trials to say anything."""
    samples = {cell: sample for cell, records in cells.items() if (sample := _sample(sweep, records))}
    if not 0 < len(samples) <= MAX_CELLS:
        return {}
    axes = _tuned_axes(sweep, list(samples.values()))
    lr = next((axis for axis in axes if axis.key == searched_role(sweep, "lr") and axis.log), None)
    numeric = [axis for axis in axes if axis.numeric]
    main = lr or (numeric[0] if len(numeric) == 1 else None)
    samples = {
        cell: _thinned(sample, axes, max(8, MAX_TRIALS // len(samples)))
        for cell, sample in samples.items()
        if main is None or len(_tried(main, sample.results)) > 1
    }
    if not samples or not axes:
        return {}

    # The last of a cell's scans, if there is a learning rate, is for its place; the others are for the height.
    scans = [
        [_scan(sweep, axis, sample) for axis in axes if axis.key in sample.won.params]
        + ([_Scan(lr, _span(lr, sample, _LR_POINTS))] if lr else [])
        for sample in samples.values()
    ]
    drawn = _draw_scans(sweep, list(samples.values()), scans, axes, main)
    peaks = {}
    for (cell, sample), own, (at_winner, curves) in zip(samples.items(), scans, drawn, strict=False):
        log_lrs = _locate(own.pop(), curves.pop(), sample) if lr else None
        gains = (np.maximum(_top(sweep, scan, curve) - at_winner, 0) for scan, curve in zip(own, curves, strict=True))
        peaks[cell] = Peak(at_winner + sum(gains), log_lrs)
    return peaks


def _draw_scans(
    sweep: Sweep, samples: Sequence[_Sample], scans: Sequence[Sequence[_Scan]], axes: Sequence[Axis], main: Axis | None
) -> list[tuple[Array, list[Array]]]:
    """For each cell, draws of the score at its winner and along each scan. Empty if the trials are too few."""
    observed = [(i, record) for i, sample in enumerate(samples) for record in sample.results]
    tops = np.array([max(score(sweep, record.value) for record in sample.results) for sample in samples])
    drops = np.array([tops[i] - score(sweep, record.value) for i, record in observed])
    rows = [(i, record.params) for i, record in observed]
    places: dict[tuple[int, Cell], int] = {}

    def want(i: int, params: Mapping[str, Any]) -> int:
        point = i, cell_of(params, (axis.key for axis in axes))
        if point not in places:
            places[point] = len(places)
            rows.append((i, dict(params)))
        return places[point]

    winners = [want(i, sample.won.params) for i, sample in enumerate(samples)]
    lines = [
        [[want(i, {**sample.won.params, scan.axis.key: value}) for value in scan.values] for scan in scans[i]]
        for i, sample in enumerate(samples)
    ]
    drawn = draw_function(_points(sweep, rows, axes, main), -drops, drops)
    if drawn is None:
        return []
    return [(top + drawn[winners[i]], [top + drawn[line] for line in lines[i]]) for i, top in enumerate(tops)]


def _sample(sweep: Sweep, records: Sequence[TrialRecord]) -> _Sample | None:
    won = winner(sweep, records)
    # The very same value again is one run repeated, and no sign that there is no noise.
    distinct = {(settings_of(record), record.value): record for record in records if has_result(record)}
    return _Sample(records, list(distinct.values()), won) if won else None


def _tuned_axes(sweep: Sweep, samples: Sequence[_Sample]) -> list[Axis]:
    results = [record for sample in samples for record in sample.results]
    axes = [axis_of(sweep, key, results) for key in sweep.space.searched]
    return [axis for axis in axes if any(len(_tried(axis, sample.results)) > 1 for sample in samples)]


def _tried(axis: Axis, records: Sequence[TrialRecord]) -> list[Any]:
    return list({token(r.params[axis.key]): r.params[axis.key] for r in records if axis.key in r.params}.values())


def _thinned(sample: _Sample, axes: Sequence[Axis], limit: int) -> _Sample:
    """The trials nearest the winner, and an even spread of the rest. Choosing by value would hide the noise."""
    if len(sample.results) <= limit:
        return sample
    centre = _encode(axes, sample.won.params)
    ranked = sorted(sample.results, key=lambda record: math.dist(centre, _encode(axes, record.params)))
    spread = np.linspace(limit // 3, len(ranked) - 1, limit - limit // 3).round().astype(int)
    return _Sample(sample.everything, [*ranked[: limit // 3], *(ranked[i] for i in spread)], sample.won)


def _encode(axes: Sequence[Axis], params: Mapping[str, Any]) -> list[float]:
    return [number for axis in axes for number in axis.encode(params.get(axis.key))]


def _stopped(axis: Axis, sample: _Sample) -> Iterator[Any]:
    """The values at which trials diverged or were pruned."""
    for record in sample.everything:
        if record.outcome in ("diverged", "pruned") and axis.key in record.params:
            yield record.params[axis.key]


def _walls(axis: Axis, sample: _Sample) -> tuple[float | None, float | None]:
    """The nearest values below and above all results at which a trial did not get one."""
    tried = _tried(axis, sample.results)
    low, high = min(tried), max(tried)
    stopped = [value for value in _stopped(axis, sample) if is_number(value) and (value > 0 or not axis.log)]
    return max((v for v in stopped if v < low), default=None), min((v for v in stopped if v > high), default=None)


def _span(axis: Axis, sample: _Sample, count: int, bounds: Range | None = None) -> list[float]:
    tried = [axis.stretch(value) for value in _tried(axis, sample.results)]
    margin = _MARGIN * (max(tried) - min(tried))
    below, above = _walls(axis, sample)
    low = axis.unstretch(min(tried) - margin) if below is None else below
    high = axis.unstretch(max(tried) + margin) if above is None else above
    if bounds:
        low, high = min(max(low, bounds.low), bounds.high), max(min(high, bounds.high), bounds.low)
    return [axis.unstretch(place) for place in np.linspace(axis.stretch(low), axis.stretch(high), count).tolist()]


def _is_continuous(sweep: Sweep, axis: Axis) -> bool:
    parameter = sweep.space.parameters[axis.key]
    stepped = isinstance(parameter, Range) and (parameter.integer or parameter.step) and len(axis.values) < _LR_POINTS
    return axis.numeric and not isinstance(parameter, Choice) and not stepped


def _scan(sweep: Sweep, axis: Axis, sample: _Sample) -> _Scan:
    """The values that the sweep allows, and that could be the cell's best."""
    parameter = sweep.space.parameters[axis.key]
    if _is_continuous(sweep, axis):
        count = _LR_POINTS if axis.key == sweep.roles.get("lr") else _OTHER_POINTS
        return _Scan(axis, _span(axis, sample, count, parameter if isinstance(parameter, Range) else None))
    failed = {token(value) for value in _stopped(axis, sample)} - {*map(token, _tried(axis, sample.results))}
    return _Scan(axis, [value for value in axis.values if token(value) not in failed])


def _points(
    sweep: Sweep, rows: Sequence[tuple[int, Mapping[str, Any]]], axes: Sequence[Axis], main: Axis | None
) -> Points:
    """A parabola along each number. Each cell has its own level, and its own best place along the main axis."""
    cells = np.array([i for i, _ in rows])
    member = np.eye(cells.max() + 1)[cells]
    places = {axis.key: np.array([axis.encode(params.get(axis.key)) for _, params in rows]) for axis in axes}
    common = [member, *(places[axis.key] for axis in axes if axis is not main)]
    common += [places[axis.key] ** 2 for axis in axes if axis.numeric and axis is not main]
    curves: list[list[Array]] = [[]]
    if main:
        place = places[main.key]
        curves = [[member * place, place**2]]
        if main.key == sweep.roles.get("lr") and main.log:
            # Too high a learning rate does harm much faster than too low a one. exp(k x) - k x peaks like that.
            width = min(math.log(main.values[-1] / main.values[0]), 12)
            curves += [[member * np.exp(skew * width * place), place] for skew in _SKEWS]
    # Curves at different batch sizes lie side by side, so one misfit for both would drag their peaks together.
    sizes = {i: token(params.get(sweep.roles.get("batch_size", ""))) for i, params in reversed(rows)}
    families = np.array([list(sizes.values()).index(sizes[i]) for i in cells])
    return Points([np.hstack([*common, *curve]) for curve in curves], np.hstack(list(places.values())), cells, families)


def _vertices(curves: Array) -> tuple[Array, Array]:
    """Each column's highest point between evenly spaced rows: its place in rows, and its height."""
    columns = np.arange(curves.shape[1])
    top = curves.argmax(axis=0)
    middle = top.clip(1, len(curves) - 2)
    left, centre, right = (curves[middle + step, columns] for step in (-1, 0, 1))
    bend = 2 * centre - left - right
    offset = np.divide(right - left, 2 * bend, out=np.zeros_like(bend), where=(top == middle) & (bend > 0))
    return top + offset, curves[top, columns] + offset * (right - left) / 4


def _top(sweep: Sweep, scan: _Scan, curves: Array) -> Array:
    return _vertices(curves)[1] if _is_continuous(sweep, scan.axis) else curves.max(axis=0)


def _locate(scan: _Scan, curves: Array, sample: _Sample) -> Array | None:
    grid = np.log(scan.values)
    found = np.interp(_vertices(curves)[0], np.arange(len(grid)), grid)
    tried = np.log(_tried(scan.axis, sample.results))
    open_ended = np.zeros(len(found), dtype=bool)
    random = np.random.default_rng(sample.won.number)
    for wall, last, end in zip(_walls(scan.axis, sample), (tried.min(), tried.max()), grid[[0, -1]], strict=True):
        if wall is None:
            open_ended |= found == end
        else:  # the cliff is anywhere between the last result and the first failure
            cliff = last + (end - last) * random.random(len(found))
            found = np.minimum(found, cliff) if end > last else np.maximum(found, cliff)
    return None if open_ended.mean() > 0.25 else found
