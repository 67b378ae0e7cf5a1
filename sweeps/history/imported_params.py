"""The settings of an old run: from what it echoed, and from the variant that it is named after."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sweeps.configs.deriving.kinds import is_run_length
from sweeps.core.errors import SpecError
from sweeps.core.trial import TrialRecord
from sweeps.core.values import is_number
from sweeps.definition.space import Choice, Range, Searched
from sweeps.definition.sweep import Sweep
from sweeps.history.relevance import matters
from sweeps.jobs.placeholders import whole_placeholder

_UNSET = "unset"


class ImportedParams:
    """What the run echoed wins over its variant, which may have been edited since or overridden."""

    def __init__(self, sweep: Sweep, echoed: Mapping[str, Any], variant: Mapping[str, Any] | None) -> None:
        self._sweep = sweep
        self._variant = variant
        self._echoed = {_plain_name(key): value for key, value in echoed.items()}
        self._options = dict(_options(sweep.command))
        self._keys = {_plain_name(key) for key in (*sweep.base_settings, *sweep.space.parameters)}

    def stated(self) -> dict[str, Any]:
        """Its values of those searched keys that it states."""
        searched = self._sweep.space.searched
        return {key: _typed(one, self._value(key)) for key, one in searched.items() if self._states(key)}

    def params(self) -> dict[str, Any]:
        """The run's values of the searched keys. None is guessed."""
        space, found = self._sweep.space, self.stated()
        filled = space.active({key: one.from_unit(0.5) for key, one in space.searched.items()} | found)
        if missing := [key for key in filled if key not in found]:
            named = "is not named after a variant" if self._variant is None else "its variant or sweep lacks that"
            raise SpecError(f"it does not echo {', '.join(missing)}, and {named}")
        for key, value in filled.items():
            if not isinstance(space.searched[key], Choice) and not (is_number(value) and math.isfinite(value)):
                raise SpecError(f"its {key} is {value!r}, which is not a number")
        return filled

    def are_the_variants(self, params: Mapping[str, Any]) -> bool:
        variant = self._variant
        return variant is not None and all(_same(variant.get(key, _UNSET), value) for key, value in params.items())

    def differences(self, params: Mapping[str, Any]) -> list[str]:
        """How its other settings differ from those that a trial with these parameters would get."""
        unequal = self._unequal(params).items()
        return [f"{key} is {own!r}, not {due!r}" for key, (own, due) in unequal if matters(key, own, due)]

    def tolerated(self, params: Mapping[str, Any]) -> list[str]:
        """The settings that differ, but should not change its result."""
        unequal = self._unequal(params).items()
        return [key for key, pair in unequal if not matters(key, *pair) and "${" not in str(pair)]

    def unchecked(self, params: Mapping[str, Any]) -> list[str]:
        """The fixed settings that the run does not state."""
        expected = self._expected(params).items()
        return [key for key, value in expected if not self._states(key) and matters(key, value)]

    def unset_lengths(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """How long the run says it trained, where the sweep leaves that to the trainer."""
        known = {self._echoed_as(key) for key in (*self._expected(params), *self._sweep.space.parameters)}
        return {key: value for key, value in self._echoed.items() if key not in known and is_run_length(key)}

    def planned_epochs(self, params: Mapping[str, Any]) -> float | None:
        lengths = (
            value for key, value in self._expected(params).items() if is_run_length(key) and "epoch" in key.lower()
        )
        return next(filter(is_number, lengths), None)

    def _unequal(self, params: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Its own value of each setting that differs, and the sweep's."""
        expected = self._expected(params)
        found = {key: self._value(key) for key in expected if self._states(key)}
        if self._variant is not None:
            own = {key: value for key, value in self._variant.items() if key not in self._sweep.space.parameters}
            found = own | {key: _UNSET for key in self._sweep.base_settings if key in expected} | found
        pairs = {key: (value, expected.get(key, _UNSET)) for key, value in found.items()}
        return {key: pair for key, pair in pairs.items() if not _same(*pair)}

    def _expected(self, params: Mapping[str, Any]) -> dict[str, Any]:
        sweep = self._sweep
        in_command = {name: _literal(text) for name, text in self._options.items() if "${" not in text}
        for flag in (word[2:] for word in sweep.command if re.fullmatch(r"--[A-Za-z][\w.-]*", word)):
            negated = re.fullmatch(r"(?:no|disable)[-_](.+)", flag)
            name, on = (negated[1], False) if negated and not self._states(flag) else (flag, True)
            # The word after a switch, if there is one, is not its value.
            is_switch = self._states(name) and isinstance(_literal(self._value(name)), bool)
            if is_switch and not isinstance(in_command.get(flag), int) and "${" not in self._options.get(flag, ""):
                in_command.pop(flag, None)
                in_command[name] = on
        in_env = {name: _literal(text) for name, text in sweep.env.items() if "${" not in text and self._states(name)}
        values = {**in_env, **sweep.base_settings, **in_command, **sweep.space.values(params)}
        return {key: value for key, value in values.items() if key not in sweep.space.searched}

    def _states(self, key: str) -> bool:
        return self._echoed_as(key) is not None or key in (self._variant or {})

    def _value(self, key: str) -> Any:
        name = self._echoed_as(key)
        return self._echoed[name] if name else (self._variant or {})[key]

    def _echoed_as(self, key: str) -> str | None:
        """Under the key, the option that carries it, or a longer or shorter path that nothing else could mean."""
        own = _plain_name(key)
        carriers = [name for name, text in self._options.items() if whole_placeholder(text) == key]
        parameter = self._sweep.space.parameters.get(key)
        if parameter and parameter.flag and not parameter.flag.lstrip("-").startswith(("no", "disable")):
            carriers.append(parameter.flag)
        for name in map(_plain_name, (key, *carriers)):
            if name in self._echoed:
                return name
        near = [name for name in self._echoed if _is_ending(name, own)]
        if len(near) == 1 and [other for other in self._keys if _is_ending(near[0], other)] == [own]:
            return near[0]
        return None


def settings_of_trial(old: Sweep, new: Sweep, record: TrialRecord) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a trial of `old` ran with, and the part of that which `new` must set too, as if it were its variant."""
    given = ImportedParams(old, {}, None)._expected(record.params) | record.earlier_values | record.params
    env = {name: _literal(text) for name, text in old.env.items() if name in new.env and "${" not in text}
    searched = set(map(_plain_name, new.space.parameters))
    return env | given, {key: value for key, value in given.items() if _plain_name(key) not in searched}


def _options(command: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The names and values of `--name value`, `--name=value` and `name=value`."""
    for word, following in zip(command, (*command[1:], ""), strict=True):
        if joined := re.fullmatch(r"[-+]*([A-Za-z][\w.-]*)=(.*)", word):
            yield joined[1], joined[2]
        elif re.fullmatch(r"--[A-Za-z][\w.-]*", word) and following and not re.match(r"--|\$\{args", following):
            yield word[2:], following


def _plain_name(key: str) -> str:
    return "_".join(key.lower().replace("-", " ").split())


def _is_ending(one: str, other: str) -> bool:
    return f".{one}".endswith(f".{other}") or f".{other}".endswith(f".{one}")


def _literal(value: Any) -> Any:
    """Text that spells a number, a truth value or a list, as that."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower().replace("none", "null").replace("'", '"').translate(str.maketrans("()", "[]")))
    except (ValueError, RecursionError):
        return value


def _same(one: Any, other: Any) -> bool:
    one, other = _literal(one), _literal(other)
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-6)  # some trainers echo float32
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return str(one).lower() == str(other).lower()


def _typed(parameter: Searched, value: Any) -> Any:
    """The value as the sweep spells it, so that the run joins the right group."""
    if isinstance(parameter, Choice):
        return next((choice for choice in parameter.choices if _same(choice, value)), value)
    value = _literal(value)
    if isinstance(parameter, Range) and is_number(value):
        return int(value) if parameter.integer and float(value).is_integer() else float(value)
    return value
