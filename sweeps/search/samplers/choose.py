"""Which sampler a sweep gets."""

from collections.abc import Callable, Sequence
from typing import Any

from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.samplers.base import Sampler
from sweeps.search.samplers.grid import GridSampler
from sweeps.search.samplers.sequences import QmcSampler, RandomSampler
from sweeps.search.samplers.tpe import TpeSampler
from sweeps.search.window import lr_extent

MOST_MODELLED_PARAMETERS = 8


def choose_sampler(sweep: Sweep, groups: Sequence[Group], factory: Callable[[], Any] | None) -> Sampler:
    if factory is not None:
        from sweeps.search.samplers.custom import CustomSampler

        return CustomSampler(factory)
    kind = sweep.sampler.kind
    if kind == "auto" and _has_ridge(sweep):
        from sweeps.search.samplers.lr_model.sampler import RidgeSampler

        return RidgeSampler(sweep, groups)
    if kind in ("auto", "tpe"):
        return TpeSampler(groups, repeats_nothing=kind == "auto")
    if kind == "grid":
        return GridSampler()
    return QmcSampler() if kind == "qmc" else RandomSampler()


def _has_ridge(sweep: Sweep) -> bool:
    """Whether a learning rate is searched within each group, beside few enough other parameters to model."""
    if lr_extent(sweep) is None or sweep.roles["lr"] in sweep.compare:
        return False
    return len(sweep.space.searched) <= MOST_MODELLED_PARAMETERS
