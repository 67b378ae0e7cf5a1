"""The findings, for the terminal and as a page."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.analysis.findings import Findings
from sweeps.result import findings_of
from sweeps.ui.report.printed import print_short
from sweeps.ui.web import PAGE_FILE

if TYPE_CHECKING:
    from sweeps.store import StoredSweep

_QUICK_TRIALS = 100


def print_summary(stored: "StoredSweep") -> None:
    """The short form that ends `sweep run`. The caller may still hold the sweep, but its trials are over."""
    is_long = len(stored.records) > _QUICK_TRIALS
    print_short(Findings(stored.sweep, stored.records, compared_only=is_long, finished=stored.ending == "finished"))


def write_html(stored: "StoredSweep", findings: Findings | None = None) -> Path:
    from sweeps.ui.report.page import render_page

    page = render_page(stored, findings or findings_of(stored))
    path = Path(stored.folder) / PAGE_FILE
    draft = path.with_name(f".{PAGE_FILE}.{os.getpid()}")
    try:
        draft.write_text(page, encoding="utf-8", errors="replace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path
