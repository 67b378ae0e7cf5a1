"""Noticing that a trainer logged another value than it was given."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sweeps.core.events import Finished
from sweeps.core.evidence import Evidence
from sweeps.definition.space import Fixed
from sweeps.definition.sweep import Sweep
from sweeps.jobs.placeholders import placeholders_in

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_SHORT_NAMES = {"learning_rate": "lr", "weight_decay": "wd", "batch_size": "bs", "optimizer": "opt", "optim": "opt"}
_USUAL_HOME = re.compile(r"^(?:(?:optim|optimizer|solver|train|training|trainer|args|params|hparams)\.)+")


def logged_params(sweep: Sweep, params: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the trainer's logged settings say of each of the trial's parameters that they mention."""
    logged = {_spelling(str(key)): value for key, value in settings.items()}
    found = {}
    for key, given in sweep.space.values(params).items() if logged else ():
        if isinstance(sweep.space.parameters[key], Fixed) and not sweep.wandb and any(placeholders_in(given)):
            continue
        if name := next((name for name in _logged_names(sweep, key) if name in logged), None):
            found[key] = logged[name]
        elif len(others := _other_names(sweep, key, logged)) == 1:
            found[key] = logged[others[0]]
    return found


def with_logged_params(sweep: Sweep, params: Mapping[str, Any], event: Finished) -> Evidence:
    """The worker's evidence, and what only the sweep can pick out of the logged settings."""
    logged = logged_params(sweep, params, event.settings)
    return replace(event.evidence, settings={key: value for key, value in logged.items() if key in params})


def echo_warnings(sweep: Sweep, params: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """One such value may be the trainer's own arithmetic. It becomes a doubt if it does not follow what is given."""
    logged = logged_params(sweep, params, settings)
    values = sweep.space.values(params) if logged else {}
    return [
        f"{key} was given as {values[key]!r}, but the trainer echoed {value!r}; check that it takes effect"
        for key, value in logged.items()
        if not agrees(values[key], value)
    ]


def agrees(given: Any, logged: Any) -> bool:
    return _agree(_literal(given), _literal(logged))


def _spelling(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip("-+ ").lower())


def _logged_names(sweep: Sweep, key: str) -> list[str]:
    """The key, its option, or its last part where no other known key ends so."""
    names = [_spelling(key)]
    flag = sweep.space.parameters[key].flag
    if flag and not re.match(r"-*(no|disable)", flag) and not sweep.space.parameters[key].false_flag:
        names.append(_spelling(flag))
    last = names[0].rpartition(".")[2]
    others = {*sweep.space.parameters, *sweep.base_settings} - {key}
    if last not in ("name", "type") and all(_spelling(other).rpartition(".")[2] != last for other in others):
        names.append(last)
    return names


def _other_names(sweep: Sweep, key: str, logged: Iterable[str]) -> list[str]:
    """Such as `optimizer.learning_rate` for `lr`, unless that is a key in its own right."""
    known = {_spelling(other) for other in (*sweep.space.parameters, *sweep.base_settings)}
    wanted = _plainly(_spelling(key))
    return [name for name in logged if name not in known and _plainly(name) == wanted]


@lru_cache(maxsize=4096)
def _plainly(name: str) -> str:
    return _SHORT_NAMES.get(name := _USUAL_HOME.sub("", name), name)


def _literal(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lower() in _WORDS:
        return _WORDS[value.lower()]
    try:
        return ast.literal_eval(value) if re.fullmatch(r"[-+.\d\[({'\"][^\\]{0,200}", value) else value
    except (ValueError, SyntaxError, TypeError):
        return value


def _agree(given: Any, echoed: Any) -> bool:
    if isinstance(given, int | float) and isinstance(echoed, int | float):
        return math.isclose(given, echoed, rel_tol=1e-6) or _is_rounded(given, echoed)
    if isinstance(given, list | tuple) and isinstance(echoed, list | tuple):
        return len(given) == len(echoed) and all(map(_agree, map(_literal, given), map(_literal, echoed)))
    if isinstance(echoed, list | tuple) and len(echoed) == 1:  # argparse's nargs
        return _agree(given, _literal(echoed[0]))
    if isinstance(given, str) and isinstance(echoed, str):  # an enum, a class or a path made absolute
        return bool(re.search(rf"(?<![\w-]){re.escape(given.removeprefix('./').rstrip('/'))}(?![\w-])", echoed, re.I))
    return bool(given == echoed)


def _is_rounded(given: float, echoed: float) -> bool:
    """Whether a long float was printed with fewer digits. 0.12 echoed as 0.1 is more likely a default."""
    if not (isinstance(given, float) and isinstance(echoed, float) and math.isfinite(given + echoed)):
        return False
    last_place = int(Decimal(repr(echoed)).as_tuple().exponent)
    close = abs(given - echoed) <= 0.5001 * 10.0**last_place
    return close and (math.isclose(given, echoed, rel_tol=0.05) or (echoed != 0 and last_place <= -4))
