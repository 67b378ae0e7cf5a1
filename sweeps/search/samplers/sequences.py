"""Samplers that ignore results: a sequence of points for each group, entered where the group left off."""

import itertools
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

from sweeps.core.errors import SpecError
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler, seeded
from sweeps.search.samplers.grid import GridSampler
from sweeps.search.window import from_cube

MOST_FORBIDDEN_DRAWS = 20_000
MOST_PASSED_OVER = 30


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
        return self.draw(group)

    def draw(self, group: Group, avoid: Callable[[Params], bool] = lambda params: False) -> Params | None:
        """The next allowed point; it passes over a few that `avoid` dislikes."""
        finite = all(parameter.grid() for parameter in group.free.values())
        fresh_only = self.repeats_nothing or not finite
        patience = MOST_PASSED_OVER
        if group not in self._points:
            self._points[group] = self.points(group, group.drawn)
            # Forbidden points let the sequence run ahead of the count of trials, so it may first meet old ones.
            patience += group.drawn
        disliked = None
        for params in itertools.islice(self._allowed(group), patience):
            is_new = group.is_new(params)
            if (is_new or not fresh_only) and not avoid(params):
                return params
            if is_new or not self.repeats_nothing:
                disliked = params
        if disliked is None and finite:
            return self._untried.suggest(group)
        if disliked is None and not group.sweep.compare and not group.tried:
            rules = "; ".join(group.sweep.space.constraints)
            raise SpecError(f"None of {MOST_FORBIDDEN_DRAWS:,} random settings satisfies the constraints: {rules}")
        return disliked

    def _allowed(self, group: Group) -> Iterator[Params]:
        while True:
            draws = (from_cube(group, point) for point in itertools.islice(self._points[group], MOST_FORBIDDEN_DRAWS))
            params = next((params for params in map(group.settle, draws) if params is not None), None)
            if params is None:
                return
            yield params


class RandomSampler(SequenceSampler):
    def points(self, group: Group, start: int) -> Iterator[Sequence[float]]:
        for index in itertools.count(start):
            generator = seeded(group.sweep, "random", group.compared, index)
            yield [generator.random() for _ in group.free]


class QmcSampler(SequenceSampler):
    def points(self, group: Group, start: int) -> Iterator[Sequence[float]]:
        from scipy.stats import qmc

        sobol = qmc.Sobol(max(len(group.free), 1), seed=seeded(group.sweep, "qmc", group.compared).getrandbits(32))
        if start:
            sobol.fast_forward(start)
        while True:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The balance properties")
                block = sobol.random(64)
            yield from block[:, : len(group.free)].tolist()
