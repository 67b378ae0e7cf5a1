"""How high each cell's best settings reach, and at which learning rate: as draws, since the trials only come near."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.axes import Axis, axis_of
from sweeps.analysis.cells import Cell, cell_of, score, searched_role
from sweeps.analysis.regression import Array, Points, draw_function
from sweeps.analysis.samples import Sample, take_samples
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep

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


def find_peaks(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> dict[Cell, Peak]:
    """The peaks of those cells that have enough trials to say anything."""
    samples = take_samples(sweep, cells)
    if not 0 < len(samples) <= MAX_CELLS:
        return {}
    axes = _tuned_axes(sweep, list(samples.values()))
    lr = next((axis for axis in axes if axis.key == searched_role(sweep, "lr") and axis.log), None)
    numeric = [axis for axis in axes if axis.numeric]
    main = lr or (numeric[0] if len(numeric) == 1 else None)
    samples = {
        cell: sample.thinned(axes, max(8, MAX_TRIALS // len(samples)))
        for cell, sample in samples.items()
        if main is None or len(sample.tried(main)) > 1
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
    sweep: Sweep, samples: Sequence[Sample], scans: Sequence[Sequence[_Scan]], axes: Sequence[Axis], main: Axis | None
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
    drawn = draw_function(_points(sweep, rows, axes, main), drops, _seeds(observed))
    if drawn is None:
        return []
    return [(top + drawn[winners[i]], [top + drawn[line] for line in lines[i]]) for i, top in enumerate(tops)]


def _seeds(observed: Sequence[tuple[int, TrialRecord]]) -> Array | None:
    """Which values share a cell and a seed. Only repeats can show whether that matters."""
    if not any(record.kind == "repeat" for _, record in observed):
        return None
    labels = [(i, record.fingerprint or record.seed) for i, record in observed]
    return np.array([[label == other for other in dict.fromkeys(labels)] for label in labels], float)


def _tuned_axes(sweep: Sweep, samples: Sequence[Sample]) -> list[Axis]:
    results = [record for sample in samples for record in sample.results]
    axes = [axis_of(sweep, key, results) for key in sweep.space.searched]
    return [axis for axis in axes if any(len(sample.tried(axis)) > 1 for sample in samples)]


def _span(axis: Axis, sample: Sample, count: int, bounds: tuple[float, float] | None = None) -> list[float]:
    tried = [axis.stretch(value) for value in sample.tried(axis)]
    margin = _MARGIN * (max(tried) - min(tried))
    below, above = sample.walls(axis)
    low = axis.unstretch(min(tried) - margin) if below is None else below
    high = axis.unstretch(max(tried) + margin) if above is None else above
    if bounds:
        low, high = np.clip([low, high], *bounds).tolist()
    return [axis.unstretch(place) for place in np.linspace(axis.stretch(low), axis.stretch(high), count).tolist()]


def _is_continuous(sweep: Sweep, axis: Axis) -> bool:
    """A grid of learning rates counts: a key that moves the best one between two grid points is not worse for that."""
    parameter = sweep.space.parameters[axis.key]
    stepped = isinstance(parameter, Range) and (parameter.integer or parameter.step) and len(axis.values) < _LR_POINTS
    fine_lr_grid = axis.key == sweep.roles.get("lr") and len(axis.values) > 3  # three cannot show what lies between
    return axis.numeric and (fine_lr_grid or not (isinstance(parameter, Choice) or stepped))


def _scan(sweep: Sweep, axis: Axis, sample: Sample) -> _Scan:
    """The values within the sweep's range that could be the cell's best."""
    parameter = sweep.space.parameters[axis.key]
    if _is_continuous(sweep, axis):
        count = _LR_POINTS if axis.key == sweep.roles.get("lr") else _OTHER_POINTS
        bounds = (parameter.low, parameter.high) if isinstance(parameter, Range) else (axis.values[0], axis.values[-1])
        return _Scan(axis, _span(axis, sample, count, bounds))
    failed = {identity(record.params.get(axis.key)) for record in sample.stopped} - {*map(identity, sample.tried(axis))}
    return _Scan(axis, [value for value in axis.values if identity(value) not in failed])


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
    sizes = {i: identity(params.get(sweep.roles.get("batch_size", ""))) for i, params in reversed(rows)}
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


def _locate(scan: _Scan, curves: Array, sample: Sample) -> Array | None:
    grid = np.log(scan.values)
    found = np.interp(_vertices(curves)[0], np.arange(len(grid)), grid)
    tried = np.log(sample.tried(scan.axis))
    open_ended = np.zeros(len(found), dtype=bool)
    random = np.random.default_rng(sample.won.number)
    for wall, last, end in zip(sample.walls(scan.axis), (tried.min(), tried.max()), grid[[0, -1]], strict=True):
        if wall is None:
            open_ended |= found == end
        else:  # the cliff is anywhere between the last result and the first failure
            cliff = last + (end - last) * random.random(len(found))
            found = np.minimum(found, cliff) if end > last else np.maximum(found, cliff)
    return None if open_ended.mean() > 0.25 else found
