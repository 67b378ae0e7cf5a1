"""Any Optuna sampler, one for each group. It sees all of its group's trials."""

from collections.abc import Callable
from typing import Any

from sweeps.core.values import identity
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import Sampler
from sweeps.search.samplers.optuna_adapter import OptunaAdapter
from sweeps.search.samplers.sequences import RandomSampler

MOST_FORBIDDEN_DRAWS = 100


class CustomSampler(Sampler):
    def __init__(self, factory: Callable[[], Any]) -> None:
        self._factory = factory
        self._random = RandomSampler()
        self._views: dict[Group, OptunaAdapter] = {}
        self._earlier: dict[Group, set[Any]] = {}

    def suggest(self, group: Group) -> Params | None:
        if not group.free:
            return self._random.suggest(group)
        if group not in self._views:
            self._views[group] = OptunaAdapter(group, self._factory(), group.ended)
            self._earlier[group] = set(group.tried)
        view, earlier = self._views[group], self._earlier[group]
        view.catch_up()
        for _ in range(MOST_FORBIDDEN_DRAWS + len(earlier)):
            if view.stopped:
                return None
            trial, params = view.ask()
            # A seeded sampler begins a continued sweep with the trials that it began the first time.
            if params is not None and identity(params) not in earlier:
                return view.accept(trial, params)
            earlier.discard(identity(params))
            view.reject(trial, forbidden=params is None)
        return self._random.suggest(group)
