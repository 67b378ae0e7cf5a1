"""Ways in which the trainer may not get what the sweep means it to get."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweeps.definition.ranking import MOST_LISTED_SEEDS, seed_keys
from sweeps.definition.space import Choice, Computed, Fixed, Space
from sweeps.definition.sweep import Sweep
from sweeps.jobs.param_usage import options_for, placeholders_used, uses_config
from sweeps.jobs.placeholders import ALL_PARAMETERS, PER_TRIAL, placeholders_in
from sweeps.jobs.script import Script

_OUTPUT = re.compile(
    r"(^|_)(o|out|output|outdir|outfile|logdir|logfile|savedir|workdir|save_to)$"
    r"|(^|_)(out|outputs?|dump|save|saving|logs?|logging|work|runs?|exp|experiment|results?|tensorboard|tb|default_root)"
    r"(_\w+)?_?(dir|directory|folder|path|file|root)$"
    r"|(^|_)(checkpoints?|ckpt|snapshots?)_?(dir|directory|folder)$"
)
_INPUT = re.compile(r"(^|_)(load|resume|pretrained|init|input|from|data)(_|$)")
_NOT_A_PATH = re.compile(r"|[\d.]+|true|false|none|null|/dev/\w+|-.*", re.IGNORECASE)
_GPU_OPTION = re.compile(
    r"((which|use|visible|cuda)_)?(gpu|device|cuda)(_?(ids?|index|idx|list))?|visible_(gpus|devices)"
)
_SETS_GPUS = re.compile(r"""^[^#\n]*CUDA_VISIBLE_DEVICES(["']\] *=(?!=)|=(?!["']?\$\{?CUDA_VIS))""", re.MULTILINE)
_OWN_GPUS = "each trial gets its GPUs through CUDA_VISIBLE_DEVICES"


def trainer_warnings(sweep: Sweep, script: Script) -> Iterator[str]:
    yield from _overridden(sweep)
    yield from _booleans(sweep, script)
    yield from _nulls(sweep, script)
    yield from _shared_outputs(sweep)
    yield from _hydra(sweep, script) if script.is_hydra_app else ()
    yield from _replaced_gpus(sweep, script) if sweep.resources.gpus != 0 else ()
    yield from _seeds(sweep)


def _some_values(space: Space, key: str) -> list[Any]:
    parameter = space.parameters[key]
    if isinstance(parameter, Computed):
        return [space.values(drawn).get(key, "") for drawn in space.probes({}) if space.allows(drawn)]
    if isinstance(parameter, Fixed):
        return [parameter.value]
    return list(parameter.choices) if isinstance(parameter, Choice) else []


def _overridden(sweep: Sweep) -> Iterator[str]:
    """An option beats a config, and the last of two options beats the first."""
    words = sweep.command
    searched = {_option_name(parameter.flag or key): key for key, parameter in sweep.space.searched.items()}
    for index, word in enumerate(words):
        name, equals, _ = word.partition("=")
        key = searched.get(_option_name(name)) if equals or name.startswith("--") or "." in name else None
        value = word if equals else "".join(after for after in words[index + 1 : index + 2] if after[:2] != "--")
        if key is None or {key, *ALL_PARAMETERS}.intersection(placeholders_in(words[index:])):
            continue
        if sweep.space.parameters.keys().isdisjoint(placeholders_in(value)):
            yield f"the command sets {name} itself, which probably overrides the searched {key}; remove it"


def _option_name(word: str) -> str:
    return word.lstrip("-+").replace("-", "_")


def _booleans(sweep: Sweep, script: Script) -> Iterator[str]:
    for key, parameter in sweep.space.parameters.items():
        booleans = [value for value in _some_values(sweep.space, key) if isinstance(value, bool)]
        if not booleans or key in sweep.nested or (sweep.wandb and all(booleans)):  # True works under W&B, so here too
            continue
        is_switch = bool(parameter.flag or parameter.false_flag)
        options = options_for(sweep, key, () if is_switch else ("args", "args_no_equals"))
        if is_switch:  # it stands for its flag, unless the command spells the option out
            options = [one for one in options if one == parameter.flag or f"{one}=${{{key}}}" in sweep.command]
        if options and not script.reads_booleans(key):
            remedy = f"give it flag: {options[0]}, and let ${{args}} or a lone ${{{key}}} pass it"
            remedy = "use ${args_no_boolean_flags}" if sweep.wandb else remedy
            yield (
                f"{key} is a boolean that is passed as {options[0]}={min(booleans)}. To argparse's type=bool even "
                f"False is true; if the trainer has a switch, {remedy}"
            )


def _nulls(sweep: Sweep, script: Script) -> Iterator[str]:
    for key, parameter in sweep.space.parameters.items():
        if parameter.omit_null or None not in _some_values(sweep.space, key) or script.knows_the_word_none:
            continue
        if not sweep.wandb and (options := options_for(sweep, key)):
            yield f"{key} is passed as {options[0]}=None; add omit_null: true to leave it out, or write 'None' if meant"
        elif "${args_no_hyphens}" in sweep.command and not sweep.hydra:
            yield f"{key} is passed as {key}=None, which Hydra reads as text; write 'null' in quotes for its null"


def _hydra(sweep: Sweep, script: Script) -> Iterator[str]:
    names = {word.partition("=")[0].lstrip("+") for word in (*sweep.command, *sweep.space.parameters)}
    after_script = re.split(r"\.py |-m [\w.]+ ", " ".join(sweep.command) + " ", maxsplit=1)[-1].split()
    if multirun := {"-m", "--multirun", "hydra.mode=MULTIRUN"}.intersection(after_script):
        yield f"{multirun.pop()} makes each trial a whole Hydra sweep, whose runs would be scored as one; remove it"
    elif "hydra.run.dir" not in names and "outputs" not in sweep.outputs:
        yield (
            "Hydra names its run folder after the second in which it starts, so parallel trials would share it; "
            "add hydra.run.dir=${sweep.trial_dir} to the command"
        )


def _replaced_gpus(sweep: Sweep, script: Script) -> Iterator[str]:
    launcher = " ".join(sweep.command).partition(".py")[0]
    replacing = r"\b(deepspeed)\s(?:.*\s)?(--num_gpus|--num_accelerators|--include|--exclude|-i|-e)[ =]"
    if found := re.search(replacing, launcher) or re.search(r"\b(accelerate).*(--gpu[-_]ids)[ =](?!all)", launcher):
        yield f"{_OWN_GPUS}, which {found[1]} {found[2]} replaces, so all would share the same ones; remove {found[2]}"
        return
    if (found := re.search(r"\baccelerate.*--config[-_]file[ =](\S+)", launcher)) and _names_gpus(sweep, found[1]):
        yield f"{_OWN_GPUS}, which gpu_ids in {found[1]} replaces, so all would share the same ones; set it to all"
    sets_them = bool(_SETS_GPUS.search(script.text))
    for label, value in _named_values(sweep):
        index = re.fullmatch(r"(cuda:)?(\d+)(,\d+)*", str(value))
        if label == "CUDA_VISIBLE_DEVICES" and value not in ("", "-1"):
            yield f"{_OWN_GPUS}, which the sweep file replaces, so all would share {value}; set it for `sweep` itself"
        elif index and _GPU_OPTION.fullmatch(_option_name(label).rpartition(".")[2].lower()) and not sets_them:
            is_first = not int(index[2]) and (script.text or index[1])  # of its own, as far as can be seen
            if not is_first:
                yield f"{_OWN_GPUS} and counts them from 0, so {label} {value} may name none, or another trial's"
    if sets_them:
        yield (
            f"{_OWN_GPUS}, which the trainer sets itself, so all may share one GPU; "
            "leave out its --gpu option, or run with --parallel 1"
        )


def _names_gpus(sweep: Sweep, config: str) -> bool:
    path = Path(sweep.workdir, config)
    return os.path.isfile(path) and bool(re.search(rb"(?m)^gpu_ids: *['\"\[]?\d", path.read_bytes()))


def _seeds(sweep: Sweep) -> Iterator[str]:
    grids = (p.grid() for key in seed_keys(sweep) if not isinstance(p := sweep.space.searched[key], Choice))
    is_drawn = any(grid is None or len(grid) > MOST_LISTED_SEEDS for grid in grids)  # afresh for each run
    if (sweep.seeds > 1 or sweep.finalists > 1) and not is_drawn and "sweep.seed" not in placeholders_used(sweep):
        yield (
            f"{'seeds' if sweep.seeds > 1 else 'repeats'}: no seed reaches the trainer, so if it fixes its own, all "
            "runs of a setting are the same run; pass it ${sweep.seed}"
        )


def _shared_outputs(sweep: Sweep) -> Iterator[str]:
    outputs = (named for named in _named_values(sweep) if is_output(*named))
    if shared := [f"{path} ({label})" for label, path in outputs if _is_shared(sweep, path)]:
        yield (
            f"every trial gets the output path {', '.join(shared)}, so parallel trials would share it and a later "
            "one may resume an earlier one; use ${sweep.trial_dir}, or list it in outputs"
        )
    for path in sweep.metric_files:
        if _is_shared(sweep, path):
            yield (
                f"every trial reads metrics from {path}, so parallel trials would share it and read each other's "
                "numbers; put it under ${sweep.trial_dir}, or run with --parallel 1"
            )


def is_output(label: str, value: Any) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]+", "_", label.lstrip("-+")).lower()
    is_path = isinstance(value, str) and not _NOT_A_PATH.fullmatch(value)
    return bool(is_path and _OUTPUT.search(name) and not _INPUT.search(name))


def _named_values(sweep: Sweep) -> Iterator[tuple[str, Any]]:
    """Each option, variable, fixed parameter and key of the config, with its value."""
    options = {}
    for word, following in zip(sweep.command, (*sweep.command[1:], ""), strict=True):
        name, equals, value = word.partition("=")
        if equals or word.startswith("-"):
            options[name] = value if equals else following
    yield from options.items()
    yield from sweep.env.items()
    parameters = sweep.space.parameters
    for key, parameter in parameters.items():
        if isinstance(parameter, Fixed) and not (sweep.wandb and "${" in str(parameter.value)):
            yield key, parameter.value
    if uses_config(sweep):
        replaced = {_option_name(name).lower() for name in (*options, *parameters, *sweep.command)}
        for key, value in sweep.base_settings.items():
            if _option_name(key).lower() not in replaced and "${" not in str(value):
                yield key, value


def _is_shared(sweep: Sweep, path: str) -> bool:
    if any(
        Path(os.path.normpath(Path(sweep.workdir, path))).is_relative_to(Path(sweep.workdir, own))
        for own in sweep.outputs
    ):
        return False
    names: set[str] = set()
    waiting = list(placeholders_in(path))
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            parameter = sweep.space.parameters.get(name)
            waiting += placeholders_in(parameter.value) if isinstance(parameter, Fixed) else ()
    runs_once = not sweep.repeats and sweep.seeds == 1
    tells_trials_apart = names and names >= set(sweep.space.searched) and (runs_once or "sweep.seed" in names)
    return not (names.intersection(PER_TRIAL) or tells_trials_apart)
