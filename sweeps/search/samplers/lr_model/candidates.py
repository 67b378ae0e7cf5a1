"""The untried settings among which the model chooses."""

from collections.abc import Sequence

import numpy as np

from sweeps.core.values import identity
from sweeps.search.encoding import Encoding
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.lr_model.model import Optima
from sweeps.search.samplers.lr_model.rates import Rates
from sweeps.search.window import BELOW_ONE

CANDIDATES = 32  # and as many again for each further free parameter, up to four
STRAYS = (0.1, 0.4, 1.2)  # in log learning rate


class Candidates:
    def __init__(
        self, encoding: Encoding, rates: Rates, groups: Sequence[Group], generator: np.random.Generator
    ) -> None:
        self._encoding = encoding
        self._rates = rates
        self._groups = groups
        self._generator = generator

    def around(self, group: Group, optima: Optima) -> list[Params]:
        """Learning rates about where some hypothesis puts the best, beside varied values of the other parameters."""
        generator, lr_key = self._generator, self._encoding.lr_key
        others = [key for key in group.free if key != lr_key]
        count = CANDIDATES * (1 + min(len(others), 4))
        winners = [each.winner.params for each in (group, *self._groups) if each.winner]
        varied = (self._vary(group, others, winners) for _ in range(count if others else 1))
        drafts = [{**values, **group.compared, lr_key: 1} for values in varied]
        drafts = [draft for draft in drafts if self._encoding.row(draft, group.index)]
        if not drafts:
            return []
        best_lr = optima.best_lr(self._encoding.place(group, drafts))
        which = np.arange(count) % len(drafts)
        rates = best_lr[generator.integers(len(best_lr), size=count), which]
        rates += generator.standard_normal(count) * generator.choice(STRAYS, count)
        return self.with_rates(group, [drafts[index] for index in which], rates.tolist())

    def with_rates(self, group: Group, drafts: Sequence[Params], rates: Sequence[float]) -> list[Params]:
        """Each draft at the learning rate nearest to its log rate, if that is allowed and untried."""
        lr_key = self._encoding.lr_key
        drawn = ({**draft, lr_key: self._rates.nearest(lr)} for draft, lr in zip(drafts, rates, strict=True))
        settled = map(group.settle, {identity(params): params for params in drawn}.values())
        return [params for params in settled if params and group.is_new(params) and self._encoding.row(params, 0)]

    def _vary(self, group: Group, keys: Sequence[str], winners: Sequence[Params]) -> Params:
        """Random values, or a winner's with some of them moved. The group's own winner comes first."""
        generator = self._generator
        like: Params = {}
        if winners and generator.random() < 0.7:
            like = winners[0 if generator.random() < 0.6 else int(generator.integers(len(winners)))]
        varied = {}
        for key in keys:
            parameter, unit = group.free[key], generator.random()
            if key in like and parameter.contains(like[key]) and generator.random() > 0.5 / len(keys):
                unit = parameter.to_unit(like[key]) + generator.normal() * 0.2 * generator.random()
            varied[key] = parameter.from_unit(min(max(unit, 0), BELOW_ONE))
        return varied
