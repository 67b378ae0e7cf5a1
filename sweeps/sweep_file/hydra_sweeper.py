"""A config for Hydra's Optuna sweeper, translated with the meaning that it has there."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sweeps.configs.formats.scalars import unquoted_value
from sweeps.core.errors import SpecError
from sweeps.definition.space import Choice, Fixed, Parameter
from sweeps.definition.validation import ValidationErrors, at, shown
from sweeps.jobs.hooks import HYDRA_CONFIGS
from sweeps.jobs.hooks_site import RETURNED
from sweeps.jobs.placeholders import escape
from sweeps.sweep_file.entries import to_parameter
from sweeps.sweep_file.schema import Spec, Translation
from sweeps.sweep_file.sections import as_number

_PLACE = ("hydra", "sweeper")
_SAMPLERS = {"random": "random", "grid": "grid", "bruteforce": "grid", "qmc": "qmc"}  # the others learn, as auto does
_UNUSED = {"storage": "the study goes into the results folder", "n_jobs": "use --parallel N"}
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\\.|.""", re.DOTALL)
_MOST_VALUES = 10_000


def is_sweeper_file(data: Any) -> bool:
    hydra = data.get("hydra") if isinstance(data, Mapping) and "command" not in data else None
    return isinstance(hydra, Mapping) and isinstance(hydra.get("sweeper"), Mapping)


def translate_sweeper(data: Mapping[str, Any], path: Path | None) -> Translation:
    sweeper = data["hydra"]["sweeper"]
    defaults = str(data.get("defaults"))
    if "optuna" not in f"{defaults}{sweeper.get('_target_')}" and "direction" not in sweeper:
        raise ValidationErrors((_PLACE, "only the Optuna sweeper's files can be run; write a sweep file for this one"))
    if sweeper.get("custom_search_space"):
        raise ValidationErrors(((*_PLACE, "custom_search_space"), "is code, which cannot be read; move it to params"))
    space = dict(sweeper_parameters(sweeper))
    words = [f"{key}=${{{key.lstrip('+')}}}" for key in space]
    words += ["hydra.mode=RUN"] * ("mode" in data["hydra"])
    with at(*_PLACE):
        start = _app_command(path)
    sampler = sweeper["sampler"] if isinstance(sweeper.get("sampler"), Mapping) else {}
    named = re.findall(r"sweeper/sampler': '(\w+)|(\w+)Sampler", f"{defaults}{sampler.get('_target_')}")
    direction = sweeper.get("direction", "minimize")
    goals = {f"{RETURNED}_{index}": one for index, one in enumerate(direction)} if isinstance(direction, list) else None
    spec = Spec(
        command=[*start, *words, "hydra.run.dir=${sweep.trial_dir}/hydra"],
        space={key.lstrip("+"): parameter for key, parameter in space.items()},
        objective=[
            {"metric": name, "goal": str(goal).lower()} for name, goal in (goals or {RETURNED: direction}).items()
        ],
        budget={"trials": _setting(data, sweeper.get("n_trials", 20), "n_trials")},
        sampler={
            "kind": _SAMPLERS.get("".join(named[-1]).lower() if named else "", "auto"),
            "seed": None if sampler.get("seed") is None else _setting(data, sampler["seed"], "sampler", "seed"),
        },
    )
    warnings = [
        f"hydra.sweeper.{key} has no effect; {why}" for key, why in _UNUSED.items() if sweeper.get(key) not in (None, 1)
    ]
    return Translation(spec, {"hydra": True, "hooks": ("hydra",)}, None, warnings)


def _setting(data: Mapping[str, Any], value: Any, *keys: str) -> int | float:
    """A number, which may be written as a reference to a key of the same file."""
    with at(*_PLACE, *keys):
        return as_number(data.get(str(value)[2:-1], value) if str(value).startswith("${") else value)


def sweeper_parameters(sweeper: Mapping[str, Any]) -> Iterator[tuple[str, Parameter]]:
    section = "params" if sweeper.get("params") else "search_space"
    if not isinstance(sweeper.get(section), Mapping):
        raise ValidationErrors((_PLACE, "needs params, as in params: {lr: 'interval(0.001, 0.1)'}"))
    for key, written in sweeper[section].items():
        with at(*_PLACE, section, str(key)):
            try:
                yield str(key), from_override(written) if section == "params" else _from_search_space(written)
            except ValueError as error:
                raise SpecError(str(error)) from None


def _from_search_space(entry: Any) -> Parameter:
    """The form of Hydra 1.0 and 1.1."""
    if not isinstance(entry, Mapping) or entry.get("type") not in ("int", "float", "categorical"):
        raise SpecError("needs a type: int, float or categorical")
    return to_parameter({key: value for key, value in entry.items() if value != "categorical"})


def from_override(written: Any, cast: str = "", log: bool = False, shuffled: bool = False) -> Parameter:
    if not isinstance(written, str):
        return Fixed(value=written)
    items = _split(written)
    call = re.fullmatch(r"(\w+)\((.*)\)", items[0], re.DOTALL) if len(items) == 1 else None
    if call is None and len(items) == 1:
        value = _value(items[0], cast)
        return Fixed(value=escape(value) if isinstance(value, str) else value)
    name, arguments = (call[1], _split(call[2])) if call else ("choice", items)
    if not all(arguments):
        raise SpecError(f"{shown(written)} lacks a value")
    if name == "choice":
        return to_parameter([_value(item, cast) for item in arguments])
    if name in ("tag", "int", "float", "sort", "shuffle"):
        inner = arguments[-1].removeprefix("sweep=") if name == "tag" else call and call[2]
        cast = name if name in ("int", "float") else cast
        return from_override(inner, cast, log or "log" in arguments[:-1], shuffled or name == "shuffle")
    if name not in ("interval", "range") or not 1 <= len(arguments) <= 3:
        raise SpecError(f"{shown(written)} cannot be searched; use choice, range or interval")
    numbers = [as_number(argument.rpartition("=")[2].strip()) for argument in arguments]
    low, high, step = (*[0] * (len(numbers) == 1), *numbers, 1)[:3]
    if name == "interval":
        return to_parameter({"low": low, "high": high, "log": log, "type": cast or "float"})
    if shuffled and step > 0 and (count := math.ceil((high - low) / step)) <= _MOST_VALUES:
        return Choice(choices=tuple(round(low + index * step, 12) for index in range(max(count, 1))))
    kind = cast or ("int" if all(isinstance(number, int) for number in numbers) else "float")
    return to_parameter({"low": low, "high": high, "step": step, "type": kind})  # the sweeper includes the stop


def _split(text: str) -> list[str]:
    """At the commas outside quotes and brackets."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    if depth:
        raise SpecError(f"{shown(text)} has a bracket that is never closed")
    return [item.strip() for item in items]


def _value(text: str, cast: str) -> Any:
    """A number, boolean or null. Anything else stays as it was written, which is how Hydra gets it back."""
    if cast:
        return int(as_number(text)) if cast == "int" else float(as_number(text))
    if re.fullmatch(r"[-+]?[\d.][\d._e+-]*|true|false|null", text, re.IGNORECASE):
        value = unquoted_value(text.lower(), strict=True)
        return value if value is None or isinstance(value, int | float) else text
    return text


def _app_command(path: Path | None) -> list[str]:
    """The script under the current folder whose configs hold this file, and the words that select the file."""
    if path is None:
        raise SpecError("give the sweeper's file by its path, so that its app can be found")
    path = path.resolve()
    found = []
    for script in sorted(script for depth in range(3) for script in Path().glob("*/" * depth + "*.py")):
        if not script.is_file() or script.parts[0].startswith("."):
            continue
        call = re.search(r"hydra\.main\(([^()]*)\)", script.read_text(encoding="utf-8", errors="replace"))
        named = dict(re.findall(r"""config_(path|name)\s*=\s*["']([^"']*)["']""", call[1])) if call else {}
        root = (script.parent / named.get("path", "")).resolve()
        if not (named and path.is_relative_to(root)):
            continue
        primary = root / f"{named.get('name', '').removesuffix('.yaml')}.yaml"
        group = os.path.relpath(path.parent, root)
        listed = primary.is_file() and re.search(
            rf"-\s*(optional\s+)?{re.escape(group)}\s*:", primary.read_text("utf-8")
        )
        selection = f"--config-name={path.stem}" if group == "." else f"{'+' * (not listed)}{group}={path.stem}"
        found.append((path != primary, not listed, "train" not in script.stem, escape(str(script)), escape(selection)))
    if not found:
        raise SpecError(f"no script here has a @hydra.main whose config_path holds {path.name}; run from the project")
    best, *others = sorted(found)
    if others and others[0][:3] == best[:3]:
        raise SpecError(f"it may belong to {best[3]} or to {others[0][3]}; write a sweep file with the right command")
    return ["python", best[3], "--config-dir", f"${{sweep.trial_dir}}/{HYDRA_CONFIGS}", best[4]]
