"""Variants that are not meant to train a model: their values say nothing about what trains well."""

import statistics
from collections.abc import Mapping
from typing import Any

from sweeps.variants.deriving.kinds import is_run_length
from sweeps.variants.roles import is_number
from sweeps.variants.words import split_key, vocabulary, words

Settings = Mapping[str, Mapping[str, Any]]  # by variant, then by key

_PROFILING = vocabulary("prof profile profiling profiler nsys")
_DEBUGGING = vocabulary("debug debugging smoke smoketest dryrun sanity overfit unittest")
_SWITCH_WORDS = vocabulary("enable enabled use do run mode")
_SHORT = 0.2  # of the usual length


def set_aside(settings: Settings) -> dict[str, str]:
    """The reason by variant. Never all of them."""
    switches = _switches(settings)
    reasons = {}
    for name, values in settings.items():
        on = [key for key in switches if values.get(key) is True]
        short = _shortness(name, settings, [other for other in settings if not any(settings[other].get(k) for k in on)])
        purpose = _purpose(words(name)) or (on and _purpose(words(on[0])))
        rare = bool(on) and 2 * sum(other.get(on[0]) is True for other in settings.values()) <= len(settings)
        if _purpose(words(name)) or (on and (short or rare)):
            evidence = [f"{key} is on" for key in on[:1]] + ([short] if short else [])
            reasons[name] = f"a {purpose} run: {', '.join(evidence) or 'its name says so'}"
    return reasons if len(reasons) < len(settings) else {}


def _purpose(name: tuple[str, ...]) -> str | None:
    if _PROFILING.intersection(name):
        return "profiling"
    return "debugging" if _DEBUGGING.intersection(name) or "dry" in name or name[-3:-1] == ("fast", "dev") else None


def _switches(settings: Settings) -> list[str]:
    keys = dict.fromkeys(key for values in settings.values() for key, value in values.items() if value is True)
    return [key for key in keys if _is_switch(key) and not all(values.get(key) for values in settings.values())]


def _is_switch(key: str) -> bool:
    path, leaf = split_key(key)
    own_words = _PROFILING | _DEBUGGING | _SWITCH_WORDS | {"dry", "fast", "dev"}
    return bool(_purpose(path + leaf)) and own_words.issuperset(leaf)


def _shortness(name: str, settings: Settings, others: list[str]) -> str | None:
    for key, length in settings[name].items():
        if is_number(length) and is_run_length(key):
            usual = [settings[other][key] for other in others if is_number(settings[other].get(key))]
            if usual and 0 < length <= _SHORT * statistics.median(usual):
                return f"{key} is only {length}"
    return None
