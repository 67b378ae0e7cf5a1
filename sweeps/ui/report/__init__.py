"""The findings, for the terminal and as a page."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweeps.store import StoredSweep


def print_summary(stored: "StoredSweep") -> None:
    from sweeps.analysis.best import best_per_group
    from sweeps.analysis.cells import label
    from sweeps.ui.terminal import console, table

    rows = [(label(best.params), best.value, best.trial) for best in best_per_group(stored.sweep, stored.records)]
    console().print(table(["best settings", stored.sweep.objective.metric, "trial"], rows))


def write_html(stored: "StoredSweep") -> Path:
    raise NotImplementedError
