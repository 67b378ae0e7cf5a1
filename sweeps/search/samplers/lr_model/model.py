"""The model: a lopsided bowl in log learning rate around a moving optimum, plus a Gaussian process for the rest.

    result / scale = bowl(log lr - best(log batch size, others)) + process(log lr, log batch size, others) + noise

The bowl is about 1 at a factor of e from the best rate, which gives every amplitude a unit whatever the metric's is.
Each class holds many hypotheses at once, a row each, as transforms of standard normal draws: those are the priors.
"""

import numpy as np

from sweeps.search.encoding import Spots
from sweeps.search.samplers.lr_model.rates import Guess

OPTIMUM_DRAWS, PROCESS_DRAWS = 8, 9  # and one more of each for every further feature
ANY_OFFSET = 100.0**2
FLUKE = 0.03  # the chance that a run diverges below the cliff, or survives beyond it


def _long_tailed(draws: np.ndarray, tail: float = 0.7) -> np.ndarray:
    """Standard normal near zero, with room for a guess that is badly wrong."""
    return np.sinh(tail * draws) / tail


class Optima:
    def __init__(self, draws: np.ndarray, guess: Guess) -> None:
        column = draws.T[:, :, None]
        self._centre = guess.centre + guess.spread * _long_tailed(column[0])
        self._slope = guess.slope + 0.3 * _long_tailed(column[1])
        self._bend = -0.05 + 0.1 * column[2]  # past a critical batch size, the best rate stops rising
        self._twist = 0.15 * column[3]
        self._skew = 0.5 + 0.6 * column[4]  # too high a rate usually costs more than too low a one
        self._steepening = 0.2 * column[5]
        self._cliff = 1.5 * np.exp(0.6 * column[6])
        self._cliff_tilt = 0.3 * column[7]
        self._shifts = 0.4 * _long_tailed(draws[:, OPTIMUM_DRAWS:], tail=1.5)

    def best_lr(self, spots: Spots) -> np.ndarray:
        batch = spots.batch
        line = self._centre + self._slope * batch + self._bend * (batch**2 - 1) + self._twist * np.sin(2 * batch)
        return line + self._shifts @ (spots.others - 0.5).T

    def bowl(self, spots: Spots, best_lr: np.ndarray) -> np.ndarray:
        miss = spots.lr - best_lr
        tilt = 2 * self._skew * miss / (2 + np.abs(miss)) + self._steepening * spots.batch
        return 2.4 * (np.sqrt(1 + miss**2) - 1) * np.exp(tilt)

    def survival(self, spots: Spots, best_lr: np.ndarray) -> np.ndarray:
        """The chance of not diverging."""
        beyond = spots.lr - best_lr - self._cliff - self._cliff_tilt * spots.batch
        return 0.5 - (0.5 - FLUKE) * np.tanh(beyond / 0.6)


class Distances:
    """Between two sets of spots; squared."""

    def __init__(self, left: Spots, right: Spots) -> None:
        self.lr = (left.lr[:, None] - right.lr) ** 2
        self.batch = (left.batch[:, None] - right.batch) ** 2
        self.others = ((left.others[:, None] - right.others) ** 2).transpose(2, 0, 1)
        self.same = (left.group[:, None] == right.group) & (self.batch == 0)
        self.local = np.exp(-self.lr / 2 - self.batch / 2)
        self.local_to_group = self.same * np.exp(-self.lr / 2)
        self.wide = np.exp(-self.batch / 18)
        self._distinct, self._where = np.unique(self.batch, return_inverse=True)

    def along_batch(self, length: np.ndarray) -> np.ndarray:
        near = np.exp(-self._distinct / (2 * length[:, :, 0] ** 2))
        return near[:, self._where.reshape(self.batch.shape)]


class Processes:
    def __init__(self, draws: np.ndarray) -> None:
        column = draws.T[:, :, None, None]

        def variance(index: int, usual: float, doubt: float) -> np.ndarray:
            return (usual * np.exp(doubt * np.clip(column[index], -3.5, 3.5))) ** 2

        self._level = variance(0, 4, 1.2)  # changes smoothly with the batch size
        self._level_length = 2 * np.exp(0.4 * column[1])
        self._free_level = variance(2, 0.2, 1.6)  # each batch size's and group's own
        self._effects = variance(3, 1.5, 1.2) * (draws.shape[1] > PROCESS_DRAWS)
        self._misfit = variance(4, 0.25, 0.8)
        self._own_misfit = variance(5, 0.1, 1)
        self._noise = variance(6, 0.1, 1.2)
        self._noise_growth = variance(7, 0.5, 1)  # poor runs are erratic
        self._closeness = np.exp(-2 * (0.4 * draws[:, 8:9] + 0.8 * draws[:, PROCESS_DRAWS:])) / 2

    def covariance(self, apart: Distances) -> np.ndarray:
        shared = self._misfit * apart.local
        if len(apart.others):
            shared += self._effects * apart.wide
            shared *= np.exp(-np.tensordot(self._closeness, apart.others, axes=1))
        shared += self._level * apart.along_batch(self._level_length)
        shared += self._free_level * apart.same
        shared += self._own_misfit * apart.local_to_group
        return shared + ANY_OFFSET

    def variance(self) -> np.ndarray:
        return (self._level + self._free_level + self._effects + self._misfit + self._own_misfit)[:, 0] + ANY_OFFSET

    def noise(self, gaps: np.ndarray) -> np.ndarray:
        return self._noise[:, 0] * (1 + self._noise_growth[:, 0] * gaps**2) + 1e-5
