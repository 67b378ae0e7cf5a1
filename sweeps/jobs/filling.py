"""What the placeholders become in one trial."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sweeps.core import job
from sweeps.core.errors import SpecError
from sweeps.core.values import WholeFloat, mapped
from sweeps.definition.space import Fixed
from sweeps.definition.sweep import Sweep
from sweeps.jobs.placeholders import (
    ARGUMENT_LISTS,
    VARIABLE,
    WANDB_WORDS,
    escape_all_but_own,
    fill,
    placeholders_in,
    whole_placeholder,
)
from sweeps.jobs.secrets import safe_to_quote
from sweeps.jobs.spelling import as_text, as_word, for_hydra

_PREFIXES = {"args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}
# A Hydra override that we may quote: the command itself adds nothing of Hydra's grammar to it.
_OVERRIDE = re.compile(r"(\+*[a-z_][\w./@-]*=)((?:[\w./-]|\$\{[^{}]+\})+)")
_PROCESS_COUNT = re.compile(r"--(nproc[-_]per[-_]node|num[-_]processes)=?")


class Filling:
    """`own` holds the `sweep.*` values and `args_json_file`; `values` holds the active parameters."""

    def __init__(self, sweep: Sweep, values: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        self._sweep, self._written, self._own = sweep, values, own
        self._open: list[str] = []

    def parameters(self) -> dict[str, Any]:
        """As the trainer gets them."""
        return {key: self._parameter(key) for key in self._written}

    def as_json(self) -> str:
        return json.dumps(safe_to_quote(self.nested_parameters()))

    def nested_parameters(self) -> dict[str, Any]:
        """With a W&B file's nested parameters put back together. Other dotted names stay flat."""
        nested: dict[str, Any] = {}
        for key, value in self.parameters().items():
            *parents, last = self._sweep.nested.get(key, (key,))
            inner = nested
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[last] = value
        return nested

    def text(self, template: str) -> str:
        return fill(template, lambda name: "" if self._is_absent(name) else " ".join(map(as_text, self._items(name))))

    def env(self) -> dict[str, str]:
        wanted = self._sweep.env.items()
        return {name: self.text(text) for name, text in wanted if not self._is_absent(whole_placeholder(text))}

    def words(self, templates: Sequence[str]) -> tuple[str, ...]:
        pieces: list[Sequence[str]] = []
        for before, template in zip(("", *templates), templates, strict=False):
            absent = any(map(self._is_absent, placeholders_in(template)))
            if absent and whole_placeholder(template) and re.fullmatch(r"--?[A-Za-z][\w.-]*", before):
                if not self._stands_for_flag(whole_placeholder(template), before):
                    pieces.pop()  # an inactive parameter takes its option with it
            elif not (absent and re.fullmatch(r"[^=]+=\$\{[^{}]+\}", template)):
                pieces.append(self._words(template, before))
        return tuple(word for piece in pieces for word in piece)

    def _words(self, template: str, before: str) -> Sequence[str]:
        name = whole_placeholder(template)
        if name in ARGUMENT_LISTS:
            return [word for item in self.nested_parameters().items() for word in self._argument(str(name), *item)]
        if name and self._stands_for_flag(name, before):
            return self._argument("args", name, self._parameter(name)) if name in self._written else []
        option = before if name else template.removesuffix("${sweep.gpus}")
        if template.endswith("${sweep.gpus}") and _PROCESS_COUNT.fullmatch(option):
            # A launcher needs one process even on a machine with no GPU.
            return [fill(template, lambda _: str(max(self._own["sweep.gpus"], 1)))]
        if name and not self._is_absent(name):
            return list(map(as_word, self._items(name)))
        if self._sweep.hydra and "${" in template and (override := _OVERRIDE.fullmatch(template)):
            return [override[1] + for_hydra(self._filled(override[2]))]
        joined = re.fullmatch(r"(--?[A-Za-z][\w.-]*)=\$\{([^{}]+)\}", template)
        if joined and self._spreads(joined[2]):
            return [joined[1], *map(as_word, self._items(joined[2]))]
        return [self.text(template)]

    def _spreads(self, name: str) -> bool:
        parameter = self._sweep.space.parameters.get(name)
        return bool(parameter and parameter.spread and isinstance(self._value(name), list))

    def _items(self, name: str) -> list[Any]:
        return self._value(name) if self._spreads(name) else [self._value(name)]

    def _stands_for_flag(self, name: str | None, before: str) -> bool:
        """Whether a lone `${name}` stands for a switch's flag, which the command has not spelt out."""
        parameter = self._sweep.space.parameters.get(name or "")
        if not (name and parameter and (parameter.flag or parameter.false_flag)) or before == parameter.flag:
            return False
        return isinstance(self._written.get(name, getattr(parameter, "choices", [None])[0]), bool)

    def _argument(self, macro: str, key: str, value: Any) -> list[str]:
        if key in self._written and self._is_absent(key):
            return []
        if macro in _PREFIXES:
            is_hydra = self._sweep.hydra or (_PREFIXES[macro] and not self._sweep.wandb)
            return [f"{_PREFIXES[macro]}{key}={for_hydra(value) if is_hydra else as_text(value)}"]
        parameter = self._sweep.space.parameters.get(key)
        flag, false_flag = (parameter.flag, parameter.false_flag) if parameter else (None, None)
        if isinstance(value, bool) and (flag or false_flag):
            return [word] if (word := flag if value else false_flag) else []
        option = flag or f"--{key}"
        if isinstance(value, bool) and macro == "args_no_boolean_flags":
            return [option] if value else []
        if parameter and parameter.spread and isinstance(value, list):
            return [option, *map(as_word, value)]
        if macro == "args_no_equals" or option[:2] != "--":
            return [option, as_word(value)]
        return [f"{option}={as_text(value)}"]

    def _is_absent(self, name: str | None) -> bool:
        """An inactive parameter, for which the base config has no value either, or a null that is left out."""
        sweep = self._sweep
        if name is not None and name in self._written:
            return self._written[name] is None and sweep.space.parameters[name].omit_null
        return name in sweep.space.parameters and name not in sweep.base_settings

    def _value(self, name: str) -> Any:
        if name in self._own:
            return self._own[name]
        if name == "args_json":
            return self.as_json()
        if name in self._written:
            return self._parameter(name)
        if variable := VARIABLE.fullmatch(name):
            return job.VARIABLE.format(variable[1]) if variable[1] in os.environ else variable[1]
        if name in WANDB_WORDS and name not in self._sweep.space.parameters:
            return WANDB_WORDS[name]
        return self._sweep.base_settings[name]

    def _parameter(self, key: str) -> Any:
        written = mapped(_as_from_wandb, self._written[key]) if self._sweep.wandb else self._written[key]
        if not isinstance(self._sweep.space.parameters[key], Fixed):
            return float(written) if isinstance(written, WholeFloat) else written
        if self._sweep.wandb:
            return self._filled(escape_all_but_own(written)) if isinstance(written, str) else written
        if key in self._open:
            raise SpecError(f"placeholders refer to each other in a circle: {' -> '.join([*self._open, key])}")
        self._open.append(key)
        value = mapped(self._filled, written)
        self._open.pop()
        return value

    def _filled(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if name := whole_placeholder(value):  # keeps its type: `seed: ${sweep.seed}` is a number in a config
            return None if self._is_absent(name) else self._value(name)
        return self.text(value)


def _as_from_wandb(value: Any) -> Any:
    """W&B's server turns whole floats into integers, and programs count on it: `type=int` refuses 1000000.0."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value
