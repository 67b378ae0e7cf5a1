"""Which pruner a sweep gets."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.auto import AutoPruner
from sweeps.search.pruners.bands import BandsPruner
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.halving import AshaPruner, HyperbandPruner
from sweeps.search.pruners.median import MedianPruner

if TYPE_CHECKING:
    from sweeps.search.model.forecast import Forecast

PRUNERS: dict[str, Callable[[Sweep], Pruner]] = {
    "median": MedianPruner,
    "asha": AshaPruner,
    "hyperband": HyperbandPruner,
    "bands": BandsPruner,
}


def why_not_prune(sweep: Sweep, factory: Callable[[], Any] | None) -> list[str]:
    """A warning if the pruner would stop trials that the sweep is looking for."""
    if factory is None and sweep.pruner.kind == "none":
        return []
    lagging = f"No trial is pruned: one that lags on {sweep.objective.metric} may"
    if sweep.other_objectives:
        return [f"{lagging} be the best on {sweep.other_objectives[0].metric}. Use `require` for a limit on that."]
    if sweep.require and (factory is not None or sweep.pruner.kind != "auto"):
        return [f"{lagging} be the best that meets `require`. Only `pruner: auto` allows for that."]
    return []


def choose_pruner(
    sweep: Sweep, factory: Callable[[], Any] | None, forecast: Callable[[Hashable], "Forecast"]
) -> Pruner | None:
    if factory is not None:
        from sweeps.search.pruners.custom import CustomPruner

        return CustomPruner(sweep, factory)
    if sweep.pruner.kind == "auto":
        return AutoPruner(sweep, forecast)
    return None if sweep.pruner.kind == "none" else PRUNERS[sweep.pruner.kind](sweep)
