"""What `sweep run --dry-run` shows: each planned trial's command, and how its config differs from the base."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sweeps.api import planned_trials
from sweeps.core import strict_json
from sweeps.core.job import Job
from sweeps.core.values import same_value
from sweeps.definition.space import Choice, Computed, Distribution, Fixed, Parameter
from sweeps.definition.sweep import Sweep
from sweeps.jobs.build import config_values, locally
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.param_usage import uses_config, variables_used
from sweeps.jobs.spelling import shell_line
from sweeps.ui.terminal import duration, printable

MOST_SHOWN = 24


def show_plan(
    loaded: LoadedSweep,
    planned: Sequence[tuple[dict[str, Any], Job]],
    as_json: bool,
    estimate: Mapping[str, float] | None = None,
) -> None:
    if as_json:
        print(strict_json.dumps({"trials": planned_trials(planned), "estimate": estimate}, indent=2))
        return
    print(printable("\n".join(_overview(loaded.sweep))))
    for params, job in planned[:MOST_SHOWN]:
        print("", *map(printable, _trial(loaded.sweep, params, job)), sep="\n")
    if len(planned) > MOST_SHOWN:
        print(f"\nThese are the first {MOST_SHOWN} trials; --json lists {len(planned)}.")
    print(f"\n{_cost(estimate)}\nDry run: nothing was started or written.")


def _cost(estimate: Mapping[str, float] | None) -> str:
    if estimate is None:
        return "`sweep check` can estimate how long it will take."
    gpus = f" and {estimate['gpu_hours']:.3g} GPU hours" if estimate["gpu_hours"] else ""
    return f"Still to run: about {duration(estimate['seconds'])}{gpus}."


def _overview(sweep: Sweep) -> Iterator[str]:
    goals = " and ".join(f"{one.goal} {one.metric} ({one.aggregate})" for one in sweep.objectives)
    yield f"{sweep.name}: {goals}, in {sweep.workdir}"
    width = max(map(len, sweep.space.parameters), default=0)
    for key, parameter in sweep.space.parameters.items():
        condition = f", when {parameter.when}" if parameter.when else ""
        yield f"  {key:{width}}  {_described(parameter)}{condition}{', compared' if key in sweep.compare else ''}"
    yield from (f"  constraint: {constraint}" for constraint in sweep.space.constraints)
    yield from (f"  require: {rule}" for rule in sweep.require)
    if sweep.outputs:
        yield f"  each trial gets its own: {', '.join(sweep.outputs)}"
    if sweep.resume and sweep.resume.args:
        yield f"  added when a trial continues: {' '.join(sweep.resume.args)}"


def _described(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return f"one of {', '.join(map(_shown, parameter.choices))}"
    if isinstance(parameter, Fixed):
        return f"fixed at {_shown(parameter.value)}"
    if isinstance(parameter, Computed):
        return f"= {parameter.expr}"
    if isinstance(parameter, Distribution):
        first, second = parameter.arguments
        return f"{parameter.family}({first:g}, {second:g})" + (f", rounded to {parameter.q}" if parameter.q else "")
    details = {"log scale": parameter.log, "integers": parameter.integer, f"step {parameter.step}": parameter.step}
    return ", ".join([f"{parameter.low:g} to {parameter.high:g}", *(text for text, has in details.items() if has)])


def _trial(sweep: Sweep, params: dict[str, Any], job: Job) -> Iterator[str]:
    baseline = next((f"  (as in {known.variant})" for known in sweep.baselines if same_value(known.params, params)), "")
    yield f"trial {job.number}: {' '.join(f'{key}={_shown(value)}' for key, value in params.items())}{baseline}"
    variables = variables_used(sweep)
    settings = [f"{name}={shell_line([locally(job.env[name])], variables)}" for name in sweep.env if name in job.env]
    yield f"  $ {' '.join([*settings, shell_line(map(locally, job.command), variables)])}"
    if sweep.resources.gpus is not None and (job.resources.gpus or isinstance(sweep.resources.gpus, str)):
        yield f"  GPUs: {job.resources.gpus:g}" + (
            f" on each of {job.resources.nodes} nodes" * (job.resources.nodes > 1)
        )
    if uses_config(sweep):
        differences = list(_differences(sweep, params))
        yield f"  config: {sweep.base}{', with' if differences else ', unchanged'}"
        yield from differences


def _differences(sweep: Sweep, params: dict[str, Any]) -> Iterator[str]:
    base = sweep.base_settings
    for key, value in config_values(sweep, sweep.space.values(params)).items():
        if key not in base:
            yield f"    {key}: {_shown(value)}{' (new)' * sweep.space.parameters[key].new}"
        elif not same_value(base[key], value):
            yield f"    {key}: {_shown(base[key])} -> {_shown(value)}"


def _shown(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() and value else json.dumps(value, ensure_ascii=False)
