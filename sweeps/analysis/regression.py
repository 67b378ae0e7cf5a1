"""Draws of a smooth function from noisy values of it, in several cells at once.

The function is a linear model plus a Gaussian process for whatever that model misses. Which of several models holds,
how large and how wiggly the misfit is, how much of it related cells share, and how fast values far below the best stop
being informative are all unknown, so the draws average over a grid of such assumptions, weighted by their likelihood.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from threadpoolctl import ThreadpoolController

Array = NDArray[np.float64]

DRAWS = 1000
MIN_FREEDOM = 2
_LENGTHS = (0.3, 1.0)  # of the misfit's wiggles, as shares of the range tried
_SHARED = (0.0, 0.9)  # of the misfit's variance
_MISFITS = {0.3: 8, 2.0: 4, 10.0: 2, 50.0: 1, 500.0: 1}  # its size in units of the noise, and the prior odds of that
_SEED_LUCK = {2.0: 0.4, 20.0: 0.2}  # likewise, against odds of 1 for none
_TRUSTED = (np.inf, 0.2, 0.04, 0.008)  # the share of the largest drop beyond which a value counts less and less

# On small matrices, and beside busy trainers, BLAS threads are many times slower.
one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class Points:
    """The observed points first, then those at which the function is wanted."""

    models: list[Array]  # the terms of each linear model
    places: Array
    cells: NDArray[np.int_]
    families: NDArray[np.int_]  # cells of one family may share their misfit


class _Noise(NamedTuple):
    trusted: float
    odds: float
    factor: Array
    covariance: Array


class _Fit(NamedTuple):
    log_weight: float
    terms: Array
    shape: tuple[float, float]  # length, shared
    misfit: float
    noise: Array  # maps independent standard normals to the observed points' noise, in units of the scale
    squares: float


@one_thread
def draw_function(points: Points, drops: Array, seeds: Array | None, stream: int) -> Array | None:
    """A row for each wanted point and a column for each draw; None if too few values are left to judge the noise by.

    `drops` are the observed values' distances below the best of their cell, which is also the zero of the draws.
    `seeds` has a column for each cell's seed, marking its values: runs with one seed may share their luck.
    Fits with different `stream` numbers get independent draws.
    """
    seen, largest = len(drops), drops.max() or 1.0
    values = -drops / largest
    models = [_orthonormal(terms, seen) for terms in points.models]
    models = [terms for terms in models if terms.shape == models[0].shape]
    freedom = seen - models[0].shape[1]
    if freedom < MIN_FREEDOM:
        return None
    same_cell, same_family = (labels[:, None] == labels[None, :] for labels in (points.cells, points.families))
    shares = _SHARED[:1] if np.array_equal(same_cell, same_family) else _SHARED
    smooth = {length: _matern(points.places, length) for length in _LENGTHS}
    kernels = {
        (length, shared): smooth[length] * np.where(same_cell, 1, shared * same_family)
        for length, shared in itertools.product(_LENGTHS, shares)
    }
    # Runs of one setting are trusted alike, or the unlucky ones would be discounted and the noise hidden.
    duplicates = same_cell[:seen, :seen] & (points.places[:seen, None] == points.places[None, :seen]).all(axis=2)
    noises = list(_noises(np.where(duplicates, values, -np.inf).max(axis=1), seeds))
    fits = _weigh(kernels, models, noises, values)
    weights = np.exp(np.array([fit.log_weight for fit in fits]) - max(fit.log_weight for fit in fits))
    random = np.random.default_rng(stream)  # the same trials always give the same report
    counts = random.multinomial(DRAWS, weights / weights.sum())

    shapes = {fit.shape for fit, count in zip(fits, counts, strict=True) if count}
    roots = {shape: np.linalg.cholesky(kernels[shape] + 1e-10 * np.eye(len(same_cell))) for shape in shapes}
    # With few values, some assumption fits too well by chance. Set by benchmarks/interval_coverage.py.
    caution = 1 + 1.5 / freedom
    draws = []
    for fit, count in zip(fits, counts, strict=True):
        if not count:
            continue
        # Matheron's rule: draw from the prior, then correct by the regression on what that draw gets wrong.
        scale = caution * np.sqrt(fit.squares / random.chisquare(freedom, count))
        prior = fit.misfit * scale * (roots[fit.shape] @ random.standard_normal((len(fit.terms), count)))
        wrong = (
            values[:, None] - prior[:seen] - scale * (fit.noise @ random.standard_normal((fit.noise.shape[1], count)))
        )
        draws.append(
            prior[seen:] + _smoother(fit.misfit**2 * kernels[fit.shape][:, :seen], fit.noise, fit.terms) @ wrong
        )
    return largest * np.hstack(draws)[:, random.permutation(DRAWS)]


def _orthonormal(terms: Array, seen: int) -> Array:
    """The same model with terms orthonormal over the observed points, so that models' likelihoods are comparable."""
    _, sizes, directions = np.linalg.svd(terms[:seen], full_matrices=False)
    told_apart = sizes > 1e-9 * sizes[0]
    return terms @ directions[told_apart].T / sizes[told_apart]


def _matern(places: Array, length: float) -> Array:
    norms = (places**2).sum(axis=1)
    distance = np.sqrt(3 * np.maximum(norms[:, None] + norms[None, :] - 2 * places @ places.T, 0)) / length
    return (1 + distance) * np.exp(-distance)


def _noises(values: Array, seeds: Array | None) -> Iterator[_Noise]:
    for trusted in _TRUSTED:
        own = np.diag(np.sqrt(1 + (values / trusted) ** 4))
        yield _Noise(trusted, 1, own, own**2)
        if seeds is not None:
            for size, odds in _SEED_LUCK.items():
                noise = np.hstack([own, size * seeds])
                yield _Noise(trusted, odds, noise, noise @ noise.T)


def _weigh(
    kernels: dict[tuple[float, float], Array], models: list[Array], noises: list[_Noise], values: Array
) -> list[_Fit]:
    """Each assumption's restricted likelihood, with the linear terms and the overall scale integrated out."""
    seen, freedom = len(values), len(values) - models[0].shape[1]
    columns = np.hstack([np.column_stack([terms[:seen], values]) for terms in models])
    fits = []
    for (trusted, odds, noise, covariance), misfit, shape in itertools.product(noises, _MISFITS, kernels):
        root = np.linalg.cholesky(misfit**2 * kernels[shape][:seen, :seen] + covariance)
        whitened = solve_triangular(root, columns, lower=True, check_finite=False).reshape(seen, len(models), -1)
        diagonals = np.abs(np.diagonal(np.linalg.qr(whitened.swapaxes(0, 1), mode="r"), axis1=1, axis2=2))
        for terms, diagonal in zip(models, diagonals, strict=True):
            squares = max(diagonal[-1], 1e-10) ** 2
            if _may_discount(trusted, np.sqrt(squares / freedom * covariance.diagonal().min())):
                volume = np.log(root.diagonal()).sum() + np.log(diagonal[:-1]).sum()
                log_weight = np.log(odds * _MISFITS[misfit]) - volume - freedom / 2 * np.log(squares)
                fits.append(_Fit(log_weight, terms, shape, misfit, noise, squares))
    return fits


def _may_discount(trusted: float, noise: float) -> bool:
    """Only drops that dwarf the noise count less. Otherwise luck would pass for signal, and signal for luck."""
    return trusted == np.inf or noise < min(trusted / 3, 0.02)


def _smoother(covariance: Array, noise: Array, terms: Array) -> Array:
    """The matrix that turns observed values into predictions at the wanted points (universal kriging)."""
    seen = len(noise)
    whiten = solve_triangular(np.linalg.cholesky(covariance[:seen] + noise @ noise.T), np.eye(seen), lower=True)
    coefficients = np.linalg.pinv(whiten @ terms[:seen]) @ whiten
    local = covariance[seen:] @ whiten.T @ whiten
    return local + (terms[seen:] - local @ terms[:seen]) @ coefficients
