"""The winners, ready to paste."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sweeps.analysis.best import Best
from sweeps.analysis.cells import label
from sweeps.jobs.reproduce import Reproducer
from sweeps.ui.report.blocks import MAX_ROWS, CodeBlock, ReportSection
from sweeps.ui.terminal import printable

if TYPE_CHECKING:
    from sweeps.store import StoredSweep


def paste_sections(stored: "StoredSweep", winners: Sequence[Best]) -> list[ReportSection]:
    if not winners:
        return []
    winners = winners[:MAX_ROWS]
    reproducer = Reproducer(stored.sweep, stored.folder)
    snippets = "\n".join(reproducer.snippets(list(map(_without_seeds, winners))))
    commands = [f"# {_caption(best)}\n{reproducer.command(best.record)}" for best in winners if best.record.command]
    notes = []
    if reproducer.reuses_names:
        notes.append(
            "These reuse each trial's number. If your trainer resumes from a folder named after it, move that away."
        )
    parts = [ReportSection("Variants to paste into your config", [*reproducer.notes, CodeBlock(snippets)])]
    return (
        [*parts, ReportSection("Commands that reproduce them", [*notes, *map(CodeBlock, commands)])]
        if commands
        else parts
    )


def _without_seeds(best: Best) -> Best:
    """A variant keeps the user's own seed. A command needs the trial's."""
    return replace(best, setting=replace(best.setting, record=replace(best.record, params=best.params)))


def _caption(best: Best) -> str:
    """One line, so that nothing in a value gets out of the shell comment."""
    return " ".join(printable(f"trial {best.trial} {label(best.group)}").split())
