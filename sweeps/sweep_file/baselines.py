"""The user's own settings, which run first: the `baseline` key, or else their variants."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sweeps.configs import Variants
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.core.values import identity, is_number
from sweeps.definition.space import Choice, Searched
from sweeps.definition.sweep import Baseline, Sweep
from sweeps.definition.validation import ValidationErrors, at, shown
from sweeps.sweep_file.sections import as_number, plain


def variant_baselines(sweep: Sweep, variants: Variants, usable: Sequence[str]) -> tuple[Baseline, ...]:
    """Those of the variants that lie in the space."""
    space = sweep.space
    found: dict[Any, Baseline] = {}
    for variant in usable:
        settings = {**sweep.base_settings, **variants.settings(variant)}
        own = {
            key: _as_searched(parameter, settings[key])
            for key, parameter in space.searched.items()
            if key in settings and parameter.contains(settings[key])
        }
        # A value that the variant lacks, or that lies outside the space, matters only where it is active.
        params = space.active({key: parameter.from_unit(0) for key, parameter in space.searched.items()} | own)
        if not params or set(params) - set(own):
            continue
        if space.allows(params) and (identity(params) not in found or variant == sweep.base):
            found[identity(params)] = Baseline(variant=variant, params=params)
    return tuple(found.values())


def stated_baselines(sweep: Sweep, written: Mapping[str, Any], warnings: list[str]) -> tuple[Baseline, ...]:
    """One, or one for each value of a compared key that it leaves open. It may lie outside the space."""
    space = sweep.space
    known = {
        key: _as_searched(parameter, sweep.base_settings[key])
        for key, parameter in space.searched.items()
        if key in sweep.base_settings and (key not in sweep.compare or parameter.contains(sweep.base_settings[key]))
    }
    for key, value in written.items():
        with at("baseline", key):
            known[key] = _stated(sweep, key, plain(value))
    middle = {key: parameter.from_unit(0.5) for key, parameter in space.searched.items()}
    with at("baseline"):
        drawn = [space.active(middle | group | known) for group in sweep.groups()]
        allowed = list({identity(params): params for params in drawn if space.allows(params)}.values())
    if not allowed:
        cause = f"{_listed(drawn[0])} is no trial that the constraints and expressions allow; loosen them"
        raise ValidationErrors((("baseline",), cause))
    guessed = {key: middle[key] for params in allowed for key in params if key not in (*known, *sweep.compare)}
    if guessed:
        warnings.append(
            f"baseline leaves out {', '.join(guessed)}, so it runs with {_listed(guessed)}, from the middle of the "
            "space. Add your own values, or it is not your present setting"
        )
    return tuple(Baseline(variant="baseline", params=params) for params in allowed)


def _stated(sweep: Sweep, key: str, value: Any) -> Any:
    searched = sweep.space.searched
    if key not in searched:
        fixed = " It is fixed or computed, so leave it out." if key in sweep.space.parameters else ""
        raise SpecError(
            f"is not searched.{fixed or did_you_mean(key, searched) or ' Add it to space, or leave it out.'}"
        )
    parameter = searched[key]
    if not isinstance(parameter, Choice):
        value = as_number(value)
        if isinstance(parameter.from_unit(0.5), int) and value != int(value):
            raise SpecError(f"must be a whole number, as the searched values are, not {value}")
    if not parameter.contains(value):
        if key in sweep.compare:
            raise SpecError(f"{shown(value)} is none of the compared values; add it to them")
        if isinstance(value, float) and math.isnan(value):
            raise SpecError("cannot be NaN, which equals nothing")
        if isinstance(value, list) and not any(isinstance(one, list) for one in parameter.grid() or ()):
            raise SpecError(f"must be one value, not {shown(value)}")
    return _as_searched(parameter, value)


def _as_searched(parameter: Searched, value: Any) -> Any:
    """With the type that the search would give it: a variant may write 1 where the choices have 1.0."""
    if isinstance(parameter, Choice):
        exact = (choice for choice in parameter.choices if repr(choice) == repr(value))
        return next(exact, parameter.from_unit(parameter.to_unit(value)) if parameter.contains(value) else value)
    if parameter.grid() is not None and parameter.contains(value):
        return parameter.from_unit(parameter.to_unit(value))
    kind = type(parameter.from_unit(0.5))
    return kind(value) if is_number(value) and math.isfinite(value) and kind(value) == value else value


def _listed(params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in params.items()
    )
