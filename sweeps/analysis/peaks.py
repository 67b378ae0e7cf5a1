"""How high each cell's best settings reach, and where they lie: as draws, since the trials only come near."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.axes import Dimension, axis_of
from sweeps.analysis.cells import Cell, cell_of, score, searched_role, size_keys, tuned_keys
from sweeps.analysis.regression import Array, Points, draw_function
from sweeps.analysis.samples import Sample, take_samples
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.ranking import seed_id, seed_keys
from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import Sweep

MAX_CELLS = 200
MAX_TRIALS = 2000
_FIT_TRIALS = 160  # in one fit, whose cost grows with the cube
_FIT_CELLS = 20
_MAX_COUPLED = 4  # with more numbers than this, each one's best value is taken not to depend on the others
_MAIN_POINTS = 25
_OTHER_POINTS = 11
_SKEWS = (0.5, 1.2)
_SHAPE_ERROR = 1.0  # as a share of the lopsidedness. Set by benchmarks/interval_coverage.py
_MARGIN = 0.15  # how far beyond the values tried a peak is looked for, as a share of their range

Row = tuple[int, Mapping[str, Any]]  # a cell's index in its fit, and some settings


@dataclass(frozen=True)
class Peak:
    heights: Array  # scores: more is better
    places: dict[str, Array]  # the best value of each number whose trials lie on both sides of it
    errors: dict[str, Array]  # to add to `places`, from misjudging a lopsided shape. All cells err alike


def find_peaks(sweep: Sweep, cells: Mapping[Cell, Sequence[TrialRecord]]) -> dict[Cell, Peak]:
    """The peaks of those cells that have enough trials to say anything. Cells with few trials share a fit."""
    samples = take_samples(sweep, cells) if len(cells) <= MAX_CELLS else {}
    dimensions = _dimensions(sweep, list(samples.values()))
    if not dimensions:
        return {}
    main = _main(sweep, dimensions)
    limit = min(_FIT_TRIALS, MAX_TRIALS // len(samples))
    usable = [
        (cell, one.thinned(dimensions, limit)) for cell, one in samples.items() if not main or one.tried(main)[1:]
    ]
    total = sum(len(sample.results) for _, sample in usable)
    fits = min(len(usable), math.ceil(max(total / _FIT_TRIALS, len(usable) / _FIT_CELLS)))
    peaks: dict[Cell, Peak] = {}
    for i in range(fits):
        part = dict(usable[i * len(usable) // fits : (i + 1) * len(usable) // fits])
        peaks.update(zip(part, _Surface(sweep, list(part.values())).peaks(seed=i), strict=False))
    return peaks


def _dimensions(sweep: Sweep, samples: Sequence[Sample]) -> list[Dimension]:
    results = [record for sample in samples for record in sample.results]
    dimensions = [axis_of(sweep, key, results) for key in tuned_keys(sweep)]
    return [one for one in dimensions if any(sample.tried(one)[1:] for sample in samples)]


def _main(sweep: Sweep, dimensions: Sequence[Dimension]) -> Dimension | None:
    """The number whose best value is each cell's own, however few the trials."""
    numbers = [one for one in dimensions if one.numeric]
    lr = next((one for one in numbers if one.key == searched_role(sweep, "lr") and one.log), None)
    return lr or (numbers[0] if len(numbers) == 1 else None)


class _Surface:
    """One fit of the objective in several cells, read along lines through each cell's winner."""

    def __init__(self, sweep: Sweep, samples: Sequence[Sample]) -> None:
        self._sweep, self._samples = sweep, samples
        self._observed = [(i, record) for i, sample in enumerate(samples) for record in sample.results]
        self._dimensions = _dimensions(sweep, samples)
        self._numbers = [one for one in self._dimensions if one.numeric]
        self._main = _main(sweep, self._dimensions)
        self._wanted: dict[tuple[int, Cell], tuple[int, Row]] = {}

        # More terms, as far as the trials can carry them: a best value for each cell, then ridges between numbers.
        varied = [one for one in self._numbers if all(len(sample.tried(one)) != 1 for sample in samples)]
        terms = len(samples) * (1 + len(varied)) + len(self._dimensions)
        has_room = terms <= 0.7 * len(self._observed) or len(samples) == 1
        self._own = [one for one in self._numbers if one is self._main or (has_room and one in varied)]
        pairs = list(itertools.combinations(self._own, 2))
        has_room = len(self._own) <= _MAX_COUPLED and terms + len(pairs) <= 0.5 * len(self._observed)
        self._pairs = pairs if has_room else []

    def peaks(self, seed: int) -> list[Peak]:
        """One for each cell, or none if the trials are too few."""
        readers = [self._plan(i) for i in range(len(self._samples))]
        tops = [max(score(self._sweep, record.value) for record in sample.results) for sample in self._samples]
        drops = np.array([tops[i] - score(self._sweep, record.value) for i, record in self._observed])
        rows = [*((i, record.params) for i, record in self._observed), *(row for _, row in self._wanted.values())]
        drawn = draw_function(self._points(rows), drops, self._shared_seeds(), seed)
        return [] if drawn is None else [read(drawn, top) for read, top in zip(readers, tops, strict=True)]

    def _want(self, i: int, changes: Mapping[str, Any]) -> int:
        """The row of the draws that will hold the score of the cell's winner with these changes."""
        params = {**self._samples[i].won.params, **changes}
        point = i, cell_of(params, (one.key for one in self._dimensions))
        return self._wanted.setdefault(point, (len(self._wanted), (i, params)))[0]

    def _plan(self, i: int) -> Callable[[Array, float], Peak]:
        """Asks for the points that a cell needs, and returns what reads its peak from their draws."""
        sample, at_winner = self._samples[i], self._want(i, {})
        active = [one for one in self._dimensions if one.key in sample.won.params]
        grids = {one.key: self._grid(one, sample) for one in active if one.numeric}
        lines = {
            one.key: [self._want(i, {one.key: one.unstretch(place)}) for place in grids[one.key].tolist()]
            for one in active
            if one.numeric and (one in self._own or self._is_continuous(one))
        }
        options = {
            one.key: [self._want(i, {one.key: value}) for value in _options(one, sample)]
            for one in active
            if not self._is_continuous(one)
        }
        own = [one for one in active if one in self._own]
        bends = {pair: self._stencil(i, pair) for pair in itertools.product(own, own) if self._pairs}

        def read(drawn: Array, top: float) -> Peak:
            heights = top + drawn[at_winner]
            for one in active:
                if one.key in options:
                    highest = drawn[options[one.key]].max(axis=0)
                else:
                    highest = _highest(grids[one.key], drawn[lines[one.key]], self._bounds(one))
                heights = heights + np.maximum(highest - drawn[at_winner], 0)
            found = ((one, _locate(one, grids[one.key], drawn[lines[one.key]], sample)) for one in own)
            places = {one: place for one, place in found if place is not None}
            curvatures = {pair: np.array([1, -1, -1, 1]) @ drawn[rows] for pair, rows in bends.items()}
            places = _follow_ridge(places, curvatures, sample.won.params)
            # The more trials lie near the top, the less its shape further down matters.
            near = sorted(score(self._sweep, record.value) for record in sample.results)[-12 * max(len(own), 1) :]
            usual_drop = top - np.median(near)
            shared = _SHAPE_ERROR * np.random.default_rng(4).standard_normal(len(heights))
            values, errors = {}, {}
            for one, place in places.items():
                error = shared * _lopsidedness(grids[one.key], drawn[lines[one.key]].mean(axis=1), usual_drop)
                values[one.key] = np.exp(place) if one.log else place
                errors[one.key] = values[one.key] * np.expm1(error) if one.log else error
            return Peak(heights, values, errors)

        return read

    def _stencil(self, i: int, pair: tuple[Dimension, Dimension]) -> list[int]:
        """Four points around the winner that give the second derivative along two numbers, or twice along one."""
        rows = []
        for signs in itertools.product((1, -1), repeat=2):
            places = {one: one.stretch(self._samples[i].won.params[one.key]) for one in pair}
            for one, sign in zip(pair, signs, strict=True):
                places[one] += sign * _MARGIN / 2 * one.width
            rows.append(self._want(i, {one.key: one.unstretch(place) for one, place in places.items()}))
        return rows

    def _grid(self, dimension: Dimension, sample: Sample) -> Array:
        """Evenly spaced places, a little beyond the values tried or up to a failure.

        Beyond a winner that is the outermost trial they go on to the end of the range, as the peak may.
        """
        tried = [dimension.stretch(value) for value in sample.tried(dimension)]
        margin = _MARGIN * (max(tried) - min(tried) or dimension.width)
        below, above = sample.walls(dimension)
        won, (lowest, highest) = dimension.stretch(sample.won.params[dimension.key]), self._bounds(dimension)
        low = min(min(tried) - margin, lowest if won == min(tried) else math.inf)
        high = max(max(tried) + margin, highest if won == max(tried) else -math.inf)
        low, high = (end if wall is None else dimension.stretch(wall) for end, wall in ((low, below), (high, above)))
        return np.linspace(low, high, _MAIN_POINTS if dimension is self._main else _OTHER_POINTS)

    def _bounds(self, dimension: Dimension) -> tuple[float, float]:
        """The places between which the sweep could have found its best."""
        parameter = self._sweep.space.parameters[dimension.key]
        low, high = dimension.values[0], dimension.values[-1]
        if isinstance(parameter, Range) and (parameter.low > 0 or not dimension.log):
            low, high = min(low, parameter.low), max(high, parameter.high)
        return dimension.stretch(low), dimension.stretch(high)

    def _is_continuous(self, dimension: Dimension) -> bool:
        """A grid of learning rates counts: a key that moves the best one between two points is not worse for that."""
        parameter, count = self._sweep.space.parameters[dimension.key], len(dimension.values)
        stepped = isinstance(parameter, Range) and (parameter.integer or parameter.step) and count < _MAIN_POINTS
        fine_lr_grid = dimension.key == self._sweep.roles.get("lr") and count > 3  # three cannot show what lies between
        return dimension.numeric and (fine_lr_grid or not (isinstance(parameter, Choice) or stepped))

    def _shared_seeds(self) -> Array | None:
        """Which values share a cell and a seed. Only a second seed can show whether that matters."""
        keys = seed_keys(self._sweep)
        labels = [(i, seed_id(record, keys)) for i, record in self._observed]
        if len({seed_id(record, keys) for _, record in self._observed if record.kind != "imported"}) < 2:
            return None
        return np.array([[label == other for other in dict.fromkeys(labels)] for label in labels], float)

    def _points(self, rows: Sequence[Row]) -> Points:
        """A parabola along each number. Each cell has its own level, and its own best place along some numbers."""
        cells, main = np.array([i for i, _ in rows]), self._main
        member = np.eye(cells.max() + 1)[cells]
        places = {one: np.array([one.encode(params.get(one.key)) for _, params in rows]) for one in self._dimensions}
        common = [member, *(places[one] * places[other] for one, other in self._pairs)]
        for one in self._dimensions:
            if one is not main:
                common += [member * places[one] if one in self._own else places[one], places[one] ** 2]
        curves: list[list[Array]] = [[]]
        if main:
            place = places[main]
            curves = [[member * place, place**2]]
            if main.log:
                # Too high a learning rate does harm much faster than too low a one. exp(k x) - k x peaks like that.
                curves += [[member * np.exp(skew * min(main.width, 12) * place), place] for skew in _SKEWS]
        # Curves at different sizes lie side by side, so one misfit for both would drag their peaks together.
        keys = [*size_keys(self._sweep), self._sweep.roles.get("batch_size", "")]
        sizes = [cell_of(sample.won.params, keys) for sample in self._samples]
        families = np.array([sizes.index(size) for size in sizes])[cells]
        return Points([np.hstack([*common, *one]) for one in curves], np.hstack([*places.values()]), cells, families)


def _options(dimension: Dimension, sample: Sample) -> list[Any]:
    """The values that could be the cell's best."""
    failed = {identity(record.params.get(dimension.key)) for record in sample.stopped}
    failed -= {*map(identity, sample.tried(dimension))}
    return [value for value in dimension.values if identity(value) not in failed]


def _vertices(grid: Array, curves: Array) -> tuple[Array, Array]:
    """Each column's highest point between the rows of an even grid: its place, and its height."""
    columns = np.arange(curves.shape[1])
    top = curves.argmax(axis=0)
    middle = top.clip(1, len(curves) - 2)
    left, centre, right = (curves[middle + step, columns] for step in (-1, 0, 1))
    bend = 2 * centre - left - right
    offset = np.divide(right - left, 2 * bend, out=np.zeros_like(bend), where=(top == middle) & (bend > 0))
    return grid[top] + offset * (grid[1] - grid[0]), curves[top, columns] + offset * (right - left) / 4


def _highest(grid: Array, curves: Array, bounds: tuple[float, float]) -> Array:
    """Each column's greatest height within the bounds."""
    places, heights = _vertices(grid, curves)
    inside = curves[(grid >= bounds[0]) & (grid <= bounds[1])].max(axis=0, initial=-np.inf)
    return np.where((places >= bounds[0]) & (places <= bounds[1]), heights, inside)


def _lopsidedness(grid: Array, curve: Array, drop: float) -> float:
    """How far the peak lies from the middle of the places that come within `drop` of it."""
    top = int(curve.argmax())
    level = max(curve[top] - drop, curve[0], curve[-1])
    left = np.interp(level, np.maximum.accumulate(curve[: top + 1]), grid[: top + 1])
    right = np.interp(level, np.maximum.accumulate(curve[top:][::-1]), grid[top:][::-1])
    return float(abs((left + right) / 2 - _vertices(grid, curve[:, None])[0][0]))


def _locate(dimension: Dimension, grid: Array, curves: Array, sample: Sample) -> Array | None:
    found = _vertices(grid, curves)[0]
    tried = [dimension.stretch(value) for value in sample.tried(dimension)]
    open_ended = np.zeros(len(found), dtype=bool)
    random = np.random.default_rng(sample.won.number)
    for wall, last, end in zip(sample.walls(dimension), (min(tried), max(tried)), grid[[0, -1]], strict=True):
        if wall is None:
            open_ended |= (found - last) * np.sign(end - last) >= 0.99 * _MARGIN * (max(tried) - min(tried))
        else:  # the cliff is anywhere between the last result and the first failure
            cliff = last + (end - last) * random.random(len(found))
            found = np.minimum(found, cliff) if end > last else np.maximum(found, cliff)
    return None if open_ended.mean() > 0.25 else found


def _follow_ridge(
    places: dict[Dimension, Array], curvatures: Mapping[tuple[Dimension, Dimension], Array], start: Mapping[str, Any]
) -> dict[Dimension, Array]:
    """Each place is the best with the other numbers as in the winner. A Newton step gives their best together."""
    if len(places) < 2 or not curvatures:
        return places
    draws = np.array([[curvatures[one, other] for other in places] for one in places])
    hessian = np.where(abs(draws.mean(axis=2)) > 2 * draws.std(axis=2), draws.mean(axis=2), 0)
    bends = -hessian.diagonal()
    if bends.min() <= 0 or np.linalg.eigvalsh(-hessian / np.sqrt(np.outer(bends, bends))).min() < 0.1:
        return places
    origin = np.array([[one.stretch(start[one.key])] for one in places])
    widths = np.array([[one.width] for one in places])
    steps = np.linalg.solve(-hessian / bends[:, None], (np.array(list(places.values())) - origin) / widths)
    return dict(zip(places, origin + steps * widths, strict=True))
