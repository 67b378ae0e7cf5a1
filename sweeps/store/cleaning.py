"""`disk.keep_best`: bulky files stay only in the folders of each group's best trials."""

import os
import stat
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import TrialRecord, owners_of_folders
from sweeps.definition import ranking
from sweeps.definition.sweep import Sweep


class Cleaner:
    def __init__(self, folder: Path, sweep: Sweep, history: Iterable[TrialRecord]) -> None:
        self._folder = folder
        self._sweep = sweep
        self._hopeless: list[TrialRecord] = []
        self._results: dict[Hashable, list[TrialRecord]] = defaultdict(list)  # of the settings still in the running
        for record in owners_of_folders(history):
            self.finished(record)

    def finished(self, record: TrialRecord) -> None:
        sweep = self._sweep
        if sweep.disk.keep_best is None or record.kind == "imported" or record.rivals:  # once scored, the last may win
            return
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
        for group, records in self._results.items() if trust_results else ():
            kept, contenders = self._choose(records)
            for record in records:
                if record.number not in kept:
                    self._clean(record)
            self._results[group] = contenders

    def _choose(self, records: list[TrialRecord]) -> tuple[set[int], list[TrialRecord]]:
        """The trials that keep their files, and the records that the next choice needs."""
        sweep, keep = self._sweep, self._sweep.disk.keep_best or 0
        every, seeds = ranking.settings(sweep, records), ranking.seed_keys(sweep)
        ranked = [*ranking.standings(sweep, records), *every]
        trials = [one.record for one in ranked] + [run for one in ranked for run in (*one.runs, *one.repeats)]
        kept = set(list(dict.fromkeys(record.number for record in trials))[:keep])
        if keep:
            most = max((len(one.runs) + one.failed for one in every), default=0) if seeds else 0
            unsettled = [one for one in every if one.missing > one.failed or len(one.runs) + one.failed < most]
            may_win = [*ranking.finalists(sweep, records), *ranking.best(sweep, records), *unsettled]
            kept.update(one.record.number for one in may_win)
        alive = {ranking.setting_id(record.params, seeds) for record in records if record.number in kept}
        return kept, [record for record in records if ranking.setting_id(record.params, seeds) in alive]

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
