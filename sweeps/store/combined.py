"""Several sweeps as one read-only Optuna storage, with their logs as artifacts."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from optuna.storages.journal import BaseJournalBackend

from sweeps.store.folder import ARTIFACTS, JOURNAL
from sweeps.store.journal import READ_ONLY, JournalEntry, JournalReader
from sweeps.store.reader import STUDY_ID


class CombinedJournals(BaseJournalBackend):
    """A journal numbers its studies and trials in order of appearance, so each entry is renumbered as it passes."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._journals = [JournalReader(folder / JOURNAL) for folder in folders]
        self._study_ids: dict[Path, int] = {}
        self._trial_ids: dict[Path, list[int | None]] = {journal.path: [] for journal in self._journals}
        self._trials = 0

    def read_logs(self, log_number_from: int) -> Iterator[JournalEntry]:
        for journal in self._journals:
            for entry in journal.read_logs(0):
                if renumbered := self._renumber(journal.path, entry):
                    yield renumbered

    def append_logs(self, logs: list[JournalEntry]) -> None:
        raise PermissionError(READ_ONLY)

    def _renumber(self, path: Path, entry: JournalEntry) -> JournalEntry | None:
        trial_ids = self._trial_ids[path]
        if "study_name" in entry:
            if path in self._study_ids:
                return None
            self._study_ids[path] = len(self._study_ids)
            return {**entry, "study_name": path.parent.name}  # a copied folder's study has its original's name
        if "trial_id" in entry:
            trial_id = trial_ids[entry["trial_id"]]
            return None if trial_id is None else {**entry, "trial_id": trial_id}
        ours = entry.get("study_id") == STUDY_ID
        if "datetime_start" in entry:  # a new trial
            trial_ids.append(self._trials if ours else None)
            self._trials += ours
        return {**entry, "study_id": self._study_ids[path]} if ours else None


class TrialLogs:
    """An Optuna artifact store."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def open_reader(self, artifact_id: str) -> BinaryIO:
        for folder in self._folders:
            with suppress(FileNotFoundError):
                return (folder / ARTIFACTS / Path(artifact_id).name).open("rb")
        return io.BytesIO(b"This trial has no output.\n")

    def write(self, artifact_id: str, content_body: BinaryIO) -> None:
        raise PermissionError(READ_ONLY)

    def remove(self, artifact_id: str) -> None:
        raise PermissionError(READ_ONLY)
