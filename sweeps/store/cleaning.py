"""`disk.keep_best`: bulky files stay only in the folders of each group's best trials."""

import math
import os
import stat
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.objective import MEASURED
from sweeps.core.trial import TrialRecord, owners_of_folders
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep


class Cleaner:
    def __init__(self, folder: Path, sweep: Sweep, history: Iterable[TrialRecord]) -> None:
        self._folder = folder
        self._sweep = sweep
        self._hopeless: list[TrialRecord] = []
        self._results: dict[Hashable, list[TrialRecord]] = defaultdict(list)
        self._cleaned: set[int] = set()
        self._reported: set[str] = set(MEASURED)
        for record in owners_of_folders(history):
            self.finished(record)

    def finished(self, record: TrialRecord) -> None:
        sweep = self._sweep
        if sweep.disk.keep_best is None or record.kind == "imported" or record.rivals:  # once scored, the last may win
            return
        self._reported.update(record.values)
        is_taken_over = (record.outcome == "interrupted" or record.superseded) and (
            sweep.on_retry == "resume" or sweep.resume
        )
        if record.outcome in (None, "paused") or is_taken_over:
            return
        if ranking.has_result(record) or ranking.has_failed(record):
            self._results[sweep.group_of(record.params)].append(record)
        if record.outcome != "complete":
            self._hopeless.append(record)

    def clean(self, trust_results: bool) -> None:
        """While there is a doubt, the real winner may be any of the complete trials."""
        for record in self._hopeless:
            self._clean(record)
        self._hopeless = []
        # A name that no trial has reported may be misspelt, and once it is mended any of them may win.
        trust_results &= all(other.metric in self._reported for other in self._sweep.other_metrics)
        for records in self._results.values() if trust_results else ():
            kept = self._kept(records)
            for record in records:
                if record.number not in kept:
                    self._clean(record)

    def _kept(self, records: list[TrialRecord]) -> set[int]:
        sweep, keep = self._sweep, self._sweep.disk.keep_best or 0
        every = ranking.settings(sweep, records)
        ranked = [*ranking.standings(sweep, records), *every]
        trials = [one.record for one in ranked] + [run for one in ranked for run in (*one.runs, *one.repeats)]
        kept = set(list(dict.fromkeys(record.number for record in trials))[:keep])
        if keep:
            grids = (sweep.space.searched[key].grid() for key in ranking.seed_keys(sweep))
            runs = sweep.seeds * math.prod(len(grid or [None]) for grid in grids)
            unsettled = [one for one in every if len(one.runs) + one.failed < runs]
            may_win = [*ranking.finalists(sweep, records), *ranking.best(sweep, records), *unsettled]
            kept.update(one.record.number for one in may_win)
        return kept

    def _clean(self, record: TrialRecord) -> None:
        folder = self._folder / record.folder
        if record.number in self._cleaned or folder.is_symlink() or not record.folder:
            return
        self._cleaned.add(record.number)
        ours = {folder / OUTPUT_FILE, folder / METRICS_FILE}
        for parent, _, names in os.walk(folder):  # follows no link, so it never leaves the folder
            for path in {Path(parent, name) for name in names} - ours:
                with suppress(OSError):
                    found = path.lstat()
                    if stat.S_ISREG(found.st_mode) and found.st_size >= self._sweep.disk.bulky:
                        path.unlink()
