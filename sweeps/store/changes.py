"""How a sweep differs from the one whose results are stored."""

from collections.abc import Mapping
from typing import Any

from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Computed, Fixed
from sweeps.definition.sweep import Sweep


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
    return (_objective(old), old.patterns, old.other_metrics) != (_objective(new), new.patterns, new.other_metrics)


def may_cure(old: Sweep, new: Sweep, record: TrialRecord) -> bool:
    """Whether an edit that is free to make may have removed the cause of this trial's failure."""
    if record.outcome == "timeout" and (old.timeout, old.stall_timeout) != (new.timeout, new.stall_timeout):
        return True
    return record.outcome in ("timeout", "oom") and old.resources != new.resources


def ambiguity(sweep: Sweep, record: TrialRecord, has_results: bool) -> str:
    """What to tell the user of a trial in which the objective matched several series."""
    metric, rivals = sweep.objective.metric, record.rivals
    problem = f"The objective's metric {metric!r} matches several series: {', '.join(rivals)}. Name one of them."
    if not has_results:
        return problem
    return (
        f"{problem} The earlier trials were scored by {rivals[0]}; "
        "--accept-changes scores them again by the one that you name."
    )


def unsearched_values(sweep: Sweep) -> dict[str, Any]:
    parameters = sweep.space.parameters.items()
    return _from_the_base(sweep) | {key: one.value for key, one in parameters if isinstance(one, Fixed)}


def _from_the_base(sweep: Sweep) -> dict[str, Any]:
    """A conditional parameter leaves the base's value to the trials in which it is inactive."""
    parameters = sweep.space.parameters
    return {key: value for key, value in sweep.base_settings.items() if key not in parameters or parameters[key].when}


def _objective(sweep: Sweep) -> dict[str, Any]:
    first = {key: value for key, value in vars(sweep.objective).items() if key != "target"}
    others = [f"{one.goal} {one.metric} ({one.aggregate})" for one in sweep.other_objectives]
    return first | ({"others": others} if others else {})


def _conditions(sweep: Sweep) -> dict[str, str]:
    parameters = sweep.space.parameters
    conditions = {"command": " ".join(repr(word) if " " in word else word for word in sweep.command)}
    conditions |= _labelled("objective.", _objective(sweep))
    conditions["metrics.files"] = repr(list(sweep.metric_files))
    conditions["metrics.patterns"] = repr(
        [one.regex + (f" after {one.after}" if one.after else "") for one in sweep.patterns]
    )
    conditions |= {"outputs": repr(list(sweep.outputs))} if sweep.outputs else {}
    conditions |= _labelled("env.", sweep.env)
    conditions |= _labelled("base config: ", _from_the_base(sweep))
    for key, parameter in parameters.items():
        if isinstance(parameter, Fixed):
            conditions[f"space.{key}"] = repr(parameter.value)
        else:
            conditions[f"space.{key}"] = parameter.expr if isinstance(parameter, Computed) else "searched"
        conditions |= _labelled(
            f"space.{key}.",
            parameter.model_dump(include={"when", "flag", "false_flag", "spread"}, exclude_defaults=True),
        )
    return conditions


def _labelled(prefix: str, values: Mapping[str, Any]) -> dict[str, str]:
    return {prefix + key: repr(value) for key, value in values.items()}
