"""A sweep as DataFrames. A parameter's column is its own key, or `params.KEY` where that name is taken."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweeps.analysis.best import best_per_group
from sweeps.core.trial import TrialRecord, owners_of_folders
from sweeps.definition.ranking import judged_metrics, seed_keys
from sweeps.definition.sweep import Sweep

if TYPE_CHECKING:
    from sweeps.store import StoredSweep

_TRIAL_HEAD = ("trial", "outcome", "value")
_TRIAL_TAIL = ("kind", "baseline", "seed", "repeat_of", "retry_of", "seconds", "gpus", "cause", "mismatch")
_BEST_HEAD = ("trial", "value", "n", "low", "high")
_PREFIXES = ("values.", "metrics.")
_CURVE = ("trial", "series", "value", "epoch", "step", "seconds")


def trials_frame(sweep: Sweep, records: Sequence[TrialRecord]) -> pd.DataFrame:
    """A row a trial. Each series' last value is in the column `metrics.NAME`."""
    columns, rows = trial_rows(sweep, records)
    frame = pd.DataFrame(rows, columns=columns)
    return frame.astype({"trial": int, "value": float, "repeat_of": "Int64", "retry_of": "Int64"})


def trial_rows(sweep: Sweep, records: Sequence[TrialRecord]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and rows, before pandas turns an integer with gaps into a float."""
    names = _column_names(sweep, records, {*_TRIAL_HEAD, *_TRIAL_TAIL})
    rows = [
        {
            "trial": record.number,
            "outcome": record.outcome or "running",
            "value": record.value,
            **_renamed(record.params, names),
            **{f"values.{name}": value for name, value in record.values.items()},
            **{field: getattr(record, field) for field in _TRIAL_TAIL},
            **{f"metrics.{name}": value for name, value in record.metrics.items()},
        }
        for record in records
    ]
    metrics = dict.fromkeys(name for row in rows for name in row if name.startswith(_PREFIXES))
    return list(dict.fromkeys([*_TRIAL_HEAD, *names.values(), *_TRIAL_TAIL, *metrics])), rows


def curves_frame(stored: "StoredSweep") -> pd.DataFrame:
    """A row an observation, of every series."""
    rows = [
        (record.number, seen.series, seen.value, seen.epoch, seen.step, seen.seconds)
        for record in owners_of_folders(stored.records)
        for seen in stored.observations(record)
    ]
    return pd.DataFrame(rows, columns=list(_CURVE)).astype({"trial": int, **dict.fromkeys(_CURVE[2:], float)})


def best_frame(sweep: Sweep, records: Sequence[TrialRecord]) -> pd.DataFrame:
    """A row for each winner or setting on a front. `low` and `high` are the ends of the value's 95% interval."""
    winners = best_per_group(sweep, records)
    names = _column_names(sweep, [best.record for best in winners], _BEST_HEAD)
    names = {key: name for key, name in names.items() if key not in seed_keys(sweep)}
    judged = judged_metrics(sweep) if sweep.other_objectives or sweep.require else []
    rows = [
        {
            **dict(zip(_BEST_HEAD, (best.trial, best.value, best.n, *(best.interval or (None, None))), strict=True)),
            **_renamed(best.params, names),
            **{f"values.{name}": best.values.get(name) for name in judged},
        }
        for best in winners
    ]
    frame = pd.DataFrame(rows, columns=[*_BEST_HEAD, *names.values(), *(f"values.{name}" for name in judged)])
    return frame.astype({"trial": int, "value": float, "n": int, "low": float, "high": float})


def _column_names(sweep: Sweep, records: Iterable[TrialRecord], taken: Collection[str]) -> dict[str, str]:
    keys = dict.fromkeys([*sweep.compare, *sweep.space.searched, *(key for record in records for key in record.params)])
    names = {}
    for key in keys:
        name = key
        while name in taken or name.startswith(_PREFIXES) or (name != key and name in keys):
            name = f"params.{name}"
        names[key] = name
    return names


def _renamed(params: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names[key]: value for key, value in params.items()}
