"""Which sampler a sweep gets."""

from collections.abc import Callable, Sequence
from typing import Any

from sweeps.search.groups import Group
from sweeps.search.samplers.base import Sampler
from sweeps.search.samplers.grid import GridSampler
from sweeps.search.samplers.sequences import QmcSampler, RandomSampler
from sweeps.search.samplers.tpe import TpeSampler
from sweeps.search.samplers.window import TAIL
from sweeps.spec.space import Choice, is_number
from sweeps.spec.sweep import Sweep

MOST_MODELLED_PARAMETERS = 8


def choose_sampler(sweep: Sweep, groups: Sequence[Group], factory: Callable[[], Any] | None) -> Sampler:
    if factory is not None:
        from sweeps.search.samplers.custom import CustomSampler

        return CustomSampler(factory)
    kind = sweep.sampler.kind
    if kind != "auto":
        samplers: dict[str, Callable[[], Sampler]]
        samplers = {"grid": GridSampler, "random": RandomSampler, "qmc": QmcSampler, "tpe": TpeSampler}
        return samplers[kind]()
    if _has_ridge(sweep):
        from sweeps.search.ridge.sampler import RidgeSampler

        return RidgeSampler(sweep, groups)
    return TpeSampler(repeats_nothing=True)


def _has_ridge(sweep: Sweep) -> bool:
    """Whether every trial searches a positive learning rate, beside few enough other parameters to model."""
    searched, key = sweep.space.searched, sweep.roles.get("lr", "")
    lr = searched.get(key)
    if lr is None or lr.when or key in sweep.compare or len(searched) > MOST_MODELLED_PARAMETERS:
        return False
    rates = lr.choices if isinstance(lr, Choice) else (lr.from_unit(TAIL), lr.from_unit(1 - TAIL))
    return len(rates) > 1 and all(is_number(rate) and rate > 0 for rate in rates)
