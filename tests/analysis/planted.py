"""Sweeps and trials with known answers."""

import math
import random

from sweeps.core.events import Point
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Sweep

LR = Range(low=0.001, high=10.0, log=True)
ROLES = {"lr": "lr", "batch_size": "batch_size", "warmup": "warmup", "amp": "amp"}


def make_sweep(compare=(), goal="maximize", command=("train", "${args}", "${sweep.seed}"), **parameters):
    space = {key: Choice(choices=tuple(one)) if isinstance(one, list) else one for key, one in parameters.items()}
    return Sweep(
        name="planted",
        workdir="/",
        command=command,
        space=Space(parameters=space),
        compare=tuple(compare),
        objective=Objective(metric="acc", goal=goal),
        roles={role: key for role, key in ROLES.items() if key in space},
    )


class Trials(list):
    def add(self, params, value, **fields):
        """A trial; without a value it has diverged."""
        fields.setdefault("outcome", "diverged" if value is None else "complete")
        self.append(TrialRecord(len(self), params, value=value, **fields))
        return self[-1]

    def repeat(self, record, *values):
        for seed, value in enumerate(values, 1):
            self.add(record.params, value, kind="repeat", repeat_of=record.number, seed=seed)


def ridge(best_lrs, noise=0.001, count=9):
    """A grid of learning rates at each batch size, with accuracy a parabola around the given best."""
    rng = random.Random(0)
    trials = Trials()
    for size, best_lr in best_lrs.items():
        for i in range(count):
            lr = 0.002 * 2000 ** (i / (count - 1))
            value = 0.9 - 0.01 * math.log(lr / best_lr) ** 2 + rng.gauss(0, noise)
            seconds = 6400 / size
            curve = [Point(e, value * (e + 1) / 4, e + 1, None, seconds * (e + 1) / 4) for e in range(4)]
            trials.add({"batch_size": size, "lr": lr}, value, curve=curve, seconds=seconds, gpus=2)
    return make_sweep(["batch_size"], batch_size=list(best_lrs), lr=LR), trials
