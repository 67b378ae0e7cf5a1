"""Which sampler a sweep gets."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.samplers.auto import AutoSampler
from sweeps.search.samplers.base import Earlier, Sampler
from sweeps.search.samplers.grid import GridSampler
from sweeps.search.samplers.sequences import QmcSampler, RandomSampler
from sweeps.search.samplers.tpe import TpeSampler
from sweeps.search.window import lr_extent

if TYPE_CHECKING:
    from sweeps.search.model.forecast import Forecast

MOST_BESIDE_LR = 1  # tuned parameters other than the learning rate and the batch size


def choose_sampler(
    sweep: Sweep,
    groups: Sequence[Group],
    factory: Callable[[], Any] | None,
    forecast: Callable[[Hashable], "Forecast"],
    earlier: Earlier,
) -> Sampler:
    if factory is not None:
        from sweeps.search.samplers.custom import CustomSampler

        return CustomSampler(factory)
    kind = sweep.sampler.kind
    if kind == "auto":
        general = AutoSampler(groups, forecast, earlier)
        if earlier or not _is_about_the_learning_rate(sweep, groups):
            return general
        from sweeps.search.samplers.lr_model.sampler import LrSampler

        return LrSampler(sweep, groups, general)
    if kind == "tpe":
        return TpeSampler(groups)
    if kind == "grid":
        return GridSampler()
    return QmcSampler() if kind == "qmc" else RandomSampler()


def _is_about_the_learning_rate(sweep: Sweep, groups: Sequence[Group]) -> bool:
    if lr_extent(sweep) is None or sweep.roles["lr"] in sweep.compare or sweep.other_objectives or sweep.require:
        return False
    others = groups[0].free.keys() - {sweep.roles["lr"], sweep.roles.get("batch_size")}
    # Many groups have few trials each, and then knowing the shape to expect matters most.
    return len(others) <= MOST_BESIDE_LR + 2 * (len(groups) > 1)
