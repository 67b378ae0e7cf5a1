"""`disk.keep_best`: bulky files stay only in the folders of each group's best trials."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import TrialRecord, owners_of_folders
from sweeps.definition.sweep import Sweep


class Cleaner:
    def __init__(self, folder: Path, sweep: Sweep, history: Iterable[TrialRecord]) -> None:
        self._folder = folder
        self._sweep = sweep
        self._best: dict[Any, list[TrialRecord]] = {}
        for record in owners_of_folders(history):
            self.finished(record)

    def finished(self, record: TrialRecord) -> None:
        keep = self._sweep.disk.keep_best
        if keep is None or record.kind == "imported" or record.rivals:  # once scored, the last may win
            return
        if (record.outcome == "interrupted" or record.superseded) and self._sweep.on_retry == "resume":
            return  # its rerun takes over the folder
        if record.outcome != "complete":
            self._clean(record)
            return
        best = self._best.setdefault(self._sweep.group_of(record.params), [])
        best.append(record)
        best.sort(key=lambda kept: kept.value or 0.0, reverse=self._sweep.objective.maximize)
        # The trial that `sweep best` names comes first, however lucky a repeat of it was.
        winner = next((kept for kept in best if kept.kind != "repeat" and self._sweep.permits(kept.params)), None)
        best.sort(key=lambda kept: kept is not winner)
        if len(best) > keep:
            self._clean(best.pop())

    def _clean(self, record: TrialRecord) -> None:
        folder = self._folder / record.folder
        if folder.is_symlink() or not record.folder:
            return
        ours = {folder / OUTPUT_FILE, folder / METRICS_FILE}
        for parent, _, names in os.walk(folder):  # follows no link, so it never leaves the folder
            for path in {Path(parent, name) for name in names} - ours:
                with suppress(OSError):
                    found = path.lstat()
                    if stat.S_ISREG(found.st_mode) and found.st_size >= self._sweep.disk.bulky:
                        path.unlink()
