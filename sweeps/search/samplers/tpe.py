"""Optuna's TPE, one for each group, at a cost that does not grow with the sweep."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from sweeps.core.trial import TrialRecord
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler, seeded
from sweeps.search.samplers.sequences import RandomSampler

if TYPE_CHECKING:
    from sweeps.search.failure_model import FailureModel
    from sweeps.search.samplers.optuna_adapter import OptunaAdapter

STARTUP_TRIALS = 10  # Optuna's default
ATTEMPTS = 3
KEPT_BEST, KEPT_OTHERS = 20, 80
LARGEST_VIEW = 200


class TpeSampler(Sampler):
    """Told that failures are worst, TPE still spends a third of its trials among them, so it is also overruled."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        self._random = RandomSampler()
        self._adapters: dict[Group, OptunaAdapter] = {}

    def suggest(self, group: Group) -> Params | None:
        if len(group.ended) < STARTUP_TRIALS or not group.free:
            return self._at_random(group)
        adapter = self._adapter(group)
        for _ in range(ATTEMPTS):
            trial, params = adapter.ask()
            if params is None or self._is_doomed(group, params):
                adapter.reject(trial, forbidden=True)
            else:
                return adapter.accept(trial, params)
        return self._at_random(group)

    def _at_random(self, group: Group) -> Params | None:
        return self._random.draw(group, avoid=lambda params: self._is_doomed(group, params))

    def _is_doomed(self, group: Group, params: Params) -> bool:
        return any(each.failures for each in self._groups) and self._failures.is_doomed(group, params)

    @cached_property
    def _failures(self) -> "FailureModel":
        from sweeps.search.encoding import Encoding
        from sweeps.search.failure_model import FailureModel

        return FailureModel(Encoding(self._groups[0].sweep), self._groups)

    def _adapter(self, group: Group) -> "OptunaAdapter":
        from optuna.samplers import TPESampler

        from sweeps.search.samplers.optuna_adapter import OptunaAdapter

        if group not in self._adapters or self._adapters[group].size >= LARGEST_VIEW:
            # With the same seed, a continued sweep would draw the same numbers again.
            seed = seeded(group.sweep, "tpe", group.compared, group.drawn).getrandbits(32)
            sampler = TPESampler(n_startup_trials=STARTUP_TRIALS, seed=seed)
            self._adapters[group] = OptunaAdapter(group, sampler, _digest(group), smooth=True)
        self._adapters[group].catch_up()
        return self._adapters[group]


def _digest(group: Group) -> list[TrialRecord]:
    """The group's best trials and an even sample of all the others, oldest first."""
    best = heapq.nsmallest(KEPT_BEST, group.ended, key=group.rank)
    others = seeded(group.sweep, "digest", group.drawn).sample(group.ended, min(KEPT_OTHERS, len(group.ended)))
    kept = {record.number: record for record in (*best, *others)}
    return [kept[number] for number in sorted(kept)]
