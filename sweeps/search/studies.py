"""Optuna studies that live only in memory."""

from typing import Any

import optuna

from sweeps.core.errors import SpecError
from sweeps.definition.sweep import Sweep


def memory_study(sweep: Sweep, sampler: Any = None, pruner: Any = None) -> optuna.Study:
    for given, kind in ((sampler, optuna.samplers.BaseSampler), (pruner, optuna.pruners.BasePruner)):
        if given is not None and not isinstance(given, kind):
            raise SpecError(f"The factory returned {given!r}, which is not an Optuna {kind.__name__}.")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce each one
    try:
        sampler = sampler or optuna.samplers.RandomSampler()
        return optuna.create_study(
            study_name=sweep.name, direction=sweep.objective.goal, sampler=sampler, pruner=pruner
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
