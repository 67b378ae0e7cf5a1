"""Faults in a sweep file, each tied to the key that holds it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from sweeps.core.errors import SpecError, did_you_mean

Keys = tuple[str | int, ...]
MAX_SHOWN = 8

_EXPECTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a finite number",
}
_EXAMPLES = {
    "command": "command: python train.py ${args}",
    "objective": "objective: {metric: val_loss, goal: minimize}",
    "goal": "goal: minimize, or goal: maximize",
    "metric": "metric: val_loss",
    "budget": "budget: {trials: 40}",
    "space": "space: {lr: [0.01, 0.1]}",
    "resources": "resources: {gpus: 1}",
    "env": "env: {NAME: value}",
    "resume": "resume: true, or resume: {args: --resume}",
    "baseline": "baseline: {lr: 0.001}",
    "slurm": "slurm: {partition: gpu}, or slurm: {} for the site's defaults",
    "metrics": "metrics: {files: [log.csv]}",
}


class ValidationErrors(SpecError):
    """One or more faults. Whoever knows the file adds its name and the lines."""

    def __init__(self, *found: tuple[Keys, str]) -> None:
        self.found = found[:MAX_SHOWN]
        super().__init__("\n".join(describe(keys, cause) for keys, cause in self.found))

    def __reduce__(self) -> tuple[Any, ...]:
        return ValidationErrors, self.found


def describe(keys: Keys, cause: str) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
    return f"{place}: {cause}" if place else cause


@contextlib.contextmanager
def at(*keys: str | int) -> Iterator[None]:
    """Blames this key for any SpecError raised inside that does not name its own."""
    try:
        yield
    except ValidationErrors:
        raise
    except SpecError as error:
        raise ValidationErrors((keys, str(error).removeprefix(f"{keys[-1]}: "))) from None


def explain(error: ValidationError) -> ValidationErrors:
    """Pydantic's errors in the user's words. A misspelt key comes first, as it often causes the others."""
    found: list[tuple[Keys, str]] = []
    for detail in error.errors():
        raised = detail.get("ctx", {}).get("error")
        if isinstance(raised, ValidationErrors):
            found += [((*detail["loc"], *keys), cause) for keys, cause in raised.found]
        else:
            found.append((detail["loc"], str(raised) if raised else _cause(detail)))
    return ValidationErrors(*found)


def _cause(detail: Mapping[str, Any]) -> str:
    kind, given = detail["type"], detail["input"]
    example = _EXAMPLES.get(detail["loc"][-1]) if detail["loc"] else None
    advice = f"; for example, {example}" if example else ""
    if kind == "missing":
        return f"is required{advice}"
    if kind in _EXPECTED:
        return f"must be {_EXPECTED[kind]}, not {shown(given)}{advice}"
    if kind == "literal_error":
        expected = detail["ctx"]["expected"]
        options = expected.split("'")[1::2]
        started = [option for option in options if option.startswith(str(given).lower())]
        return f"must be {expected}, not {shown(given)}.{did_you_mean((started or [str(given)])[0], options)}"
    return f"{detail['msg'].replace('Input should', 'must').replace('String should', 'must')}, not {shown(given)}"


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
