"""Runs from before the sweep, as trials of its study."""

from sweeps.history.importing.runs import OldRun, read_runs
from sweeps.history.importing.storing import add_runs

__all__ = ["OldRun", "add_runs", "read_runs"]
