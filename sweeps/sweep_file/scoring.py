"""What a sweep scores: its objectives, its `require` and its patterns."""

import re
from collections.abc import Collection

from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.core.objective import MEASURED, Objective
from sweeps.definition.expressions import is_condition, names_in
from sweeps.definition.validation import ValidationErrors, at
from sweeps.sweep_file.schema import Spec

_NAME_WITH_SLASH = re.compile(r"\$\{[^{}]*\}|(?<![\w.])([A-Za-z_][\w.]*(?:/[A-Za-z_][\w.]*)+)(?![\w.(])")


def objectives_of(spec: Spec) -> tuple[Objective, ...]:
    written = spec.objective if isinstance(spec.objective, list) else [spec.objective]
    for index, section in enumerate(written):
        if section.metric in (earlier.metric for earlier in written[:index]):
            raise ValidationErrors((("objective", index), f"{section.metric} is listed twice; remove one"))
    return tuple(Objective(**section.model_dump()) for section in written)


def patterns_of(spec: Spec) -> tuple[Pattern, ...]:
    return tuple(Pattern(pattern.regex, pattern.after) for pattern in spec.metrics.patterns)


def requirements_of(spec: Spec, searched: Collection[str]) -> tuple[str, ...]:
    rules = tuple(_NAME_WITH_SLASH.sub(_as_one_name, rule) for rule in spec.require)
    for index, rule in enumerate(rules):
        with at("require", index):
            names = names_in(rule)
            if not (names and is_condition(rule)):
                raise SpecError(f"{rule!r} must compare a metric with a number, as in seconds < 600")
            if key := next((name for name in names if name in searched and name not in MEASURED), None):
                raise SpecError(f"{key} is a parameter, and require reads what a trial measured; use constraints")
            if "peak_gpu_memory_mb" in names and spec.resources.gpus == 0:
                raise SpecError("trials with gpus: 0 have no peak_gpu_memory_mb, so none could win")
    return rules


def _as_one_name(match: re.Match[str]) -> str:
    """`val/acc` is a metric's name, where `val / acc` and `tokens/seconds` are divisions."""
    return f"${{{match[1]}}}" if match[1] and set(MEASURED).isdisjoint(match[1].split("/")) else match[0]
