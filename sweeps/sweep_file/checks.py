"""The faults that show only once a sweep is put together."""

import itertools
import math
from collections.abc import Iterable

from sweeps.configs import Variants
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.space import MAX_GRID, Space
from sweeps.definition.sweep import Sweep
from sweeps.definition.validation import Keys, ValidationErrors, at
from sweeps.jobs import placeholders
from sweeps.jobs.param_usage import in_base, plain_values, selects_section, templates, unreached, uses_config
from sweeps.jobs.placeholders import ALL_PARAMETERS, ARGUMENT_LISTS, OWN, WANDB_WORDS, placeholders_in
from sweeps.jobs.resources import possible_needs

MAX_GROUPS = 1000


def check(sweep: Sweep) -> None:
    _check_names(sweep)
    for keys, template in templates(sweep):
        with at(*keys):
            for name in placeholders_in(template):
                _check_placeholder(sweep, name, keys, template)
    _check_config(sweep)
    _check_reach(sweep)
    _check_sizes(sweep)
    possible_needs(sweep, has_gpus=False)


def check_section(sweep: Sweep, variants: Variants | None, warnings: list[str]) -> None:
    """Without ${sweep.variant} the values go into the base's own section, so that is the one to be read."""
    if not (variants and sweep.base and uses_config(sweep)) or selects_section(sweep):
        return
    sections = variants.sections_beside(sweep.base)
    words = plain_values(sweep)
    if len(sections) < 2 or sections[0] in words:
        return
    if other := next((name for name in sections if name in words), None):
        cause = f"it selects the section {other}, which the searched values never reach"
        raise ValidationErrors((("command",), f"{cause}. Write ${{sweep.variant}} in its place, and base: {other}"))
    warnings.append(
        f"the command selects no section, so each trial's values go into {sections[0]}. "
        "Unless the trainer reads that one by itself, pass it ${sweep.variant}"
    )


def with_new_keys(sweep: Sweep, warnings: list[str]) -> Sweep:
    """A fixed or computed value that reaches nothing else goes into the config, if there is one."""
    parameters = dict(sweep.space.parameters)
    has_config = uses_config(sweep)
    for key in unreached(sweep):
        if has_config:
            parameters[key] = parameters[key].model_copy(update={"new": True})
            hint = _similar_key(sweep, key) or " Mark it new: true if that is meant."
            warnings.append(f"{key} is no key of the base config, so each trial's config gains it.{hint}")
        else:
            warnings.append(f"{key} never reaches the trainer; add ${{{key}}} or ${{args}} to the command")
    return sweep.model_copy(update={"space": sweep.space.model_copy(update={"parameters": parameters})})


def with_ending(sweep: Sweep, warnings: list[str]) -> Sweep:
    """Makes sure that the sweep ends, or says that it does not."""
    budget, space = sweep.budget, sweep.space
    if budget.gpu_hours and not (budget.trials or budget.time) and sweep.resources.gpus == 0 and not space.is_finite:
        raise ValidationErrors((("budget",), "trials with gpus: 0 never spend gpu_hours; add trials or time"))
    limited = budget.trials or budget.time or budget.gpu_hours or budget.patience
    if limited or (space.is_finite and sweep.sampler.kind in ("auto", "grid")):
        return sweep
    if sweep.wandb:
        warnings.append("there is no run_cap, so the sweep runs until it is stopped; --trials N sets a limit")
        return sweep
    if not space.is_finite:
        cause = f"a search over {_endless(space)} never ends by itself; add budget: {{trials: 40}}, or use --trials N"
        raise ValidationErrors((("budget",), cause))
    with at("constraints"):
        cells = sum(1 for _ in itertools.islice(space.cells(), MAX_GRID))
    trials = cells * sweep.seeds + sweep.finalists * sweep.repeats * len(sweep.groups())
    warnings.append(f"there is no budget, so the sweep ends after {trials} trials, as many as its grid would take")
    return sweep.model_copy(update={"budget": budget.model_copy(update={"trials": trials})})


def _endless(space: Space) -> str:
    return ", ".join(key for key, parameter in space.searched.items() if parameter.grid() is None)


def _check_names(sweep: Sweep) -> None:
    if sweep.variants and not sweep.space.parameters:
        cause = "there is nothing to search. `sweep derive` shows what varies; name it in derive, or write a space"
        raise ValidationErrors((("variants",), cause))
    for key in () if sweep.wandb else sweep.space.parameters:
        if not key.strip() or key in OWN or key in ALL_PARAMETERS:
            raise ValidationErrors(
                (("space", key), f"{key!r} cannot name a parameter, as ${{{key}}} means something else")
            )
        if key.startswith("-"):
            raise ValidationErrors((("space", key), f"write {key.lstrip('-')} without hyphens; ${{args}} adds them"))


def _check_placeholder(sweep: Sweep, name: str, keys: Keys, template: str) -> None:
    if name in ARGUMENT_LISTS and (keys != ("command",) or placeholders.whole_placeholder(template) != name):
        raise SpecError(f"${{{name}}} becomes several arguments, so it must be a word of its own in the command")
    if name == "args_json" and keys[0] == "space":
        raise SpecError(f"${{{name}}} holds the parameters, so no parameter can hold it; put it in the command")
    if name == "sweep.checkpoint":
        if keys != ("resume", "args"):
            raise SpecError("a trial's first start has no ${sweep.checkpoint}; put it in resume: {args: ...}")
        if not (sweep.resume and sweep.resume.checkpoint):
            raise SpecError("${sweep.checkpoint} needs a glob that finds it, as in checkpoint: checkpoint-*")
        return
    known = [*sweep.space.parameters, *OWN, *ALL_PARAMETERS, *WANDB_WORDS, *sweep.base_settings]
    if name in known or placeholders.VARIABLE.fullmatch(name):
        return
    if name == "program":
        raise SpecError("${program} belongs to W&B files; write the program's name")
    if f"sweep.{name}" in OWN:
        hint = f" Did you mean 'sweep.{name}'?"
    elif name.isupper() and name.isidentifier():
        hint = f" An environment variable is written ${{envvar:{name}}}."
    else:
        hint = _key_of_role(sweep, name) or did_you_mean(name, known) or " Add it to space."
    raise SpecError(f"unknown placeholder ${{{name}}}.{hint} Write $${{ for a literal ${{.")


def _key_of_role(sweep: Sweep, word: str) -> str:
    return next((f" Did you mean {key!r}?" for role, key in sweep.roles.items() if role == word != key), "")


def _check_config(sweep: Sweep) -> None:
    if not uses_config(sweep):
        return
    if not sweep.variants:
        raise ValidationErrors((("command",), "${sweep.config} is written from your own config; add variants: PATH"))
    if sweep.base is None:
        cause = "they have no common parent, so say which one supplies the unsearched keys: add base: NAME"
        raise ValidationErrors((("variants",), f"{cause}. `sweep derive` lists the names"))


def _check_reach(sweep: Sweep) -> None:
    lost = [key for key in unreached(sweep) if key in sweep.space.searched]
    if lost:
        raise ValidationErrors(
            *((("space", key), f"is searched but reaches nothing. {_way(sweep, key)}") for key in lost)
        )


def _way(sweep: Sweep, key: str) -> str:
    if uses_config(sweep):
        hint = _similar_key(sweep, key)
        return f"The base config {sweep.base!r} has no such key.{hint} If the trainer reads it, mark it new: true."
    config = ", ${sweep.config}" if in_base(sweep, key) or sweep.space.parameters[key].new else ""
    derived = " If it was derived, `derive` can leave it out." if sweep.variants else ""
    return f"Add ${{{key}}}{config} or ${{args}} to the command.{derived}"


def _similar_key(sweep: Sweep, key: str) -> str:
    endings: Iterable[str] = (other for other in sweep.base_settings if other.lower().endswith(f".{key.lower()}"))
    nested = next((f" Did you mean {other!r}?" for other in endings), "")
    return _key_of_role(sweep, key) or nested or did_you_mean(key, sweep.base_settings)


def _check_sizes(sweep: Sweep) -> None:
    space = sweep.space
    if sweep.sampler.kind == "grid" and not space.is_finite:
        cause = f"a grid needs choices or a step for {_endless(space)}, with at most {MAX_GRID:,} values"
        raise ValidationErrors((("sampler",), cause))
    if sweep.sampler.kind == "grid":
        with at("constraints"):
            next(space.cells(), None)
    if (groups := math.prod(len(space.searched[key].grid() or ()) for key in sweep.compare)) > MAX_GROUPS:
        raise ValidationErrors(
            (("compare",), f"that makes {groups:,} groups, and the limit is {MAX_GROUPS:,}; compare fewer")
        )
