"""What a worker is told."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sweeps.core.objective import Objective

GRACE = 4.0  # seconds between TERM and KILL, for a trainer that has nothing to save
LONGEST_ABANDONED_GRACE = 30.0  # once its worker is gone, so that nothing stays on a GPU for long after `kill -9`

OUTPUT_FILE = "output.txt"
# Not `metrics.jsonl`: trainers that write into the trial's folder like that name.
METRICS_FILE = "sweep-metrics.jsonl"

# Only the worker knows these, so a job carries a token for each. A token is a bare scalar in YAML.
LATE_VALUES = {name: f"__sweep_{name}_5f1c9e__" for name in ("port", "node_rank", "master_addr", "python")}
CHECKPOINT = "__sweep_checkpoint_5f1c9e__"  # the newest whole match of Job.checkpoint
VARIABLE = "__sweep_envvar_{}_5f1c9e__"  # a variable of the controller's environment, whose value is never stored
VARIABLES = re.compile(VARIABLE.format(r"(\w+?)"))


def with_variable_names(text: str) -> str:
    return VARIABLES.sub(r"${envvar:\1}", text)


@dataclass(frozen=True)
class Resources:
    """What a trial occupies on each of its nodes."""

    gpus: float = 0
    cpus: float | None = None  # None: the user did not say
    nodes: int = 1
    custom: tuple[tuple[str, float], ...] = ()
    accelerator: str | None = None


@dataclass(frozen=True)
class Pattern:
    """A regex whose named groups are series. With `after`, it applies once that text has been seen."""

    regex: str
    after: str | None = None


@dataclass(frozen=True)
class Job:
    """One trial, or one stretch of it. Paths are the controller's; a worker that cannot see them uses its own."""

    number: int
    command: tuple[str, ...]
    workdir: str
    folder: str  # where the output, the metrics and `files` go
    objective: Objective
    series: str | None = None  # once a sweep knows which series its objective means, no other is scored
    kept_apart: tuple[str, ...] = ()  # later stages that earlier trials have as series of their own
    other_metrics: tuple[Objective, ...] = ()  # scored into Finished.values
    resources: Resources = Resources()
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # path relative to `folder` -> text
    metric_files: tuple[str, ...] = ()  # paths or globs, absolute or relative to `workdir`
    patterns: tuple[Pattern, ...] = ()
    encoding: str | None = None  # of the output and the metric files; None is the locale's
    outputs: tuple[str, ...] = ()  # paths in `workdir` of which the trial gets its own, inside `folder`
    timeout: float | None = None
    stall_timeout: float | None = None
    grace: float = GRACE  # the most seconds to wait for a save, and again between TERM and KILL
    resumable: bool = False  # the trainer can continue from its folder, so a stop waits for a save under way
    resume: bool = False  # `folder` holds an earlier stretch, whose output and metrics this one extends
    fresh_command: tuple[str, ...] | None = None  # runs instead of `command` if there is nothing to continue from
    checkpoint: str | None = None  # a glob, absolute or relative to `folder`
    stop_at: int | None = None  # pause once the objective has this many values, earlier stretches included
