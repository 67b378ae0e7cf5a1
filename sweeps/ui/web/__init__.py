"""The report in a browser: its templates and scripts, its trials, and what keeps a served one up to date."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeps.core.errors import SpecError

PAGE_FILE = "report.html"


@contextmanager
def final_report(folder: Path, warn: Callable[[str], None]) -> Iterator[None]:
    """Goes around a run. However that ends, a report that was written earlier is written again."""
    try:
        yield
    finally:
        if (folder / PAGE_FILE).is_file():
            from sweeps.store import open_sweep
            from sweeps.ui.report import write_html

            try:
                if not (stored := open_sweep(folder.absolute())).running:
                    write_html(stored)
            except (OSError, SpecError) as error:
                warn(f"{folder / PAGE_FILE} is out of date, and cannot be written again: {error}")
