"""Samplers that ignore results: a sequence of points for each group, entered where the group left off."""

import itertools
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence

from sweeps.errors import SpecError
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler, seeded
from sweeps.search.samplers.grid import GridSampler
from sweeps.search.samplers.window import from_cube

MOST_FORBIDDEN_DRAWS = 20_000
MOST_STALE_DRAWS = 100


class SequenceSampler(Sampler):
    """One sequence dealt round the groups would confine each to a part of the range, and fake a trend across them."""

    def __init__(self, repeats_nothing: bool = False) -> None:
        self.repeats_nothing = repeats_nothing
        self._points: dict[Group, Iterator[Sequence[float]]] = {}
        self._untried = GridSampler()

    @abstractmethod
    def points(self, group: Group, start: int) -> Iterator[Sequence[float]]:
        """The group's endless sequence in the unit cube, from its `start`th point."""

    def suggest(self, group: Group) -> Params | None:
        resumed = group not in self._points and group.drawn > 0
        if group not in self._points:
            self._points[group] = self.points(group, group.drawn)
        finite = group.sweep.space.is_finite
        # Forbidden points made the sequence run ahead of the count of trials, so a resumed one first meets old points.
        patience = MOST_STALE_DRAWS if self.repeats_nothing or not finite else 0
        patience += group.drawn if resumed and not finite else 0
        stale = None
        for point in itertools.islice(self._points[group], MOST_FORBIDDEN_DRAWS + patience):
            params = group.settle(from_cube(group, point))
            if params is None:
                continue
            if group.is_new(params):
                return params
            stale, patience = params, patience - 1
            if patience < 0:
                break
        if stale is not None and not self.repeats_nothing:
            return stale
        if finite:
            return self._untried.suggest(group)
        if stale is None and not group.sweep.compare and not group.tried:
            rules = "; ".join(group.sweep.space.constraints)
            raise SpecError(f"None of {MOST_FORBIDDEN_DRAWS:,} random settings satisfies the constraints: {rules}")
        return None


class RandomSampler(SequenceSampler):
    def points(self, group: Group, start: int) -> Iterator[Sequence[float]]:
        for index in itertools.count(start):
            generator = seeded(group.sweep, "random", group.compared, index)
            yield [generator.random() for _ in group.free]


class QmcSampler(SequenceSampler):
    def points(self, group: Group, start: int) -> Iterator[Sequence[float]]:
        from scipy.stats import qmc

        sobol = qmc.Sobol(max(len(group.free), 1), rng=seeded(group.sweep, "qmc", group.compared).getrandbits(32))
        if start:
            sobol.fast_forward(start)
        while True:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The balance properties")
                block = sobol.random(64)
            yield from block[:, : len(group.free)].tolist()
