"""Changing a sweep from outside. All that is needed is its results folder."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import yaml

from sweeps.api.options import check_count
from sweeps.core.errors import SpecError, SweepError, did_you_mean
from sweeps.core.values import is_number, same_value
from sweeps.definition.ranking import winner
from sweeps.definition.space import Choice, Searched
from sweeps.store import StoredSweep, open_sweep
from sweeps.store.folder import find_sweep, read_definition
from sweeps.store.lock import is_locked
from sweeps.store.requests import Mailbox, Request

ANSWER_SECONDS = 120  # a network file system may take a minute to show a new file


def add(
    name: str | Path, params: Mapping[str, Any] | None = None, *, results: str | Path = "results", **more: Any
) -> str:
    """Queue one setting to run next, or first in the next run. Other keys are the best trial's so far."""
    stored = open_sweep(name, Path(results))
    whole = _completed(stored, {**(params or {}), **more})
    shown = " ".join(f"{key}={value}" for key, value in whole.items())
    return f"{shown}: {_ask(stored.folder, Request('add', params=whole)) or 'It is queued for the next run.'}"


def stop(name: str | Path, trial: int | None = None, *, drain: bool = False, results: str | Path = "results") -> str:
    """Cancel one trial, or stop the sweep. With `drain`, its running trials finish first."""
    if trial is not None and (drain or isinstance(trial, bool) or not isinstance(trial, Integral)):
        raise SpecError(
            "drain is for the whole sweep, not for one trial."
            if drain
            else f"A trial is named by its number, not {trial!r}."
        )
    request = Request("drain" if drain else "stop") if trial is None else Request("cancel", trial=int(trial))
    folder = find_sweep(name, Path(results))
    if not (drain or is_locked(folder)) and read_definition(folder).slurm is not None:
        from sweeps.execution.slurm_backend.backend import stop_unattended

        if count := stop_unattended(folder, request.trial):
            return f"`sweep run` had gone. {count} of its Slurm jobs are cancelled."
    return _ask_running(folder, request)


def reload(
    name: str | Path, *, trials: int | None = None, parallel: int | None = None, results: str | Path = "results"
) -> str:
    """Make a running sweep take up its edited file. Its trials run on."""
    check_count("trials", trials)
    check_count("parallel", parallel)
    request = Request("reload", trials=trials and int(trials), parallel=parallel and int(parallel))
    return _ask_running(find_sweep(name, Path(results)), request)


def _ask_running(folder: Path, request: Request) -> str:
    if answer := is_locked(folder) and _ask(folder, request):
        return answer
    raise SpecError(f"{folder.name} is not running. `sweep run` continues it, with its file as it is now.")


def _ask(folder: Path, request: Request) -> str | None:
    """None if no controller is there to answer."""
    mailbox = Mailbox(folder)
    try:
        name = mailbox.post(request)
    except OSError as error:
        raise SpecError(f"No request can be written in {folder}: {error.strerror}.") from None
    deadline = time.monotonic() + ANSWER_SECONDS
    while True:
        is_running = is_locked(folder)
        if answer := mailbox.take_answer(name):
            if not answer[0]:
                raise SpecError(answer[1])
            return answer[1]
        if not is_running:
            if request.action != "add":
                mailbox.remove(name)
            return None
        if time.monotonic() > deadline:
            raise SweepError(f"The sweep has not answered in {ANSWER_SECONDS} s. It takes the request when it can.")
        time.sleep(0.05)


def _completed(stored: StoredSweep, given: Mapping[str, Any]) -> dict[str, Any]:
    sweep, searched = stored.sweep, stored.sweep.space.searched
    if not given:
        raise SpecError(f"Give at least one KEY=VALUE, of {', '.join(searched)}.")
    for key in given:
        if key not in searched:
            hint = did_you_mean(key, searched) or f" These are: {', '.join(searched)}."
            raise SpecError(f"{key} is not searched.{hint}")
    own = {key: _value(key, searched[key], value, key in sweep.compare) for key, value in given.items()}
    compared = [key for key in sweep.compare if key in own]
    alike = [one for one in stored.records if all(same_value(one.params.get(key), own[key]) for key in compared)]
    best = winner(sweep, alike) or winner(sweep, stored.records)
    known = {**(sweep.baselines[0].params if sweep.baselines else {}), **(best.params if best else {}), **own}
    params = sweep.space.active({key: parameter.from_unit(0.5) for key, parameter in searched.items()} | known)
    if missing := [key for key in params if key not in known]:
        raise SpecError(
            f"No best trial or baseline has a value for {', '.join(missing)} yet, so give {missing[0]}=VALUE too."
        )
    if unused := [key for key in own if key not in params]:
        raise SpecError(f"{unused[0]} would have no effect: it needs {searched[unused[0]].when}.")
    if not sweep.space.allows(params):
        raise SpecError(
            f"{params} breaks a constraint: {'; '.join(sweep.space.constraints) or 'an expr has no value'}."
        )
    return params


def _value(key: str, parameter: Searched, given: Any, is_compared: bool) -> Any:
    """Text is read as the sweep file would read it. A number may lie outside the range."""
    readings = [given]
    if isinstance(given, str):
        for read in (int, float, yaml.safe_load):
            with suppress(ValueError, yaml.YAMLError):
                readings.append(read(given))
    elif isinstance(given, Real) and not isinstance(given, bool):  # NumPy's too
        readings = [int(given) if isinstance(given, Integral) else float(given)]
    choices = parameter.choices if isinstance(parameter, Choice) else ()
    for choice in choices:
        if any(same_value(choice, reading) for reading in readings):
            return choice
    usual = choices or [parameter.from_unit(0.5)]
    number = next((one for one in readings if is_number(one) and math.isfinite(one)), None)
    is_whole = all(isinstance(one, int) for one in usual)
    if number is not None and all(map(is_number, usual)) and (not is_whole or number == int(number)):
        if getattr(parameter, "log", False) and number <= 0:
            raise SpecError(f"{key} is on a log scale, so it must be above 0, not {given}.")
        if parameter.contains(number) or not is_compared:
            return int(number) if is_whole else float(number)
    expected = (
        f"one of {', '.join(map(str, choices))}"
        if choices
        else f"a {'whole ' * is_whole}number{' of its range' * is_compared}"
    )
    raise SpecError(
        f"{key} must be {expected}, not {given!r}. To add a choice, edit the sweep file and `sweep reload`."
    )
