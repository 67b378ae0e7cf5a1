"""Variants that are not meant to train a model: their values say nothing about what trains well."""

import statistics
from collections.abc import Mapping
from typing import Any

from sweeps.configs.deriving.kinds import is_run_length
from sweeps.configs.roles import is_number
from sweeps.configs.words import split_key, vocabulary, words

Settings = Mapping[str, Mapping[str, Any]]  # by variant, then by key

_PROFILING = vocabulary("prof profile profiling profiler nsys")
_DEBUGGING = vocabulary("debug debugging smoke smoketest dryrun sanity overfit unittest")
_TRYING_OUT = vocabulary("test tests quick short toy dummy dev ci")  # also fair names, so the run must be short too
_SWITCH_WORDS = vocabulary("enable enabled use do run mode")
_NO_TRAINING = (("eval", "only"), ("only", "eval"), ("test", "only"), ("only", "test"))
_SHORT = 0.2  # of the usual length


def set_aside(settings: Settings) -> dict[str, str]:
    """The reason by variant. Never all of them."""
    switches = _switches(settings)
    reasons = {name: reason for name in settings if (reason := _reason(name, settings, switches))}
    return reasons if len(reasons) < len(settings) else {}


def _reason(name: str, settings: Settings, switches: list[str]) -> str | None:
    if only := next(
        (key for key, value in settings[name].items() if value is True and words(key) in _NO_TRAINING), None
    ):
        return f"it trains nothing: {only} is on"
    by_name = _purpose(words(name))
    switch = next((key for key in switches if settings[name].get(key) is True), "")
    if not (by_name or switch):
        peers = [other for other in settings if _TRYING_OUT.isdisjoint(words(other))]
        short = None if name in peers else _shortness(name, settings, peers)
        return short and f"a quick test: {short}"
    others = [other for other, values in settings.items() if other != name and values.get(switch) is not True]
    short = _shortness(name, settings, others)
    if not (by_name or short or 2 * len(others) >= len(settings)):
        return None  # most variants have the switch on, and train as long as the rest
    evidence = ", ".join(filter(None, (switch and f"{switch} is on", short)))
    return f"a {by_name or _purpose(words(switch))} run: {evidence or 'its name says so'}"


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
