"""The runs of one setting: one for each of `seeds`, and for each listed value of a seed or fold in the space."""

import itertools
import math
import random
from collections.abc import Hashable
from typing import Any

from sweeps.core.values import identity
from sweeps.definition import ranking
from sweeps.definition.expressions import names_in
from sweeps.definition.space import Choice, Searched, reads
from sweeps.definition.sweep import Sweep

SEED_LIMIT = 2**31  # every framework takes a seed below this


class Seeds:
    """Every setting gets the same ones, in the same order, so that luck does not tell settings apart."""

    def __init__(self, sweep: Sweep, first: int) -> None:
        self.first = first
        space = sweep.space
        ruled = {name for rule in space.constraints for name in names_in(rule)}
        ruled.update(name for other in space.searched.values() for name in reads(other))
        named = {k: p for k in ranking.seed_keys(sweep) if not (p := space.searched[k]).when and k not in ruled}
        self._listed = {key: grid for key, p in named.items() if (grid := _listed(p, sweep.sampler.kind == "grid"))}
        # With nothing else to search, drawing seeds is what the sweep is for.
        is_alone = space.searched.keys() <= {*named, *sweep.compare}
        self._drawn = {} if is_alone else {key: p for key, p in named.items() if key not in self._listed}
        self.keys = (*self._listed, *self._drawn)
        self._cells = math.prod(map(len, self._listed.values()))
        self.count = self._cells * sweep.seeds
        self._fresh = sweep.seeds

    def values(self, run: int) -> dict[str, Any]:
        """Of the seed keys, in a setting's `run`th run."""
        cell = next(itertools.islice(itertools.product(*self._listed.values()), run % self._cells, None))
        generator = random.Random(run // self._cells)
        drawn = {key: parameter.from_unit(generator.random()) for key, parameter in self._drawn.items()}
        return dict(zip(self._listed, cell, strict=True)) | drawn

    def run(self, params: dict[str, Any], run: int) -> tuple[dict[str, Any], int]:
        """Its parameters and its seed. Those from `count` on are for repeats."""
        offset = run // self._cells if run < self.count else self._fresh + run - self.count
        return params | self.values(run), (self.first + offset) % SEED_LIMIT

    def mark(self, params: dict[str, Any], seed: int) -> Hashable:
        """Tells the runs of one setting apart."""
        return seed, *(identity(params.get(key)) for key in self._listed)


def _listed(parameter: Searched, is_grid: bool) -> tuple[Any, ...]:
    grid = parameter.grid() or ()
    return grid if is_grid or isinstance(parameter, Choice) or len(grid) <= ranking.MOST_LISTED_SEEDS else ()
