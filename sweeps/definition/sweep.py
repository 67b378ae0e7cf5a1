"""A sweep with nothing left to look up. It is what `sweep.yaml` stores, and all that the other packages see."""

import itertools
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Literal

from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.core.objective import MEASURED, Objective
from sweeps.core.values import identity, is_number
from sweeps.definition.expressions import names_in
from sweeps.definition.space import Frozen, Space, Value, extent

Role = Literal["lr", "batch_size", "warmup", "amp"]


class Budget(Frozen):
    trials: int | None = None
    time: float | None = None  # seconds
    gpu_hours: float | None = None
    patience: int | None = None  # trials in a row that gain nothing beyond the noise, after which a group ends


class ResourceSettings(Frozen):
    gpus: float | str | None = None  # a string is an expression; None is one GPU where there are any
    cpus: float | str | None = None
    nodes: int | str = 1
    custom: dict[str, float] = {}
    accelerator: str | None = None


class SamplerSettings(Frozen):
    kind: Literal["auto", "tpe", "random", "qmc", "grid"] = "auto"
    seed: int | None = None


class PrunerSettings(Frozen):
    kind: Literal["none", "auto", "median", "asha", "hyperband", "bands"] = "none"
    grace: float | None = None  # epochs
    # `bands` is W&B's early_terminate: these count logged values, not epochs.
    bands: tuple[int, ...] = ()
    eta: float = 3.0
    strict: bool = True


class LrRule(Frozen):
    """The centre of the search: lr = base_lr * (batch_size / base_batch_size) ** exponent."""

    exponent: float
    base_lr: float
    base_batch_size: float


class Baseline(Frozen):
    """One of the user's variants, as its values of the searched keys."""

    variant: str
    params: dict[str, Value]


class Disk(Frozen):
    keep_best: int | None = None  # bulky files stay only in this many trial folders of each group
    bulky: int = 1_000_000  # bytes from which a file is bulky
    min_free: int | None = None  # bytes below which no trial starts; None leaves it to the disk's size


class Resume(Frozen):
    """The trainer can continue from what it left in its folder."""

    args: tuple[str, ...] = ()  # words added only when continuing
    checkpoint: str | None = None
    grace: float = 30.0  # seconds from TERM to KILL


class Sweep(Frozen):
    name: str
    workdir: str  # absolute
    command: tuple[str, ...]  # words, with their placeholders
    env: dict[str, str] = {}
    space: Space
    compare: tuple[str, ...] = ()
    objective: Objective  # the first, whose curve is followed
    other_objectives: tuple[Objective, ...] = ()
    require: tuple[str, ...] = ()
    budget: Budget = Budget()
    resources: ResourceSettings = ResourceSettings()
    sampler: SamplerSettings = SamplerSettings()
    pruner: PrunerSettings = PrunerSettings()
    seeds: int = 1  # runs of each setting
    repeats: int = 0  # fresh runs of each finalist
    finalists: int = 1  # the best settings of each group that get them
    warm_start: tuple[str, ...] = ()  # as written: sweeps' names or folders

    roles: dict[Role, str] = {}
    lr_rule: LrRule | None = None
    lr_slide: float = 0.0  # the exponent with which the searched window moves inside the learning rate's range
    baselines: tuple[Baseline, ...] = ()
    variants: tuple[str, ...] = ()  # the files, folders or globs as written, relative to `workdir`
    plain_variants: bool = False  # they are read as the first release read them
    base: str | None = None
    base_settings: dict[str, Any] = {}  # the base variant, flat, by dotted key, as plain JSON values

    metric_files: tuple[str, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    timeout: float | None = None
    stall_timeout: float | None = None
    retries: int = 2
    on_retry: Literal["restart", "resume"] = "restart"
    resume: Resume | None = None
    disk: Disk = Disk()
    encoding: str | None = None
    outputs: tuple[str, ...] = ()
    on_doubt: Literal["warn", "stop"] = "warn"
    notify: tuple[str, ...] = ()
    slurm: dict[str, str | bool] | None = None  # sbatch's long options; True is one that takes no value
    wandb: bool = False  # from a W&B file: the program's own `wandb.init` runs offline and gets the parameters
    nested: dict[str, tuple[str, ...]] = {}  # of a W&B file: where a dotted key sits among nested parameters
    wandb_labels: dict[str, str] = {}  # of a W&B file: its project and entity
    hydra: bool = False  # the values of the command's `key=value` words are spelt in Hydra's grammar
    hooks: tuple[Literal["wandb", "hydra"], ...] = ()  # libraries whose results are recorded inside the trainer

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.objective, *self.other_objectives

    @property
    def other_metrics(self) -> tuple[Objective, ...]:
        """What a trial's `values` hold: the other objectives, then the last value of each metric in `require`."""
        known = {*MEASURED, *(objective.metric for objective in self.objectives)}
        required = dict.fromkeys(name for rule in self.require for name in names_in(rule) if name not in known)
        return *(one for one in self.other_objectives if one.metric not in MEASURED), *map(Objective, required)

    def group_of(self, params: Mapping[str, Any]) -> tuple[Hashable, ...]:
        """The compared keys' values, with None for an inactive one."""
        return tuple(identity(params.get(key)) for key in self.compare)

    def permits(self, params: Mapping[str, Any]) -> bool:
        """Whether a stored trial meets today's constraints, so far as it has the parameters that they read."""
        try:
            return not self.space.constraints or self.space.allows(params)
        except SpecError:
            return True

    def groups(self) -> list[dict[str, Any]]:
        """Each combination of the compared keys that a trial can have; without `compare`, one empty one."""
        space = self.space
        conditional = any(space.parameters[key].when for key in self.compare)
        found: dict[Hashable, dict[str, Any]] = {}
        for combination in itertools.product(*(space.searched[key].grid() or () for key in self.compare)):
            for drawn in space.probes(dict(zip(self.compare, combination, strict=True))):
                params = space.active(drawn)
                if self.group_of(params) not in found and space.allows(params):
                    found[self.group_of(params)] = {key: params[key] for key in self.compare if key in params}
                    if not conditional:
                        break
        return list(found.values()) if self.compare else [{}]

    def lr_window(self, batch_size: float | None) -> tuple[float, float]:
        """The part of the learning rate's range that is searched at one batch size."""
        low, high = extent(self.space.parameters[self.roles["lr"]])
        sizes = self.batch_size_extent()
        if not (self.lr_slide and sizes and batch_size):
            return low, high
        shifts = [(min(max(batch_size, sizes[0]), sizes[1]) / size) ** self.lr_slide for size in sizes]
        window = low * max(shifts), high * min(shifts)
        return window if window[0] < window[1] else (low, high)

    def batch_size_extent(self) -> tuple[float, float] | None:
        """The smallest and largest batch size of a trial, where the space sets it to positive numbers."""
        return self._batch_size_extent

    @cached_property
    def _batch_size_extent(self) -> tuple[float, float] | None:
        """Probing a computed batch size is slow, and every draw asks. A copy of the sweep keeps the answer."""
        key = self.roles.get("batch_size", "")
        if key not in self.space.parameters:
            return None
        sizes: list[Any] = extent(self.space.parameters[key])
        if not sizes:
            sizes = [self.space.values(drawn).get(key) for drawn in self.space.probes({}) if self.space.allows(drawn)]
        if sizes and all(is_number(size) and size > 0 for size in sizes):
            return min(sizes), max(sizes)
        return None
