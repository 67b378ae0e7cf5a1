"""Proposes the setting that is expected to improve most on its group's best run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sweeps.search.chart import Chart, Spots
from sweeps.search.groups import Group, Params, identity
from sweeps.search.hazard import Hazard
from sweeps.search.ridge.evidence import gather
from sweeps.search.ridge.posterior import HYPOTHESES, Posterior
from sweeps.search.ridge.rates import Rates
from sweeps.search.samplers.base import Sampler, seeded
from sweeps.search.samplers.sequences import RandomSampler
from sweeps.search.samplers.tpe import TpeSampler
from sweeps.search.window import BELOW_ONE
from sweeps.spec.sweep import Sweep

MODELLED_TRIALS = 40  # of a group; by then it has enough of its own for TPE, which is cheaper
GROUPS_WEIGHED = 12
CANDIDATES = 32  # and as many again for each further free parameter, up to four
SPACING, RUNNING_SPACING = 0.12, 0.35  # in log learning rate


class Offer(NamedTuple):
    params: Params | None
    gain: float


class RidgeSampler(Sampler):
    repeats_nothing = True

    def __init__(self, sweep: Sweep, groups: Sequence[Group]) -> None:
        self._groups = groups
        self._chart = Chart(sweep)
        self._random = RandomSampler(repeats_nothing=True)
        self._tpe = TpeSampler(groups, repeats_nothing=True)
        self._rates = Rates(sweep, self._chart)
        self._hazard = Hazard(self._chart, groups)
        self._sweep = sweep
        self._posterior: Posterior | None = None
        self._ended = 0
        self._offers: dict[Group, Offer] = {}

    def neediest(self, groups: Sequence[Group]) -> Group:
        """Matters when a budget ends part-way through a round, or a sweep is stopped."""
        for group in groups:
            if not group.share or len(group.ended) >= MODELLED_TRIALS:
                return group
        self._offers = {group: self._offer(group) for group in groups[:GROUPS_WEIGHED]}
        return max(self._offers, key=lambda group: self._offers[group].gain)

    def suggest(self, group: Group) -> Params | None:
        offer, self._offers = self._offers.get(group), {}
        if len(group.ended) >= MODELLED_TRIALS:
            return self._tpe.suggest(group)
        params = (offer or self._offer(group)).params
        return self._random.suggest(group) if params is None else params

    def _current(self) -> Posterior:
        if self._posterior is None:
            begun = sum(group.share for group in self._groups)
            self._generator = np.random.default_rng(seeded(self._sweep, "ridge", begun).getrandbits(64))
            self._posterior = Posterior(self._rates.guess(), self._chart.width, self._generator)
        ended = sum(len(group.ended) for group in self._groups)
        if ended > self._ended:
            self._posterior.update(gather(self._chart, self._groups), news=ended - self._ended)
            self._ended = ended
        return self._posterior

    def _offer(self, group: Group) -> Offer:
        posterior = self._current()
        settings = self._candidates(group, posterior)
        if not settings:
            return Offer(None, math.inf)
        spots = self._chart.place(group, settings)
        running = self._chart.place(group, [record.params for record in group.running.values()][-CANDIDATES:])
        ended = self._chart.place(group, [record.params for record in group.ended])
        risk = self._hazard.risk(spots)
        gain = self._gain(group, posterior, spots, running) * (1 - risk) ** 2
        gain *= _room(spots, running, RUNNING_SPACING) * _room(spots, ended, SPACING)
        safe = ~self._hazard.avoids(group, risk)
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
        ridges, one = posterior.ridges, self._generator.integers(HYPOTHESES)
        best_lr = ridges.best_lr(spots)
        loss = posterior.forecast(spots).mean[one] if posterior.informed else ridges.bowl(spots, best_lr)[one]
        return 1e3 * ridges.survival(spots, best_lr).mean(axis=0) / (0.1 + loss - loss.min())

    def _in_reach(self, posterior: Posterior, spots: Spots) -> np.ndarray:
        """Inside the window, or outside it near where the evidence puts the best rate."""
        if not self._rates.slides:
            return np.ones(spots.size, dtype=bool)
        windows = {batch: self._rates.window(batch) for batch in set(spots.batch.tolist())}
        low, high = np.array([windows[batch] for batch in spots.batch.tolist()]).T
        if self._ended:
            best_lr = np.median(posterior.ridges.best_lr(spots), axis=0)
            low, high = np.minimum(low, best_lr - 0.5), np.maximum(high, best_lr + 0.5)
        return (spots.lr >= low) & (spots.lr <= high)

    def _candidates(self, group: Group, posterior: Posterior) -> list[Params]:
        """Untried settings: learning rates about where some hypothesis puts the best, beside varied other values."""
        chart, generator = self._chart, self._generator
        others = [key for key in group.free if key != chart.lr_key]
        count = CANDIDATES * (1 + min(len(others), 4))
        winners = [each.winner.params for each in (group, *self._groups) if each.winner]
        drafts = [{**self._vary(group, others, winners), **group.compared} for _ in range(count if others else 1)]
        spots = chart.place(group, [{**draft, chart.lr_key: 1} for draft in drafts])
        if not spots.size:
            return []
        best_lr = posterior.ridges.best_lr(spots)[
            generator.integers(HYPOTHESES, size=count), np.arange(count) % spots.size
        ]
        rates = best_lr + generator.standard_normal(count) * generator.choice([0.1, 0.4, 1.2], count)
        drawn = [
            {**drafts[i % len(drafts)], chart.lr_key: self._rates.nearest(lr)} for i, lr in enumerate(rates.tolist())
        ]
        settled = (group.settle(draft) for draft in {identity(draft): draft for draft in drawn}.values())
        return [params for params in settled if params and group.is_new(params) and chart.row(params, 0)]

    def _vary(self, group: Group, keys: Sequence[str], winners: Sequence[Params]) -> Params:
        """Random values, or a winner's with some of them moved. The group's own winner comes first."""
        generator = self._generator
        like: Params = {}
        if winners and generator.random() < 0.7:
            like = winners[0 if generator.random() < 0.6 else generator.integers(len(winners))]
        varied = {}
        for key in keys:
            parameter, unit = group.free[key], generator.random()
            if key in like and parameter.contains(like[key]) and generator.random() > 0.5 / len(keys):
                unit = parameter.to_unit(like[key]) + generator.normal() * 0.2 * generator.random()
            varied[key] = parameter.from_unit(min(max(unit, 0), BELOW_ONE))
        return varied


def _room(spots: Spots, taken: Spots, spacing: float) -> np.ndarray:
    """Near 0 for a spot that is as good as taken, and 1 for one well clear of all."""
    apart = (spots.lr[:, None] - taken.lr) ** 2 + (spots.batch[:, None] - taken.batch) ** 2
    apart += 16 * ((spots.others[:, None] - taken.others) ** 2).sum(axis=2)
    return -np.expm1(-apart.min(axis=1, initial=np.inf) / spacing**2)


def _expected_improvement(lead: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Under a logistic forecast, whose tails forgive a model that is too sure."""
    scale = 0.58 * deviation
    return scale * np.logaddexp(0, lead / scale)
