"""Where placeholders stand, and by which way each parameter gets to the trainer."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from sweeps.definition.space import Fixed
from sweeps.definition.sweep import Sweep
from sweeps.definition.validation import Keys
from sweeps.jobs.placeholders import ALL_PARAMETERS, VARIABLE, escape_all_but_own, placeholders_in
from sweeps.jobs.resources import resource_keys

_OPTION_LISTS = ("args", "args_no_equals", "args_no_boolean_flags")
_SECTION = re.compile(r"(.*[=:#@\s.'\"])?\$\{sweep\.variant\}([\s'\"].*)?", re.DOTALL)
_HYDRA_FOLDER = re.compile(r" (--config-path|--config-dir|-cp|-cd)[ =]\$\{sweep\.trial_dir\}")


def templates(sweep: Sweep) -> Iterator[tuple[Keys, Any]]:
    """Everything that may hold placeholders, with its place in the sweep file."""
    yield from ((("command",), word) for word in sweep.command)
    yield from ((("env", name), text) for name, text in sweep.env.items())
    yield from ((("metrics", "files"), path) for path in sweep.metric_files)
    if sweep.resume:
        yield from ((("resume", "args"), word) for word in sweep.resume.args)
        yield ("resume", "checkpoint"), sweep.resume.checkpoint
    for key, fixed in sweep.space.parameters.items():
        if isinstance(fixed, Fixed) and (not sweep.wandb or isinstance(fixed.value, str)):
            yield ("space", key), escape_all_but_own(fixed.value) if sweep.wandb else fixed.value


def placeholders_used(sweep: Sweep) -> set[str]:
    return {name for _, template in templates(sweep) for name in placeholders_in(template)}


def variables_used(sweep: Sweep) -> list[str]:
    names = {*placeholders_used(sweep), *placeholders_in(sweep.notify)}
    return sorted(found[1] for name in names if (found := VARIABLE.fullmatch(name)))


def options_for(sweep: Sweep, key: str, macros: Collection[str] = _OPTION_LISTS) -> list[str]:
    """The options whose value the parameter is, in the command itself or through one of `macros`."""
    own = re.findall(rf"\0(--?[A-Za-z][\w.-]*)[=\0]\$\{{{re.escape(key)}\}}(?=\0)", "\0".join(("", *sweep.command, "")))
    listed = any(f"${{{macro}}}" in sweep.command for macro in macros)
    return own + [sweep.space.parameters[key].flag or f"--{key}"] * listed


def uses_config(sweep: Sweep) -> bool:
    """Whether the trainer is pointed at the trial's config: by its path, or for Hydra by its folder and name."""
    used = placeholders_used(sweep)
    by_folder = "sweep.variant" in used and bool(_HYDRA_FOLDER.search(" ".join(sweep.command)))
    return "sweep.config" in used or (by_folder and bool(sweep.variants))


def selects_section(sweep: Sweep) -> bool:
    """Whether the trainer can be told of the section that a trial adds. `runs/${sweep.variant}` tells it nothing."""
    return any(_SECTION.fullmatch(str(template)) for _, template in templates(sweep))


def plain_values(sweep: Sweep) -> set[str]:
    """The command's and the environment's values, without the options before them."""
    return {word.rpartition("=")[2] for word in (*sweep.command[1:], *sweep.env.values())}


def in_base(sweep: Sweep, key: str) -> bool:
    """Whether the base config has the key, as a value, a mapping or a list's item."""
    settings = sweep.base_settings
    if key in settings or any(other.startswith(f"{key}.") for other in settings):
        return True
    parts = key.split(".")
    return any(_has(settings.get(".".join(parts[:cut])), parts[cut:]) for cut in range(1, len(parts)))


def _has(value: Any, path: list[str]) -> bool:
    if not path:
        return True
    items = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
    return isinstance(items, dict) and path[0] in items and _has(items[path[0]], path[1:])


def config_keys(sweep: Sweep) -> set[str]:
    return {key for key, parameter in sweep.space.parameters.items() if parameter.new or in_base(sweep, key)}


def unreached(sweep: Sweep) -> list[str]:
    """The parameters that no placeholder, expression or config takes."""
    used = placeholders_used(sweep)
    if sweep.wandb or used.intersection(ALL_PARAMETERS):
        return []
    space = sweep.space
    used |= resource_keys(sweep) | (config_keys(sweep) if uses_config(sweep) else set())
    used |= space.keys_in_expressions()
    return [key for key in space.parameters if key not in used]
