"""A sweep with nothing left to look up. It is what `sweep.yaml` stores, and all that the other packages see."""

from typing import Any, Literal

from sweeps.events import Pattern
from sweeps.spec.space import Frozen, Space

Role = Literal["lr", "batch_size", "warmup", "amp"]


class Objective(Frozen):
    metric: str
    goal: Literal["minimize", "maximize"]
    aggregate: str = "last"
    target: float | None = None  # the sweep ends once a trial reaches it

    @property
    def maximize(self) -> bool:
        return self.goal == "maximize"


class Budget(Frozen):
    trials: int | None = None
    time: float | None = None  # seconds
    gpu_hours: float | None = None


class Resources(Frozen):
    gpus: float | str | None = None  # a string is an expression; None is one GPU where there are any
    cpus: float | str | None = None
    nodes: int | str = 1
    custom: dict[str, float] = {}
    accelerator: str | None = None


class Sampler(Frozen):
    kind: Literal["auto", "tpe", "random", "qmc", "grid"] = "auto"
    seed: int | None = None


class Pruner(Frozen):
    kind: Literal["none", "auto", "median", "asha", "hyperband", "bands"] = "none"
    grace: float | None = None  # epochs
    # `bands` is W&B's early_terminate: these count logged values, not epochs.
    bands: tuple[int, ...] = ()
    eta: float = 3
    strict: bool = True


class LrRule(Frozen):
    """The centre of the search: lr = base_lr * (batch_size / base_batch_size) ** exponent."""

    exponent: float
    base_lr: float
    base_batch_size: float


class Baseline(Frozen):
    """One of the user's variants, as its values of the searched keys."""

    variant: str
    params: dict[str, Any]


class Disk(Frozen):
    keep_best: int | None = None  # bulky files stay only in this many trial folders of each group
    bulky: int = 1_000_000  # bytes from which a file is bulky
    min_free: int = 200_000_000  # bytes below which no trial starts


class Sweep(Frozen):
    name: str
    workdir: str  # absolute
    command: tuple[str, ...]  # words, with their placeholders
    env: dict[str, str] = {}
    space: Space
    compare: tuple[str, ...] = ()
    objective: Objective
    budget: Budget = Budget()
    resources: Resources = Resources()
    sampler: Sampler = Sampler()
    pruner: Pruner = Pruner()
    repeats: int = 0

    roles: dict[Role, str] = {}
    lr_rule: LrRule | None = None
    lr_slide: float = 0  # the exponent with which the searched window moves inside the learning rate's range
    baselines: tuple[Baseline, ...] = ()
    variants: tuple[str, ...] = ()  # the files, folders or globs as written, relative to `workdir`
    base: str | None = None
    base_settings: dict[str, Any] = {}  # the base variant, flat, by dotted key, as plain JSON values

    metric_files: tuple[str, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    timeout: float | None = None
    stall_timeout: float | None = None
    retries: int = 2
    on_retry: Literal["restart", "resume"] = "restart"
    disk: Disk = Disk()
