"""A trial's parameters, as the job that a worker carries out."""

import glob
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.core.job import CHECKPOINT, GRACE, LATE_VALUES, Job, Resources, with_variable_names
from sweeps.definition.sweep import Sweep
from sweeps.jobs.filling import Filling
from sweeps.jobs.hooks import hook_environment, hook_files, hooks_of, recorded_file
from sweeps.jobs.logged_params import echo_warnings
from sweeps.jobs.param_usage import config_keys, placeholders_used, plain_values, selects_section, uses_config
from sweeps.jobs.program import check_program
from sweeps.jobs.resources import needs_of, possible_needs
from sweeps.jobs.secrets import revealed, safe_to_quote

if TYPE_CHECKING:
    from sweeps.jobs.loaded import LoadedSweep

__all__ = ["check_program", "config_values", "echo_warnings", "locally", "make_job", "possible_needs"]

ARGUMENTS_FILE = "sweep-args.json"
_ON_ONE_MACHINE = {"python": sys.executable, "port": "29500", "node_rank": "0", "master_addr": "127.0.0.1"}


def locally(text: str) -> str:
    """With what only a worker knows filled in for a run by hand, and `${envvar:NAME}` for each variable."""
    for name, late in LATE_VALUES.items():
        text = text.replace(late, _ON_ONE_MACHINE[name])
    return with_variable_names(text)


def make_job(
    loaded: "LoadedSweep",
    number: int,
    params: Mapping[str, Any],
    seed: int,
    folder: Path,
    variant: str,
    has_gpus: bool,
    resume: bool = False,
) -> Job:
    sweep = loaded.sweep
    folder = Path(folder).absolute()
    values = sweep.space.values(params)
    needs = needs_of(sweep, values, has_gpus)
    own = _own_values(number, seed, folder, variant, needs)
    filling = Filling(sweep, values, own)

    files: dict[str, str] = {}
    if uses_config(sweep) and loaded.variants and sweep.base is not None:
        if "${sweep.config}" in str(values):  # a parameter holds the path, so it is needed first
            own["sweep.config"] = str(folder / loaded.variants.render(sweep.base, {}, variant).main)
        changed = config_values(sweep, safe_to_quote(filling.parameters()))
        in_place = sweep.base in plain_values(sweep) or not selects_section(sweep)
        config = loaded.variants.render(sweep.base, changed, variant, in_place)
        files.update({str(path): text for path, text in config.files.items()})
        own["sweep.config"] = str(folder / config.main)
    if "args_json_file" in placeholders_used(sweep):
        files[ARGUMENTS_FILE] = filling.as_json()
    env = filling.env()
    metric_files = [filling.text(path) for path in sweep.metric_files]
    if hooks_of(sweep):
        env = hook_environment(sweep, folder, variant, env)
        files |= hook_files(sweep, safe_to_quote(filling.nested_parameters()))
        metric_files.append(glob.escape(str(recorded_file(folder))))

    command = filling.words(sweep.command)
    added = filling.words(sweep.resume.args) if resume and sweep.resume else ()

    return Job(
        number=number,
        command=command + added,
        fresh_command=command if added else None,
        workdir=sweep.workdir,
        folder=str(folder),
        objective=sweep.objective,
        other_metrics=sweep.other_metrics,
        resources=needs,
        env=env,
        files=files,
        metric_files=tuple(metric_files),
        patterns=sweep.patterns,
        encoding=sweep.encoding,
        outputs=sweep.outputs,
        grace=sweep.resume.grace if sweep.resume else GRACE,
        resume=resume,
        resumable=sweep.resume is not None,
        checkpoint=filling.text(sweep.resume.checkpoint) if sweep.resume and sweep.resume.checkpoint else None,
        timeout=sweep.timeout,
        stall_timeout=sweep.stall_timeout,
    )


def notify_command(sweep: Sweep) -> tuple[str, ...]:
    return tuple(map(revealed, Filling(sweep, {}, {"sweep.python": sys.executable}).words(sweep.notify)))


def config_values(sweep: Sweep, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a trial's values that are written into its config."""
    keys = config_keys(sweep)
    return {key: value for key, value in values.items() if key in keys}


def _own_values(number: int, seed: int, folder: Path, variant: str, needs: Resources) -> dict[str, Any]:
    return {
        "sweep.trial": number,
        "sweep.seed": seed,
        "sweep.trial_dir": str(folder),
        "sweep.variant": variant,
        "sweep.gpus": math.ceil(needs.gpus),
        "sweep.nodes": needs.nodes,
        "sweep.checkpoint": CHECKPOINT,
        "args_json_file": str(folder / ARGUMENTS_FILE),
        **{f"sweep.{name}": token for name, token in LATE_VALUES.items()},
    }
