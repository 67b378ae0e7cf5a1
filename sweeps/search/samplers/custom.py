"""Any Optuna sampler, one for each group. It sees all of its group's trials."""

from collections.abc import Callable
from typing import Any

from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler
from sweeps.search.samplers.optuna_adapter import OptunaAdapter
from sweeps.search.samplers.sequences import RandomSampler

MOST_FORBIDDEN_DRAWS = 100


class CustomSampler(Sampler):
    def __init__(self, factory: Callable[[], Any]) -> None:
        self._factory = factory
        self._random = RandomSampler()
        self._adapters: dict[Group, OptunaAdapter] = {}
        self._earlier: dict[Group, set[Any]] = {}

    def suggest(self, group: Group) -> Params | None:
        if not group.free:
            return self._random.suggest(group)
        if group not in self._adapters:
            self._adapters[group] = OptunaAdapter(group, self._factory(), group.ended)
            self._earlier[group] = set(group.tried)
        adapter, earlier = self._adapters[group], self._earlier[group]
        adapter.catch_up()
        for _ in range(MOST_FORBIDDEN_DRAWS + len(earlier)):
            if adapter.stopped:
                return None
            trial, params = adapter.ask()
            # A seeded sampler begins a continued sweep with the trials that it began the first time.
            if params is not None and group.setting(params) not in earlier:
                return adapter.accept(trial, params)
            earlier.discard(params and group.setting(params))
            adapter.reject(trial, forbidden=params is None)
        return self._random.suggest(group)
