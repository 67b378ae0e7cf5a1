"""Laws through one uncertain number for each cell, such as its best learning rate or its best loss.

A law is a straight line in the logarithm of each size, or a line bent by a power. The cells may lie further from it
than their own uncertainty explains, each by itself or all those of one size together: the runs of one model share its
quirks, however many token counts it ran with. That scatter and the bend are unknown, so the draws average over both.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.analysis.cells import cell_of
from sweeps.analysis.intervals import Interval
from sweeps.analysis.regression import Array, one_thread

Group = Mapping[str, Any]

_SCATTERS = np.array([0, *2.0 ** np.arange(-1, 22)])  # in units of the cells' own uncertainty
_NO_SCATTER = 0.4  # its odds against each size of scatter
_LARGEST_SCATTER = 0.8  # that a slope allows for, in logarithms
# Mixes of the variances of: a random walk in the logarithm of a size, each value of that size, and each cell.
_STRAYS = ((0, 1, 0), (0, 0.5, 0.5), (1, 0.25, 0), (1, 0.25, 0.05))


def central(draws: Array) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


@dataclass(frozen=True)
class LawFit:
    values: Array  # a row for each thing asked for, and a column for each draw
    scatter: Array  # of the known cells about their law, for each draw


class Design:
    """Cells as the terms of a law: a slope for each size, and a level for each combination of the other keys."""

    def __init__(self, groups: Sequence[Group], sizes: Sequence[str]) -> None:
        self.groups = groups
        self._others = [key for key in groups[0] if key not in sizes]
        self._strata = list(dict.fromkeys(cell_of(group, self._others) for group in groups))
        self._middle = {key: float(np.mean([math.log(group[key]) for group in groups])) for key in sizes}
        self.sizes: list[str] = []  # without those that have one value, or that follow from the others
        for key in sizes:
            terms = self._terms(groups, [*self.sizes, key])
            if np.linalg.matrix_rank(terms, tol=0.02) == terms.shape[1]:
                self.sizes.append(key)

    @property
    def freedom(self) -> int:
        return len(self.groups) - len(self.sizes) - len(self._strata)

    def reaches(self, group: Group) -> bool:
        """Whether the cells say anything of this one: its level was seen, and it moves only as they do."""
        if cell_of(group, self._others) not in self._strata:
            return False
        known, wanted = (self._terms(rows, list(self._middle)) for rows in (self.groups, [group]))
        basis = np.linalg.svd(known)[2][: len(self.sizes) + len(self._strata)]
        return bool(np.linalg.norm(wanted - wanted @ basis.T @ basis) < 0.05)

    def slope(self, key: str, draws: Array) -> LawFit | None:
        """The straight law's slope along one size; None if that size never moves without another."""
        rest = [other for other in self._middle if other != key]
        without = np.linalg.matrix_rank(self._terms(self.groups, rest), tol=0.02)
        if key not in self.sizes or without == len(self.sizes) + len(self._strata):
            return None
        terms = self._terms(self.groups, self.sizes)
        strays = np.pad(self._strays(self.groups, [key]), [(0, 0), (0, 1), (0, 1)])  # the slope itself has no scatter
        # Two values have no law to scatter about: their slope is just that from the one to the other.
        usual = _LARGEST_SCATTER if len({group[key] for group in self.groups}) > 2 else 0
        return _fit(terms[None], np.eye(terms.shape[1])[None, [self.sizes.index(key)]], draws, strays, usual)

    def predict(
        self,
        groups: Sequence[Group],
        draws: Array,
        usual: float,
        bends: Array | None = None,
        interact: bool = False,
        alone: bool = False,
    ) -> LawFit:
        """The values at other cells, with their scatter, which is taken to be seldom over `usual`.

        Each row of `bends` is an equally likely set of powers. With `alone`, each cell scatters by itself.
        """
        terms = self._terms([*self.groups, *groups], self.sizes)[None]
        if bends is not None:
            logs, powers = terms[:, :, : len(self.sizes)], np.where(bends == 0, 1e-9, bends)[:, None]
            levels = terms[:, :, len(self.sizes) :].repeat(len(bends), axis=0)
            terms = np.concatenate([np.expm1((powers * logs).clip(-30, 30)) / powers, levels], axis=2)
        for one, other in itertools.combinations(range(len(self.sizes)), 2) if interact else ():
            wider = np.concatenate([terms, terms[:, :, [one]] * terms[:, :, [other]]], axis=2)
            known = wider[0, : len(self.groups)]
            if np.linalg.matrix_rank(known, tol=0.01) == known.shape[1] <= len(known) - 2:
                terms = wider
        strays = np.eye(terms.shape[1])[None] if alone else self._strays([*self.groups, *groups], self.sizes)
        return _fit(terms[:, : len(self.groups)], terms[:, len(self.groups) :], draws, strays, usual)

    def _strays(self, groups: Sequence[Group], sizes: Sequence[str]) -> Array:
        """The ways in which cells may scatter about the law along one of these sizes, as covariances."""
        parts = [
            [np.minimum.outer(places, places) - places.min(), np.equal.outer(places, places), np.eye(len(groups))]
            for places in self._terms(groups, sizes).T[: len(sizes)]
        ]
        return np.concatenate([np.tensordot(_STRAYS, np.array(one), 1) for one in parts])

    def _terms(self, groups: Sequence[Group], sizes: Sequence[str]) -> Array:
        rows = [
            [math.log(group[key]) - self._middle[key] for key in sizes]
            + [cell_of(group, self._others) == stratum for stratum in self._strata]
            for group in groups
        ]
        return np.array(rows, float)


@one_thread
def _fit(known: Array, wanted: Array, draws: Array, strays: Array, usual: float) -> LawFit:
    """`draws` has a row for each known cell. `known` and `wanted` hold a matrix of terms for each shape of law.

    `strays` holds covariances of the scatter, over the known cells and then the wanted. The shapes take them in turn.
    """
    low, centres, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=1)
    unit = max(float(np.median(high - low)) / 3.92, 1e-6 * np.ptp(centres), 1e-12 * abs(centres).max(), 1e-300)
    # Half-way to equal weights: one cell that looks sharp by luck must not decide the law.
    errors = np.sqrt((((high - low) / 3.92 / unit) ** 2 + 1) / 2)
    scatters = _SCATTERS[: 2 + np.searchsorted(_SCATTERS, 2 * max(np.ptp(centres) / unit, usual / unit, 2))]
    # Turned like this, the cells are independent whatever the size of the scatter.
    seen = len(draws)
    spreads, turns = np.linalg.eigh(strays[:, :seen, :seen] / np.outer(errors, errors))
    turns = turns.swapaxes(1, 2) / errors
    kinds = np.arange(max(len(known), len(strays))) % len(strays)
    weights = (1 / (1 + scatters[:, None] ** 2 * spreads.clip(0)[:, None]))[kinds]  # shape, scatter, cell

    # Orthonormal terms make the shapes' restricted likelihoods comparable.
    known, triangle = np.linalg.qr(np.resize(known, (len(kinds), *known.shape[1:])))
    wanted = wanted @ np.linalg.pinv(triangle)
    off_the_law = np.eye(seen) - known[-1] @ known[-1].T
    visible = np.sqrt((strays[:, :seen, :seen] * off_the_law).sum((1, 2)).clip(0) / max(off_the_law.trace(), 1))
    for kind, turn in enumerate(turns):
        known[kinds == kind] = turn @ known[kinds == kind]
    weighted = known.swapaxes(1, 2)[:, None] * weights[:, :, None]  # shape, scatter, term, cell
    gram = weighted @ known[:, None]
    values = (turns @ (centres - centres.mean()) / unit)[kinds, None, :, None]
    misses = (values - known[:, None] @ np.linalg.solve(gram, weighted @ values))[..., 0]
    # As for Student's interval, each doubling of the whole error is equally likely, but only up to the usual scatter.
    odds = (_NO_SCATTER + scatters**2) / (1 + scatters**2) / (1 + (scatters * unit / max(usual, unit)) ** 4)
    logs = np.log(odds) + (np.log(weights).sum(2) - np.linalg.slogdet(gram)[1] - (weights * misses**2).sum(2)) / 2
    chances = np.exp(logs - logs.max())

    random = np.random.default_rng(0)
    picks = random.choice(chances.size, draws.shape[1], p=chances.ravel() / chances.sum())
    shapes, levels = np.unravel_index(picks, chances.shape)
    found = np.empty((wanted.shape[1], len(picks)))
    for kind, (stray, turn) in enumerate(zip(strays, turns, strict=True)):
        own = kinds[shapes] == kind
        shape, level = shapes[own], levels[own]
        # Matheron's rule: draw a scatter, and fit what it leaves.
        drawn = unit * scatters[level] * random.multivariate_normal(np.zeros(len(stray)), stray, len(shape)).T
        rest = (turn @ (draws[:, own] - drawn[:seen])).T[..., None]
        law = np.linalg.solve(gram[shape, level], weighted[shape, level] @ rest)
        left = scatters[level, None] ** 2 * weights[shape, level] * (rest - known[shape] @ law)[..., 0]
        found[:, own] = (wanted[shape] @ law)[..., 0].T + drawn[seen:] + stray[seen:, :seen] @ turn.T @ left.T
    return LawFit(found, unit * scatters[levels] * visible[kinds[shapes]])
