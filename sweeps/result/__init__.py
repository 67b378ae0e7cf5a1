"""A sweep's results, in Python."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.analysis.findings import Findings
from sweeps.core.errors import SpecError
from sweeps.store import StoredSweep, open_sweep

if TYPE_CHECKING:
    import optuna
    import pandas as pd


class Result:
    """A sweep as it stood when it was run or loaded."""

    def __init__(self, stored: StoredSweep) -> None:
        self._stored = stored

    def __repr__(self) -> str:
        return f"<sweeps.Result {self.name!r}: {len(self._stored.records)} trials in {self.folder}>"

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def folder(self) -> Path:
        return self._stored.folder

    @property
    def study(self) -> "optuna.Study":
        """A plain study. It is a copy in memory, so nothing done to it changes the stored results."""
        return self._stored.study

    def trials(self) -> "pd.DataFrame":
        """A row a trial."""
        from sweeps.result.frames import trials_frame

        return trials_frame(self._stored.sweep, self._stored.records)

    def curves(self) -> "pd.DataFrame":
        """A row an observation, of every series."""
        from sweeps.result.frames import curves_frame

        return curves_frame(self._stored)

    def best(self) -> "pd.DataFrame":
        """A row for each group's winner, or for each setting on its front. Each doubt is raised as a warning."""
        from sweeps.result.frames import best_frame

        for doubt in self.doubts():
            warnings.warn(doubt["message"], stacklevel=2)
        return best_frame(self._stored.sweep, self._stored.records)

    def doubts(self) -> list[dict[str, Any]]:
        """Evidence that the winner may be an artefact, each with `kind`, `message` and `trials`."""
        return findings_of(self._stored).doubts_json()


def findings_of(stored: StoredSweep) -> Findings:
    finished = stored.ending == "finished" and not stored.running
    return Findings(stored.sweep, stored.records, stored.running, finished=finished)


def load(name: str | Path, results: str | Path = "results") -> Result:
    """Open a stored sweep, running or not, by its name or its folder."""
    return Result(open_sweep(name, Path(results)))


def predict(
    name: str | Path, values: Mapping[str, Any] | None = None, /, *, results: str | Path = "results", **more: Any
) -> dict[str, Any]:
    """The best settings and the objective at sizes that were never run, as `sweep predict --json` gives them.

    Give each compared key in `values`, or as a keyword: `predict("widths", width=4096)`.
    """
    from sweeps.analysis import prediction

    if not isinstance(values, Mapping | None):
        raise SpecError(f"values must be a mapping such as {{'width': 4096}}, not {values!r}.")
    return prediction.predict(findings_of(open_sweep(name, Path(results))), {**(values or {}), **more}).to_json()
