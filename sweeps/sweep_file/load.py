"""From a sweep file, a W&B or Hydra file, a dict or a Spec to a checked Sweep."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeps.configs import Variants, load_variants
from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.core.objective import Objective
from sweeps.definition.space import Choice
from sweeps.definition.sweep import Sweep
from sweeps.definition.validation import ValidationErrors, at
from sweeps.jobs.build import make_job
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.param_usage import options_for
from sweeps.jobs.script import Script
from sweeps.sweep_file.checks import check, check_section, with_ending, with_new_keys
from sweeps.sweep_file.hydra_sweeper import is_sweeper_file, translate_sweeper
from sweeps.sweep_file.resolve import resolve
from sweeps.sweep_file.schema import BudgetSection, Spec, Translation, checked_name
from sweeps.sweep_file.scoring import objectives_of, patterns_of
from sweeps.sweep_file.source import SweepSource, read_source
from sweeps.sweep_file.wandb import translate as wandb
from sweeps.sweep_file.warnings import find_warnings, unselected_base


def load_spec(
    source: str | Path | Mapping[str, Any] | Spec,
    *,
    name: str | None = None,
    trials: int | None = None,
    plain_variants: bool = False,
) -> LoadedSweep:
    """Makes every check that needs no Ray. `name` and `trials` replace the sweep's own."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    origin = read_source(path) if path else SweepSource(source)
    if trials is not None and (isinstance(trials, bool) or not isinstance(trials, int) or trials < 1):
        raise SpecError(f"the number of trials must be a whole number from 1, not {trials!r}")
    if name is not None:
        checked_name(name)

    with origin.located():
        translation = _translate(origin)
        spec, warnings = translation.spec, [*origin.warnings, *translation.warnings, *origin.words_read_as_booleans()]
        if trials is not None:
            spec.budget = BudgetSection(**{**spec.budget.model_dump(), "trials": trials})
        home = path.absolute().parent if path and not translation.extras else Path.cwd()
        sweep, variants = _resolved(spec, name or _name(spec, path), _workdir(spec, home), warnings, plain_variants)
        objective = replace(sweep.objective, target=translation.target)
        sweep = sweep.model_copy(update={**translation.extras, "objective": objective})
        check(sweep)
        check_section(sweep, variants, warnings)
        sweep = with_ending(with_new_keys(sweep, warnings), warnings)
        script = Script(sweep)
        sweep = sweep if sweep.wandb else _spelt_for(sweep, script)
        warnings += unselected_base(sweep, script) if spec.base else ()
        loaded = LoadedSweep(sweep, variants, warnings + find_warnings(sweep, script), path and path.absolute())
        _rehearse(loaded)
    return loaded


def _resolved(spec: Spec, name: str, workdir: Path, warnings: list[str], plain: bool) -> tuple[Sweep, Variants | None]:
    try:
        return resolve(spec, name, workdir, warnings, plain)
    except SpecError:
        # `base` may name a data file among scripts that look more like variants.
        if spec.base and not plain:
            with suppress(SpecError):
                if spec.base not in load_variants(spec.variants, workdir).names:
                    return resolve(spec, name, workdir, warnings, True)
        raise


def read_scoring(path: str | Path) -> tuple[Objective, tuple[Pattern, ...], tuple[str, ...]]:
    """What a sweep would score, without reading its variants."""
    origin = read_source(Path(path))
    with origin.located():
        spec = _translate(origin).spec
        return objectives_of(spec)[0], patterns_of(spec), tuple(spec.metrics.files)


def _translate(origin: SweepSource) -> Translation:
    if is_sweeper_file(origin.data):
        return translate_sweeper(origin.data, origin.document.path if origin.document else None)
    if wandb.is_wandb(origin.data):
        return wandb.translate(origin.data)
    _refuse_other_files(origin.data)
    return Translation(Spec.model_validate(origin.as_written()), {}, None, [])


def _refuse_other_files(data: Any) -> None:
    """A list of its every key as unknown would not tell the user what is wrong."""
    if not isinstance(data, Mapping) or not data or {"command", "objective", "space", "variants"} & data.keys():
        return
    if wrapper := next((key for key, inner in data.items() if wandb.is_wandb(inner) and "parameters" in inner), None):
        raise ValidationErrors(
            ((str(wrapper),), "holds a W&B sweep. Give that a file of its own, with its keys at the margin")
        )
    if 2 * len(data.keys() - Spec.model_fields.keys()) > len(data):
        cause = "this is no sweep file, since it has no command, space or objective"
        raise ValidationErrors(((), f"{cause}. If it is a trainer's config, `sweep init` writes a sweep file for it"))


def _name(spec: Spec, path: Path | None) -> str:
    if spec.name:
        return spec.name
    if path is None:
        raise ValidationErrors(
            (("name",), "a sweep that is not a file needs one, for its study and its results folder")
        )
    with at("name"):
        return checked_name(path.stem)


def _workdir(spec: Spec, home: Path) -> Path:
    workdir = Path(os.path.realpath(home / os.path.expanduser(spec.workdir or ".")))
    if not os.path.isdir(workdir):
        raise ValidationErrors((("workdir",), f"{workdir} is not a folder; a relative one starts at {home}"))
    return workdir


def _spelt_for(sweep: Sweep, script: Script) -> Sweep:
    """Values are spelt as by Python's `str`, but for a trainer that is seen not to read that."""
    parameters = dict(sweep.space.parameters)
    for key, parameter in parameters.items():
        if (
            isinstance(parameter, Choice)
            and None in parameter.choices
            and options_for(sweep, key)
            and script.cannot_read_none(key)
        ):
            parameters[key] = parameter.model_copy(update={"omit_null": True})
    space = sweep.space.model_copy(update={"parameters": parameters})
    return sweep.model_copy(update={"space": space, "hydra": sweep.hydra or script.takes_hydra_values})


def _rehearse(loaded: LoadedSweep) -> None:
    """Whatever would go wrong in writing a trial's job goes wrong now."""
    space = loaded.sweep.space
    drawn = next(filter(space.allows, space.probes({})))
    with at("space"):
        make_job(loaded, 0, space.active(drawn), 0, Path("trial"), "sweep-rehearsal", has_gpus=False, resume=True)
