"""One entry of `space`, as it is written, to and from the parameter that it means."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from sweeps.core.errors import SpecError
from sweeps.core.values import WholeFloat, identity
from sweeps.definition.space import Choice, Computed, Distribution, Fixed, Parameter, Range
from sweeps.definition.validation import shown
from sweeps.sweep_file.sections import Expression, Number, Section, Text, plain

_COMMON = {"when", "flag", "false_flag", "new", "spread", "omit_null"}
_FORMS = {"choices": {"choices"}, "range": {"low", "high", "log", "step", "type"}, "value": {"value"}, "expr": {"expr"}}


class ParameterEntry(Section):
    """A parameter: `choices`, a range from `low` to `high`, a fixed `value` or a computed `expr`."""

    advice = {
        "values": "Did you mean 'choices'?",
        "min": "Did you mean 'low'?",
        "max": "Did you mean 'high'?",
        "distribution": "Write a range as {low: 1e-5, high: 1e-2, log: true}.",
    }

    choices: list[Any] | None = None
    """The values to choose from."""
    low: Number | None = None
    """The smallest value of a range."""
    high: Number | None = None
    """The largest value of a range."""
    log: bool = False
    """Search the range on a logarithmic scale."""
    step: Number | None = None
    """The distance between the range's values."""
    type: Literal["int", "float"] | None = None
    """Two integer bounds give integers, but 0 to 1 must state its type."""
    value: Any = None
    """A fixed value. Text may hold placeholders."""
    expr: Expression | None = None
    """Arithmetic over other parameters."""
    when: Expression | None = None
    """The parameter exists only in trials where this is true."""
    flag: Text | None = None
    """What ${args} passes for true, or the option's name for other values."""
    false_flag: Text | None = None
    """What ${args} passes for false."""
    new: bool = False
    """Add the key to the trial's config although the base config lacks it."""
    spread: bool = False
    """A list becomes several words, for argparse's nargs='+'."""
    omit_null: bool = False
    """Null leaves the option out, in place of the word None."""

    @classmethod
    def _advise(cls, key: str) -> str:
        advice = super()._advise(key)
        nesting = " A nested key is written with dots, as optimizer.lr, and a fixed mapping as {value: {...}}."
        return advice + nesting if advice.startswith(" The keys") else advice


def to_parameter(written: Any) -> Parameter:
    if isinstance(written, Choice | Range | Distribution | Fixed | Computed):
        return written
    written = plain(written)
    if not isinstance(written, Mapping):
        written = {"choices" if isinstance(written, list) else "value": written}
    entry = ParameterEntry.model_validate(written)
    forms = [form for form, keys in _FORMS.items() if keys & entry.model_fields_set]
    if len(forms) != 1:
        mixed = f", and this has {', '.join(sorted(entry.model_fields_set - _COMMON))}" if forms else ""
        raise SpecError(f"a parameter needs exactly one of choices, low and high, value, or expr{mixed}")
    common = entry.model_dump(include=_COMMON)
    if entry.spread and isinstance(entry.choices, list) and not any(isinstance(one, list) for one in entry.choices):
        raise SpecError("spread needs lists to choose from, as in choices: [[64], [64, 64]]; one list is a value")
    if entry.choices is not None:
        return Choice(choices=checked_choices(entry.choices), **common)
    if entry.expr is not None:
        return Computed(expr=entry.expr, **common)
    return Fixed(value=entry.value, **common) if forms == ["value"] else _range(entry, common)


def to_entry(parameter: Parameter) -> Any:
    """The shortest way to write a parameter in a sweep file."""
    entry = plain(parameter.model_dump(exclude_defaults=True, exclude={"integer"}))
    if isinstance(parameter, Range) and (parameter.integer or _has_integer_bounds(parameter)):
        entry["type"] = "int" if parameter.integer else "float"
    if list(entry) == ["choices"]:
        return entry["choices"]
    if list(entry) == ["value"] and not isinstance(entry["value"], list | dict):
        return entry["value"]
    return dict(sorted(entry.items(), key=lambda item: item[0] in _COMMON))


def checked_choices(choices: list[Any]) -> tuple[Any, ...]:
    if not choices:
        raise SpecError("there is nothing to choose from; list a value, or write a fixed empty list as {value: []}")
    integers = {choice for choice in choices if type(choice) is int}
    choices = [WholeFloat(one) if isinstance(one, float) and one in integers else one for one in choices]
    seen = set()
    for choice in choices:
        if isinstance(choice, float) and math.isnan(choice):
            raise SpecError("NaN cannot be a choice, since it equals nothing; write the text 'nan'")
        if identity(choice) in seen:
            raise SpecError(f"{shown(choice)} is listed twice; remove one, or write a fixed list as {{value: [...]}}")
        seen.add(identity(choice))
    return tuple(choices)


def _has_integer_bounds(bounded: ParameterEntry | Range) -> bool:
    return isinstance(bounded.low, int) and isinstance(bounded.high, int) and not isinstance(bounded.step, float)


def _range(entry: ParameterEntry, common: dict[str, Any]) -> Range:
    low, high, step = entry.low, entry.high, entry.step
    if low is None or high is None:
        raise SpecError(f"a range needs both low and high; add {'low' if low is None else 'high'}")
    if low >= high:
        advice = "swap them" if low > high else f"for a fixed value write just {low}"
        raise SpecError(f"low ({low}) must be below high ({high}); {advice}")
    if entry.log and low <= 0:
        raise SpecError(f"a log range must start above 0, and low is {low}; raise low or remove log")
    if step is not None and not 0 < step <= (high - low) * (1 + 1e-9):
        raise SpecError(f"step must be above 0 and at most high - low ({high - low:g}), not {step}")
    if entry.type is None and _has_integer_bounds(entry) and (low, high) == (0, 1):
        raise SpecError("0 to 1 could be two integers or every number between; add type: float or type: int")
    integer = entry.type == "int" if entry.type else _has_integer_bounds(entry)
    if integer and any(number != int(number) for number in (low, high, step or 1)):
        raise SpecError("type: int needs whole numbers for low, high and step")
    cast = int if integer else float
    return Range(low=cast(low), high=cast(high), log=entry.log, step=step and cast(step), integer=integer, **common)
