"""Which pruner a sweep gets."""

from collections.abc import Callable
from typing import Any

from sweeps.search.pruners.bands import BandsPruner
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.careful import CarefulPruner
from sweeps.search.pruners.halving import AshaPruner, HyperbandPruner
from sweeps.search.pruners.median import MedianPruner
from sweeps.spec.sweep import Sweep

PRUNERS: dict[str, Callable[[Sweep], Pruner]] = {
    "auto": CarefulPruner,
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
