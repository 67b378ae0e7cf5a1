"""What is allowed in a sweep, but is more often a mistake."""

import os
import re
from collections.abc import Iterator
from typing import Any

from sweeps.definition.space import Choice, Computed, Fixed, Space
from sweeps.definition.sweep import Sweep
from sweeps.jobs.param_usage import placeholders_used, uses_config
from sweeps.jobs.placeholders import ALL_PARAMETERS, PER_TRIAL, VARIABLE, placeholders_in
from sweeps.jobs.resources import possible_needs

_OUTPUT = re.compile(
    r"(^|_)(o|out|output|outdir|outfile|logdir|logfile|savedir|workdir|save_to)$"
    r"|(^|_)(out|outputs?|dump|save|saving|logs?|logging|work|runs?|exp|experiment|results?|tensorboard|tb|default_root)"
    r"(_\w+)?_?(dir|directory|folder|path|file|root)$"
    r"|(^|_)(checkpoints?|ckpt|snapshots?)_?(dir|directory|folder)$"
)
_INPUT = re.compile(r"(^|_)(load|resume|pretrained|init|input|from|data)(_|$)")
_MEANT_AS_SEARCH = re.compile(
    r"[\w.]*(uniform|choice|range|interval|randint|grid_search|linspace|logspace)\(.*\)"
    r"|[\d.e-]+((, +| to |\.\.)[\d.e-]+)+"
)
_NOT_A_PATH = re.compile(r"|[\d.]+|true|false|none|null|/dev/\w+|-.*", re.IGNORECASE)


def find_warnings(sweep: Sweep) -> list[str]:
    found = (
        *(_overridden, _unsearched_text, _booleans, _nulls_for_hydra, _shared_outputs, _unexpanded),
        *(_never_active, _thin_budget, _idle_gpus),
    )
    return list(dict.fromkeys(warning for find in found for warning in find(sweep)))


def unselected_base(sweep: Sweep) -> Iterator[str]:
    """For a `base` that the user stated. Only the trial's config, or the command's own words, can apply it."""
    words = " ".join([*sweep.command, *sweep.env.values()])
    named = sweep.base is None or os.path.basename(sweep.base) in words
    takes_its_values = (placeholders_used(sweep) - set(sweep.space.parameters)) & set(sweep.base_settings)
    if not (named or uses_config(sweep) or takes_its_values):
        yield (
            f"the command neither takes ${{sweep.config}} nor names {sweep.base}, so the trainer does not get the "
            "base's values for the keys that are not searched"
        )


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


def _unsearched_text(sweep: Sweep) -> Iterator[str]:
    for key, parameter in sweep.space.parameters.items():
        if not sweep.wandb and isinstance(parameter, Fixed) and _MEANT_AS_SEARCH.fullmatch(str(parameter.value)):
            yield (
                f"{key} is fixed at the text {parameter.value!r}. To search it, write choices as [1, 2] "
                "or a range as {low: 1, high: 2}"
            )


def _booleans(sweep: Sweep) -> Iterator[str]:
    if not {"${args}", "${args_no_equals}"}.intersection(sweep.command):
        return
    for key, parameter in sweep.space.parameters.items():
        booleans = [value for value in _some_values(sweep.space, key) if isinstance(value, bool)]
        if sweep.wandb and all(booleans):  # it works under W&B, so it works here
            continue
        if booleans and not (parameter.flag or parameter.false_flag or key in sweep.nested):
            remedy = "use ${args_no_boolean_flags}" if sweep.wandb else f"give it flag: --{key}"
            yield (
                f"{key} is a boolean without a flag, so it is passed as --{key}={min(booleans)}. To argparse's "
                f"type=bool even False is true; if the trainer has a switch, {remedy}"
            )


def _nulls_for_hydra(sweep: Sweep) -> Iterator[str]:
    if {"${args_no_hyphens}", "${args_append_hydra}", "${args_override_hydra}"}.intersection(sweep.command):
        for key in sweep.space.parameters:
            if None in _some_values(sweep.space, key):
                yield f"{key} is passed as {key}=None, which Hydra reads as text; write 'null' in quotes for its null"


def _shared_outputs(sweep: Sweep) -> Iterator[str]:
    outputs = (named for named in _named_values(sweep) if _is_output(*named))
    if shared := [f"{path} ({label})" for label, path in outputs if _is_shared(sweep, path)]:
        yield (
            f"every trial gets the output path {', '.join(shared)}, so parallel trials would share it and a later "
            "one may resume an earlier one; use ${sweep.trial_dir}"
        )
    for path in sweep.metric_files:
        if _is_shared(sweep, path):
            yield (
                f"every trial reads metrics from {path}, so parallel trials would share it and read each other's "
                "numbers; put it under ${sweep.trial_dir}, or run with --parallel 1"
            )


def _is_output(label: str, value: Any) -> bool:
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
        settings = sweep.base_settings.items()
        yield from ((key, value) for key, value in settings if key.lower() not in replaced and "${" not in str(value))


def _is_shared(sweep: Sweep, path: str) -> bool:
    names: set[str] = set()
    waiting = list(placeholders_in(path))
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            parameter = sweep.space.parameters.get(name)
            waiting += placeholders_in(parameter.value) if isinstance(parameter, Fixed) else ()
    tells_trials_apart = names and names >= set(sweep.space.searched) and (not sweep.repeats or "sweep.seed" in names)
    return not (names.intersection(PER_TRIAL) or tells_trials_apart)


def _unexpanded(sweep: Sweep) -> Iterator[str]:
    for name in sorted(placeholders_used(sweep)):
        if (variable := VARIABLE.fullmatch(name)) and variable[1] not in os.environ:
            yield f"the environment variable {variable[1]} is not set, so ${{{name}}} becomes the text {variable[1]}"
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
    if trials and trials < (needed := len(sweep.groups()) * (1 + sweep.repeats)):
        purpose = f"one trial and {sweep.repeats} repeats" if sweep.repeats else "one trial"
        yield f"a budget of {trials} is too small: {purpose} in each group would take {needed} trials"


def _idle_gpus(sweep: Sweep) -> Iterator[str]:
    gpus = sweep.resources.gpus
    if isinstance(gpus, str) and "//" in gpus and any(needs.gpus == 0 for needs in possible_needs(sweep, True)):
        yield f"{gpus!r} gives some trials no GPU; write max(1, {gpus}) unless that is meant"
