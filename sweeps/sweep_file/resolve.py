"""A Spec with its variants read, its space derived and its defaults filled in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from sweeps.configs import Derivation, Variants, derive, load_variants, recognise_roles
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.expressions import names_in, with_constants
from sweeps.definition.space import Computed, Fixed, Parameter, Space, extent
from sweeps.definition.sweep import (
    Budget,
    Disk,
    PrunerSettings,
    ResourceSettings,
    Role,
    SamplerSettings,
    Sweep,
)
from sweeps.definition.validation import ValidationErrors, at
from sweeps.jobs.placeholders import split_command
from sweeps.sweep_file.baselines import stated_baselines, variant_baselines
from sweeps.sweep_file.entries import to_parameter
from sweeps.sweep_file.feasibility import check_feasible
from sweeps.sweep_file.learning_rate import with_lr_rule
from sweeps.sweep_file.running import notify_of, outputs_of, resume_of, slurm_of
from sweeps.sweep_file.schema import Formula, Spec
from sweeps.sweep_file.scoring import objectives_of, patterns_of, requirements_of
from sweeps.sweep_file.units import parse_duration, parse_size


def resolve(spec: Spec, name: str, workdir: Path, warnings: list[str], plain: bool) -> tuple[Sweep, Variants | None]:
    written = {key: to_parameter(entry) for key, entry in spec.space.items()}
    with at("command"):
        command = split_command(spec.command)
    variants, derivation = _read_variants(spec, workdir, written, command, plain)
    base = derivation.base if derivation else None
    settings = variants.settings(base) if variants and base is not None else {}
    warnings += derivation.notes if derivation else ()
    derived = derivation.space if derivation else {}
    still_new = {
        key: written[key].model_copy(update={"new": True}) for key in written if key in derived and derived[key].new
    }
    parameters = {**derived, **written, **still_new}
    names = _Names(parameters, settings)
    space = _space(spec, parameters, derivation, names)
    roles = _roles(spec, space, settings, derivation)
    objective, *other_objectives = objectives_of(spec)

    sweep = Sweep(
        name=name,
        workdir=str(workdir),
        command=command,
        env=spec.env,
        space=space,
        compare=_compare(spec, space, roles, derivation),
        objective=objective,
        other_objectives=tuple(other_objectives),
        require=requirements_of(spec, space.searched),
        budget=Budget(**{**spec.budget.model_dump(), "time": _seconds(spec.budget.time)}),
        resources=_resources(spec, names),
        sampler=SamplerSettings(**spec.sampler.model_dump()),
        pruner=PrunerSettings(**spec.pruner.model_dump()),
        seeds=spec.seeds,
        repeats=getattr(spec.repeats, "runs", spec.repeats),
        finalists=getattr(spec.repeats, "top", 1),
        warm_start=tuple(spec.warm_start),
        roles=roles,
        variants=tuple(spec.variants),
        plain_variants=plain,
        base=base,
        base_settings=settings,
        metric_files=tuple(spec.metrics.files),
        patterns=patterns_of(spec),
        timeout=_seconds(spec.timeout),
        stall_timeout=_seconds(spec.stall_timeout),
        retries=spec.retries,
        on_retry=spec.on_retry,
        resume=resume_of(spec),
        disk=_disk(spec),
        encoding=spec.encoding,
        outputs=outputs_of(spec, workdir, command),
        on_doubt=spec.on_doubt,
        notify=notify_of(spec),
        slurm=slurm_of(spec),
        hooks=("wandb",) if spec.metrics.wandb else (),
    )
    with at("space"):
        sweep = with_lr_rule(sweep, spec, derivation, warnings)
        baselines = variant_baselines(sweep, variants, derivation.usable) if variants and derivation else ()
    if spec.baseline:
        baselines = stated_baselines(sweep, spec.baseline, warnings)
    sweep = sweep.model_copy(update={"baselines": baselines})
    return sweep, variants


def _read_variants(
    spec: Spec, workdir: Path, written: Mapping[str, Parameter], command: tuple[str, ...], plain: bool
) -> tuple[Variants | None, Derivation | None]:
    if not spec.variants:
        for key in ("base", "derive"):
            if getattr(spec, key):
                raise ValidationErrors(((key,), "needs the config files that it speaks of; add variants: PATH"))
        return None, None
    with at("variants"):
        variants = load_variants(spec.variants, workdir, command, plain)
    with at("base"):
        base = variants.default_base if spec.base is None else variants.find(spec.base)
    known = {key for variant in variants.names for key in variants.settings(variant)}
    roles = {role: key for role, key in spec.roles.model_dump().items() if key in known}
    with at("derive" if spec.derive else "variants"):
        derivation = derive(variants, base, spec.derive, roles, spec.lr_rule)
        # The learning rates to search depend on the batch sizes, which `space` may have replaced.
        if sizes := written.get(derivation.roles.get("batch_size", "")):
            derivation = derive(variants, base, spec.derive, roles, spec.lr_rule, extent(sizes))
    return variants, derivation


class _Names:
    """What an expression may read: the parameters, and the base config's other values as constants."""

    def __init__(self, parameters: Mapping[str, Parameter], settings: Mapping[str, Any]) -> None:
        self._parameters = parameters
        self._constants = {key: value for key, value in settings.items() if key not in parameters}

    def bind(self, expression: str, *keys: str | int) -> str:
        with at(*keys):
            names = names_in(expression)
            for name in names:
                if name not in self._parameters and name not in self._constants:
                    raise SpecError(
                        f"{expression!r} reads {name}, which is no parameter.{self._hint(name, expression)}"
                    )
            if any(name in self._constants for name in names):
                expression = with_constants(expression, self._constants)
                names_in(expression)
            return expression

    def _hint(self, name: str, expression: str) -> str:
        if odd := [key for key in self._parameters if name in key and key in expression]:
            return f" Write that key as ${{{odd[0]}}}."
        if any(name in (getattr(parameter, "choices", None) or ()) for parameter in self._parameters.values()):
            return f" Text goes in quotes: '{name}'."
        return did_you_mean(name, [*self._parameters, *self._constants]) or " Add it to space."


def _space(spec: Spec, parameters: Mapping[str, Parameter], derivation: Derivation | None, names: _Names) -> Space:
    bound = {}
    for key, parameter in parameters.items():
        texts = {field: text for field in ("when", "expr") if (text := getattr(parameter, field, None))}
        bound[key] = parameter.model_copy(update={f: names.bind(text, "space", key, f) for f, text in texts.items()})
    # A derived constraint yields once the user has rewritten every key in it.
    derived = [rule for rule in (derivation.constraints if derivation else ()) if set(names_in(rule)) - set(spec.space)]
    constraints = [names.bind(rule, "constraints", index) for index, rule in enumerate([*spec.constraints, *derived])]
    space = Space(parameters=bound, constraints=tuple(constraints))
    check_feasible(space)
    return space


def _roles(spec: Spec, space: Space, settings: Mapping[str, Any], derivation: Derivation | None) -> dict[Role, str]:
    """Weakest first: a key that is searched beats one that only the base config has."""
    derived = dict(derivation.roles) if derivation else {}
    samples = {key: values for key in space.parameters if (values := _samples(space, key))}
    in_space = {role: key for role, key in recognise_roles(samples).items() if key not in derived.values()}
    roles = {
        **recognise_roles({key: [value] for key, value in settings.items()}),
        **derived,
        **in_space,
        **{role: key for role, key in derived.items() if key in space.parameters},
    }
    stated: dict[Any, str] = spec.roles.model_dump(exclude_none=True)
    known = [*space.parameters, *settings]
    for role, key in stated.items():
        if key not in known:
            cause = f"{key} is neither a parameter nor a key of the base config.{did_you_mean(key, known)}"
            raise ValidationErrors((("roles", role), cause))
    return {role: key for role, key in roles.items() if key in known and key not in stated.values()} | stated


def _samples(space: Space, key: str) -> list[Any]:
    parameter = space.parameters[key]
    if isinstance(parameter, Fixed):
        return [parameter.value]
    if isinstance(parameter, Computed):
        values = (space.values(drawn) for drawn in space.probes({}) if space.allows(drawn))
        return next(([found[key]] for found in values if key in found), [])
    return list(getattr(parameter, "choices", ())) or [parameter.from_unit(unit) for unit in (0.25, 0.5, 0.75)]


def _compare(spec: Spec, space: Space, roles: Mapping[Any, str], derivation: Derivation | None) -> tuple[str, ...]:
    keys = []
    for index, word in enumerate(spec.compare):
        key = word if word in space.parameters else roles.get(word, word)
        with at("compare", index):
            if key not in space.searched:
                raise SpecError(f"{key} is not searched.{_how_to_search(key, space, derivation)}")
            grid = space.searched[key].grid()
            if grid is None:
                raise SpecError(f"{key} has endless values; give it choices or a step")
        keys.append(key)
    return tuple(dict.fromkeys(keys))


def _how_to_search(key: str, space: Space, derivation: Derivation | None) -> str:
    if key in space.parameters:
        return " It is fixed or computed; compare a key that has choices."
    if derivation and key in derivation.varying:
        return " Name it in derive, or give it choices in space."
    if key in get_args(Role):
        return " Give its key choices in space, and name that key under roles if it is not recognised."
    return did_you_mean(key, space.searched) or " Give it choices in space."


def _resources(spec: Spec, names: _Names) -> ResourceSettings:
    amounts = {
        key: names.bind(amount.expr, "resources", key) if isinstance(amount, Formula) else amount
        for key, amount in dict(spec.resources).items()
    }
    if isinstance(nodes := amounts["nodes"], float) and nodes != int(nodes):
        raise ValidationErrors((("resources", "nodes"), f"must be a whole number from 1, not {nodes}"))
    return ResourceSettings.model_validate(amounts)


def _disk(spec: Spec) -> Disk:
    sizes = {key: parse_size(size) for key in ("bulky", "min_free") if (size := getattr(spec.disk, key))}
    return Disk(keep_best=spec.disk.keep_best, **sizes)


def _seconds(duration: str | None) -> float | None:
    return None if duration is None else parse_duration(duration)
