"""How a sweep differs from the one whose results are stored."""

from collections.abc import Mapping
from typing import Any

from sweeps.spec.space import Computed, Fixed
from sweeps.spec.sweep import Sweep


def incomparable_changes(old: Sweep, new: Sweep) -> list[str]:
    """One line for each change after which the same parameters might give another result."""
    before, after = _conditions(old), _conditions(new)
    return [
        f"{what}: {before.get(what, '(absent)')} -> {after.get(what, '(absent)')}"
        for what in {**before, **after}
        if before.get(what) != after.get(what)
    ]


def needs_migration(old: Sweep, new: Sweep) -> bool:
    """Whether the stored study's distributions, name or scores are out of date."""
    return (old.space.searched, old.name) != (new.space.searched, new.name) or scores_differ(old, new)


def scores_differ(old: Sweep, new: Sweep) -> bool:
    return _scoring(old) != _scoring(new)


def _scoring(sweep: Sweep) -> dict[str, Any]:
    return sweep.objective.model_dump(exclude={"target"})


def _conditions(sweep: Sweep) -> dict[str, str]:
    parameters = sweep.space.parameters
    conditions = {"command": " ".join(repr(word) if " " in word else word for word in sweep.command)}
    conditions |= _labelled("objective.", _scoring(sweep))
    conditions |= _labelled("env.", sweep.env)
    unsearched = {key: value for key, value in sweep.base_settings.items() if key not in parameters}
    conditions |= _labelled("base config: ", unsearched)
    for key, parameter in parameters.items():
        if isinstance(parameter, Fixed):
            conditions[f"space.{key}"] = repr(parameter.value)
        else:
            conditions[f"space.{key}"] = parameter.expr if isinstance(parameter, Computed) else "searched"
        conditions |= _labelled(
            f"space.{key}.", parameter.model_dump(include={"when", "flag", "false_flag"}, exclude_none=True)
        )
    return conditions


def _labelled(prefix: str, values: Mapping[str, Any]) -> dict[str, str]:
    return {prefix + key: repr(value) for key, value in values.items()}
