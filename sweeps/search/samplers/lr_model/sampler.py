"""Proposes the setting that is expected to improve most on its group's best run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from sweeps.definition.sweep import Sweep
from sweeps.search.encoding import Encoding, Spots
from sweeps.search.failure_model import FailureModel
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler, seeded
from sweeps.search.samplers.lr_model.candidates import Candidates
from sweeps.search.samplers.lr_model.evidence import gather
from sweeps.search.samplers.lr_model.posterior import HYPOTHESES, Posterior
from sweeps.search.samplers.lr_model.rates import Rates
from sweeps.search.samplers.lr_model.scouting import unexplored_lr
from sweeps.search.samplers.sequences import RandomSampler

MODELLED_TRIALS = 40  # of a group; by then it has enough of its own for the general model
SMALL_SWEEP = 48  # trials; past this, one trial matters less and the model is consulted more sparingly
GROUPS_WEIGHED = 12
RUNNING_WEIGHED = 32
SPACING, RUNNING_SPACING = 0.12, 0.35  # in log learning rate


class Offer(NamedTuple):
    params: Params | None
    gain: float


class LrSampler(Sampler):
    def __init__(self, sweep: Sweep, groups: Sequence[Group], general: Sampler) -> None:
        self._groups = groups
        self._encoding = Encoding(sweep)
        self._random = RandomSampler(repeats_nothing=True)
        self._general = general
        self._rates = Rates(sweep, self._encoding)
        self._failures = FailureModel(self._encoding, groups)
        begun = sum(group.share for group in groups)
        self._generator = np.random.default_rng(seeded(sweep, "ridge", begun).getrandbits(64))
        self._candidates = Candidates(self._encoding, self._rates, groups, self._generator)
        self._guess = self._rates.guess()
        self._posterior = Posterior(self._guess, self._encoding.width, self._generator)
        self._ended = 0
        self._offers: dict[Group, Offer] = {}

    def neediest(self, groups: Sequence[Group]) -> Group:
        """Matters when a budget ends part-way through a round, or a sweep is stopped."""
        if sum(group.share for group in self._groups) > SMALL_SWEEP:
            return groups[0]
        for group in groups:
            if not group.share or len(group.ended) + len(group.paused) >= MODELLED_TRIALS:
                return group
        self._offers = {group: self._offer(group) for group in groups[:GROUPS_WEIGHED]}
        return max(self._offers, key=lambda group: self._offers[group].gain)

    def suggest(self, group: Group) -> Params | None:
        offer, self._offers = self._offers.get(group), {}
        if len(group.ended) + len(group.paused) >= MODELLED_TRIALS:
            return self._general.suggest(group)
        params = (offer or self._offer(group)).params
        return self._random.suggest(group) if params is None else self._scout(group, params) or params

    def _scout(self, group: Group, params: Params) -> Params | None:
        if not self._ended:
            return None
        encoding = self._encoding
        apart = [key for key in group.sweep.compare if key != encoding.batch_key]
        kin = [each for each in self._groups if all(each.compared.get(k) == group.compared.get(k) for k in apart)]
        if sum(each.share for each in kin) > SMALL_SWEEP:
            return None
        trials = [
            (record, each) for each in kin for record in (*each.ended, *each.paused.values(), *each.running.values())
        ]
        tried = encoding.spots([row for record, each in trials if (row := encoding.row(record.params, each.index))])
        batch = encoding.place(group, [params]).batch[0]
        lr = unexplored_lr(tried, self._posterior.evidence, batch, self._guess.slope, self._rates.window(batch))
        return None if lr is None else next(iter(self._candidates.with_rates(group, [params], [lr])), None)

    def _current(self) -> Posterior:
        ended = sum(len(group.ended) + len(group.paused) for group in self._groups)
        if ended > self._ended + (self._ended // 10 if ended > SMALL_SWEEP else 0):
            self._posterior.update(gather(self._encoding, self._groups), news=ended - self._ended)
            self._ended = ended
        return self._posterior

    # The matrices are small and the trainers have the cores, so more threads would only wait for each other.
    @ThreadpoolController().wrap(limits=1, user_api="blas")
    def _offer(self, group: Group) -> Offer:
        posterior = self._current()
        settings = self._candidates.around(group, posterior.optima)
        if not settings:
            return Offer(None, math.inf)
        spots = self._encoding.place(group, settings)
        running = self._encoding.place(group, [record.params for record in group.running.values()][-RUNNING_WEIGHED:])
        ended = self._encoding.place(group, [record.params for record in (*group.ended, *group.paused.values())])
        risk = self._failures.risk(spots)
        gain = self._gain(group, posterior, spots, running) * (1 - risk) ** 2
        gain *= _room(spots, running, RUNNING_SPACING) * _room(spots, ended, SPACING)
        safe = ~self._failures.avoids(group, risk)
        # Safety first, then the window, then the gain.
        chosen = np.lexsort((gain, self._in_reach(posterior, spots), safe))[-1]
        return Offer(settings[chosen], gain[chosen])

    def _gain(self, group: Group, posterior: Posterior, spots: Spots, running: Spots) -> np.ndarray:
        if posterior.informed and (own := posterior.evidence.scored.group == group.index).any():
            best = posterior.results()[:, own].min(axis=1, keepdims=True)
            if running.size:
                best = np.minimum(best, posterior.forecast(running).mean.min(axis=1, keepdims=True))
            mean, deviation, survival = posterior.forecast(spots)
            return (_expected_improvement(best - mean, deviation) * survival).mean(axis=0) + 1e-12
        # With nothing to beat, act on one hypothesis: that spreads trials as widely as the doubt is.
        optima, one = posterior.optima, self._generator.integers(HYPOTHESES)
        best_lr = optima.best_lr(spots)
        loss = posterior.forecast(spots).mean[one] if posterior.informed else optima.bowl(spots, best_lr)[one]
        return 1e3 * optima.survival(spots, best_lr).mean(axis=0) / (0.1 + loss - loss.min())

    def _in_reach(self, posterior: Posterior, spots: Spots) -> np.ndarray:
        """Inside the window, or outside it near where the evidence puts the best rate."""
        if not self._rates.slides:
            return np.ones(spots.size, dtype=bool)
        windows = {batch: self._rates.window(batch) for batch in set(spots.batch.tolist())}
        low, high = np.array([windows[batch] for batch in spots.batch.tolist()]).T
        if self._ended:
            best_lr = np.median(posterior.optima.best_lr(spots), axis=0)
            low, high = np.minimum(low, best_lr - 0.5), np.maximum(high, best_lr + 0.5)
        return (spots.lr >= low) & (spots.lr <= high)


def _room(spots: Spots, taken: Spots, spacing: float) -> np.ndarray:
    """Near 0 for a spot that is as good as taken, and 1 for one well clear of all."""
    apart = (spots.lr[:, None] - taken.lr) ** 2 + (spots.batch[:, None] - taken.batch) ** 2
    apart += 16 * ((spots.others[:, None] - taken.others) ** 2).sum(axis=2)
    return -np.expm1(-apart.min(axis=1, initial=np.inf) / spacing**2)


def _expected_improvement(lead: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Under a logistic forecast, whose tails forgive a model that is too sure."""
    scale = 0.58 * deviation
    return scale * np.logaddexp(0, lead / scale)
