"""Which pruner a sweep gets."""

from collections.abc import Callable
from typing import Any

from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.bands import BandsPruner
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.halving import AshaPruner, HyperbandPruner
from sweeps.search.pruners.median import MedianPruner
from sweeps.search.pruners.quantile import QuantilePruner

PRUNERS: dict[str, Callable[[Sweep], Pruner]] = {
    "auto": QuantilePruner,
    "median": MedianPruner,
    "asha": AshaPruner,
    "hyperband": HyperbandPruner,
    "bands": BandsPruner,
}


def choose_pruner(sweep: Sweep, factory: Callable[[], Any] | None) -> Pruner | None:
    if factory is not None:
        from sweeps.search.pruners.custom import CustomPruner

        return CustomPruner(sweep, factory)
    return None if sweep.pruner.kind == "none" else PRUNERS[sweep.pruner.kind](sweep)
