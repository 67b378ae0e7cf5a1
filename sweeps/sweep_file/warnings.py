"""What is allowed in a sweep, but is more often a mistake."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sweeps.definition.space import Fixed
from sweeps.definition.sweep import Disk, Sweep
from sweeps.jobs.param_usage import placeholders_used, templates, uses_config, variables_used
from sweeps.jobs.placeholders import ARGUMENT_LISTS, PER_TRIAL, placeholders_in
from sweeps.jobs.resources import possible_needs
from sweeps.jobs.script import Script
from sweeps.jobs.secrets import looks_secret, needs_escaping
from sweeps.sweep_file.trainer_warnings import trainer_warnings

_MEANT_AS_SEARCH = re.compile(
    r"[\w.]*(uniform|choice|range|interval|randint|grid_search|linspace|logspace)\(.*\)"
    r"|[\d.e-]+((, +| to |\.\.)[\d.e-]+)+"
)


def find_warnings(sweep: Sweep, script: Script) -> list[str]:
    finders = (_unsearched_text, _unexpanded, _never_active, _thin_budget, _idle_gpus, _idle_keys)
    return list(
        dict.fromkeys([*trainer_warnings(sweep, script), *(found for find in finders for found in find(sweep))])
    )


def unselected_base(sweep: Sweep, script: Script) -> Iterator[str]:
    """For a `base` that the user stated. Only the trial's config, or the command's own words, can apply it."""
    words = " ".join([*sweep.command, *sweep.env.values()])
    named = sweep.base is None or os.path.basename(sweep.base) in words
    named |= script.is_hydra_app and bool(
        re.search(rf"""["']{re.escape(Path(sweep.base or "").stem)}[."']""", script.text)
    )
    takes_its_values = (placeholders_used(sweep) - set(sweep.space.parameters)) & set(sweep.base_settings)
    if not (named or uses_config(sweep) or takes_its_values):
        yield (
            f"the command neither takes ${{sweep.config}} nor names {sweep.base}, so the trainer does not get the "
            "base's values for the keys that are not searched"
        )


def _unsearched_text(sweep: Sweep) -> Iterator[str]:
    for key, parameter in sweep.space.parameters.items():
        if not sweep.wandb and isinstance(parameter, Fixed) and _MEANT_AS_SEARCH.fullmatch(str(parameter.value)):
            yield (
                f"{key} is fixed at the text {parameter.value!r}. To search it, write choices as [1, 2] "
                "or a range as {low: 1, high: 2}"
            )


def _unexpanded(sweep: Sweep) -> Iterator[str]:
    quoted = sweep.hydra or uses_config(sweep) or bool({"args_json", "args_json_file"} & placeholders_used(sweep))
    in_parameters = {name for keys, text in templates(sweep) if keys[0] == "space" for name in placeholders_in(text)}
    for name in variables_used(sweep):
        if (value := os.environ.get(name)) is None:
            yield f"the environment variable {name} is not set, so ${{envvar:{name}}} becomes the text {name}"
        elif quoted and f"envvar:{name}" in in_parameters and looks_secret(name, value) and needs_escaping(value):
            yield f"{name} needs quotes, so its value is stored with each trial; pass it in env to keep it out"
    for before, word in zip(("", *sweep.command), sweep.command, strict=False):
        if found := before != "-c" and re.match(r"(?:[\w.-]+=)?(?:~/|\$([A-Z_][A-Z0-9_]*))", word):
            yield f"no shell runs the command, so {word} is passed as it stands; write ${{envvar:{found[1] or 'HOME'}}}"


def _never_active(sweep: Sweep) -> Iterator[str]:
    space = sweep.space
    waiting = {key for key, parameter in space.parameters.items() if parameter.when}
    for drawn in space.probes({}) if waiting else ():
        waiting -= set(space.values(drawn)) if space.allows(drawn) else set()
        if not waiting:
            return
    for key in sorted(waiting):
        yield f"no trial has {key}, since {space.parameters[key].when!r} is never true; check its spelling"


def _thin_budget(sweep: Sweep) -> Iterator[str]:
    trials = sweep.budget.trials
    repeats = sweep.finalists * sweep.repeats
    if trials and trials < (needed := len(sweep.groups()) * (sweep.finalists * sweep.seeds + repeats)):
        purpose = f"{sweep.finalists * sweep.seeds} of the search" + f" and {repeats} repeats" * bool(repeats)
        yield f"a budget of {trials} is too small: {purpose} in each group would take {needed} trials"
    elif trials and trials % sweep.seeds and not repeats:
        yield f"budget.trials counts runs, and {trials} is no multiple of {sweep.seeds} seeds"


def _idle_gpus(sweep: Sweep) -> Iterator[str]:
    gpus = sweep.resources.gpus
    if isinstance(gpus, str) and "//" in gpus and any(needs.gpus == 0 for needs in possible_needs(sweep, True)):
        yield f"{gpus!r} gives some trials no GPU; write max(1, {gpus}) unless that is meant"


def _idle_keys(sweep: Sweep) -> Iterator[str]:
    used, disk = placeholders_used(sweep), sweep.disk
    has_own_files = bool(sweep.outputs or sweep.wandb or used.intersection(PER_TRIAL))
    learns = sweep.sampler.kind in ("auto", "tpe")
    idle = {
        "pruner.grace": sweep.pruner.grace and sweep.pruner.kind == "none" and "there is no pruner",
        "disk.bulky": disk.bulky != Disk().bulky and disk.keep_best is None and "it needs keep_best",
        "budget.gpu_hours": sweep.budget.gpu_hours and sweep.resources.gpus == 0 and "trials use no GPU",
        "stall_timeout": (sweep.stall_timeout or 0) >= (sweep.timeout or math.inf) and "timeout comes first",
        "warm_start": sweep.warm_start and not learns and f"the {sweep.sampler.kind} sampler learns nothing",
        "resources.custom": sweep.resources.custom and sweep.slurm is not None and "it is Ray's; use slurm's gres",
        "resume": sweep.resume
        and not has_own_files
        and "the trainer is not told of its own folder; pass it ${sweep.trial_dir}, or list its folder in outputs",
    }
    for key, parameter in sweep.space.parameters.items():
        if key not in used and used.isdisjoint(ARGUMENT_LISTS):
            for field in ("flag", "false_flag", "spread", "omit_null"):
                idle[f"space.{key}.{field}"] = (
                    getattr(parameter, field) and f"the command has no ${{args}} or ${{{key}}}"
                )
    yield from (f"{key} has no effect: {why}" for key, why in idle.items() if why)
