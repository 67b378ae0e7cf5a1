"""What the trials so far say about the model: a population of hypotheses, kept up to date by sequential Monte Carlo."""

from typing import NamedTuple

import numpy as np

from sweeps.search.encoding import Spots
from sweeps.search.samplers.lr_model.evidence import RankEvidence
from sweeps.search.samplers.lr_model.model import OPTIMUM_DRAWS, PROCESS_DRAWS, Distances, Optima, Processes
from sweeps.search.samplers.lr_model.rates import Guess

HYPOTHESES = 64
OPTIMUM_MOVES = 24
PROCESS_WORK = 2000  # moves times trials squared, for one update
MOST_ROUNDS = 6


class Prediction(NamedTuple):
    """A row a hypothesis and a column a spot, in the bowl's unit."""

    mean: np.ndarray
    deviation: np.ndarray
    survival: np.ndarray


class Posterior:
    def __init__(self, guess: Guess, features: int, generator: np.random.Generator) -> None:
        self._guess = guess
        self._generator = generator
        self._optimum_draws = generator.standard_normal((HYPOTHESES, OPTIMUM_DRAWS + features))
        self._process_draws = generator.standard_normal((HYPOTHESES, PROCESS_DRAWS + features))
        self._fit = np.zeros(HYPOTHESES)  # log likelihoods
        self.informed = False  # whether there are results that differ, and so a scale

    @property
    def optima(self) -> Optima:
        return Optima(self._optimum_draws, self._guess)

    def update(self, evidence: RankEvidence, news: int) -> None:
        """`news` is how many trials have ended since the last update."""
        self.evidence = evidence
        self.informed = bool(evidence.gaps.any())
        self._apart = Distances(evidence.scored, evidence.scored)
        self._centred = evidence.gaps - evidence.gaps.mean() if self.informed else evidence.gaps
        for turn in range(min(1 + news // 4, MOST_ROUNDS)):
            self._move_processes(resample=turn == 0)
            self._move_optima()

    def results(self) -> np.ndarray:
        """The scored trials' results in each hypothesis's unit."""
        return self._inverse_scale[:, None] * self._centred

    def forecast(self, spots: Spots) -> Prediction:
        optima, processes, scored = self.optima, Processes(self._process_draws), self.evidence.scored
        residuals = self.results() - optima.bowl(scored, optima.best_lr(scored))
        across = processes.covariance(Distances(spots, scored))
        whitened = across @ self._whitener.transpose(0, 2, 1)
        best_lr = optima.best_lr(spots)
        mean = optima.bowl(spots, best_lr) + (whitened @ (self._whitener @ residuals[:, :, None]))[:, :, 0]
        variance = np.maximum(processes.variance() - np.einsum("hsn,hsn->hs", whitened, whitened), 0)
        return Prediction(mean, np.sqrt(variance + processes.noise(np.zeros(1))), optima.survival(spots, best_lr))

    def _nudged(self, draws: np.ndarray) -> np.ndarray:
        """Steps of all sizes in a few coordinates. They preserve the prior, so only likelihoods decide on them."""
        generator = self._generator
        step = np.exp(generator.uniform(-2.5, 0, (len(draws), 1))) * (generator.random(draws.shape) < 0.4)
        return np.sqrt(1 - step**2) * draws + step * generator.standard_normal(draws.shape)

    def _accepted(self, fit: np.ndarray) -> np.ndarray:
        accepted = fit - self._fit > -self._generator.exponential(size=HYPOTHESES)
        self._fit = np.where(accepted, fit, self._fit)
        return accepted

    def _bowls(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bowl at the scored trials, and the log likelihood of which trials diverged."""
        optima, (scored, _, diverged) = Optima(draws, self._guess), self.evidence
        best_lr = optima.best_lr(scored)
        fit = np.log(optima.survival(scored, best_lr)).sum(axis=1)
        if diverged.size:
            fit += np.log1p(-optima.survival(diverged, optima.best_lr(diverged))).sum(axis=1)
        return optima.bowl(scored, best_lr), fit

    def _factor(self, draws: np.ndarray) -> np.ndarray:
        processes = Processes(draws)
        covariance = processes.covariance(self._apart)
        diagonal = np.arange(self.evidence.scored.size)
        covariance[:, diagonal, diagonal] += processes.noise(self.evidence.gaps)
        return np.linalg.cholesky(covariance)

    def _move_processes(self, resample: bool) -> None:
        bowls, survival_fit = self._bowls(self._optimum_draws)
        if not self.informed:
            self._fit = survival_fit
            return
        both = np.stack([np.broadcast_to(self._centred, bowls.shape), bowls], axis=2)

        def fit_of(factor: np.ndarray) -> np.ndarray:
            results, shapes = _solve_lower(factor, both).transpose(2, 0, 1)
            return survival_fit + _match(results, shapes)[0] - _log_determinant(factor)

        factor = self._factor(self._process_draws)
        earlier, self._fit = self._fit, fit_of(factor)
        if resample:
            kept = self._survivors(self._fit - earlier)
            self._optimum_draws, self._process_draws = self._optimum_draws[kept], self._process_draws[kept]
            self._fit, factor, both, survival_fit = self._fit[kept], factor[kept], both[kept], survival_fit[kept]
        for _ in range(min(max(PROCESS_WORK // self.evidence.scored.size**2, 1), 5)):
            draws = self._nudged(self._process_draws)
            proposed = self._factor(draws)
            accepted = self._accepted(fit_of(proposed))
            self._process_draws[accepted], factor[accepted] = draws[accepted], proposed[accepted]
        self._whitener = _solve_lower(factor, np.broadcast_to(np.eye(factor.shape[1]), factor.shape))
        self._volume = _log_determinant(factor)

    def _survivors(self, gain: np.ndarray) -> np.ndarray:
        """Systematic resampling, softened so that one surprise cannot wipe out all hypotheses but one."""
        weights = np.exp(gain - gain.max())
        while weights.sum() ** 2 < HYPOTHESES / 4 * (weights**2).sum():
            gain = gain * 0.7
            weights = np.exp(gain - gain.max())
        marks = (np.arange(HYPOTHESES) + self._generator.random()) / HYPOTHESES * weights.sum()
        return np.minimum(np.searchsorted(np.cumsum(weights), marks), HYPOTHESES - 1)

    def _move_optima(self) -> None:
        results = self._whitener @ self._centred if self.informed else self._centred

        def judged(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            bowls, fit = self._bowls(draws)
            if not self.informed:
                return fit, np.ones(HYPOTHESES)
            match, inverse_scale = _match(results, (self._whitener @ bowls[:, :, None])[:, :, 0])
            return fit + match - self._volume, inverse_scale

        for _ in range(OPTIMUM_MOVES):
            draws = self._nudged(self._optimum_draws)
            accepted = self._accepted(judged(draws)[0])
            self._optimum_draws[accepted] = draws[accepted]
        self._inverse_scale = judged(self._optimum_draws)[1]


def _match(results: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log likelihood that t * results = shapes + white noise, and the likeliest t.

    The unknown t > 0 has a log-uniform prior, and is integrated out by Laplace's method.
    """
    count = results.shape[1] - 1  # one is spent on the offset
    square, cross = (results**2).sum(axis=1), (results * shapes).sum(axis=1)
    t = (cross + np.sqrt(cross**2 + 4 * square * count)) / (2 * square)
    misfit = square * t**2 - 2 * cross * t + (shapes**2).sum(axis=1)
    return count * np.log(t) - misfit / 2 - np.log(square * t**2 + count) / 2, t


def _log_determinant(factor: np.ndarray) -> np.ndarray:
    return np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)


def _solve_lower(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Forward substitution on a stack of matrices; NumPy's own solver would factor each again."""
    solved = np.empty(right.shape)
    for row in range(factor.shape[1]):
        known = factor[:, row : row + 1, :row] @ solved[:, :row]
        solved[:, row] = (right[:, row] - known[:, 0]) / factor[:, row, row, None]
    return solved
