"""Optuna's journal file, without the lock file that a killed writer leaves behind.

The lines are Optuna's own, so stock Optuna opens the file. We read and write them ourselves: Optuna's storage would
keep a second copy of every trial in memory, and stops at the first damaged line.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

from sweeps.definition.sweep import Sweep
from sweeps.store.folder import read_definition

# Freed when the disk fills up, so that the trials that are running can still be recorded.
RESERVE_BYTES = 256 * 1024
STUDY_ID = 0  # a journal's first study
READ_ONLY = "This study is read-only: only `sweep run` and `sweep import` write to it."
_SHORTEST_TRIAL = 100  # bytes

JournalEntry = dict[str, Any]


class Op(IntEnum):
    CREATE_STUDY = 0
    STUDY_USER_ATTR = 2
    STUDY_SYSTEM_ATTR = 3
    CREATE_TRIAL = 4
    TRIAL_PARAM = 5
    TRIAL_STATE = 6
    TRIAL_POINT = 7
    TRIAL_USER_ATTR = 8
    TRIAL_SYSTEM_ATTR = 9


# Without these, a line that is still JSON is damaged all the same.
_REQUIRED = {
    Op.CREATE_STUDY: {"study_name", "directions"},
    Op.STUDY_USER_ATTR: {"study_id", "user_attr"},
    Op.STUDY_SYSTEM_ATTR: {"study_id", "system_attr"},
    Op.CREATE_TRIAL: {"study_id", "datetime_start"},
    Op.TRIAL_STATE: {"trial_id", "state", "values"},
    Op.TRIAL_POINT: {"trial_id", "step", "intermediate_value"},
    Op.TRIAL_USER_ATTR: {"trial_id", "user_attr"},
    Op.TRIAL_SYSTEM_ATTR: {"trial_id", "system_attr"},
}


def entry(op: Op, **fields: Any) -> JournalEntry:
    return {"op_code": op, "worker_id": "sweep", **fields}


class JournalReader:
    """Follows a journal, also as the back end of a JournalStorage. It takes no lock, and waits out a half-written line.

    Damaged lines are left out. A blank stands in for each trial that began in them, so that the others keep their ids.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: list[int] = []  # line numbers
        self.line = 0
        self._file = path.open("rb")
        self._offset = 0
        self._trials = 0
        self._has_study = False

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._file.close()

    def was_replaced(self) -> bool:
        """After an edit or a fresh start, the path names another journal."""
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return True
        return not os.path.samestat(now, os.fstat(self._file.fileno())) or now.st_size < self._offset

    def read_logs(self, log_number_from: int = 0) -> Iterator[JournalEntry]:
        """The entries since the last call."""
        if os.fstat(self._file.fileno()).st_size <= self._offset:
            return
        self._file.seek(0, os.SEEK_END)  # drops the buffer, which may hold a torn line that has since been cut
        self._file.seek(self._offset)
        for line in self._file:
            if not line.endswith(b"\n"):
                return
            try:
                entries = self._with_blanks(json.loads(line), self._offset + len(line))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                entries = []
                self.damaged.append(self.line + 1)
            self._offset += len(line)
            self.line += 1
            yield from entries

    def append_logs(self, logs: Sequence[JournalEntry]) -> None:
        raise PermissionError(READ_ONLY)

    def _with_blanks(self, found: JournalEntry, read: int) -> list[JournalEntry]:
        op = found["op_code"]
        if missing := {"worker_id", *_REQUIRED.get(op, ())} - found.keys():
            raise KeyError(missing)
        before = found.get("number", 0) if op == Op.CREATE_TRIAL else found.get("trial_id", -1) + 1
        if not (isinstance(op, int) and isinstance(before, int) and 0 <= before <= read // _SHORTEST_TRIAL):
            raise ValueError(before)
        blanks = [entry(Op.CREATE_TRIAL, study_id=STUDY_ID, datetime_start=None)] * (before - self._trials)
        self._trials += len(blanks) + (op == Op.CREATE_TRIAL)
        if not (self._has_study or op == Op.CREATE_STUDY):
            blanks.insert(0, new_study(read_definition(self.path.parent)))
        if blanks and self.line not in self.damaged[-1:]:
            self.damaged.append(self.line + 1)
        self._has_study = True
        return [*blanks, found]


def new_study(sweep: Sweep) -> JournalEntry:
    directions = [2 if objective.maximize else 1 for objective in sweep.objectives]
    return entry(Op.CREATE_STUDY, study_name=sweep.name, directions=directions)


class JournalWriter(JournalReader):
    """Appends whole lines or nothing, and reads only what other programs append. Its owner holds the sweep's lock."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        super().__init__(path)
        self._reserve = path.with_name(f"{path.name}.reserve")
        self._unsynced = False
        self.ran_out_of_space = False

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def cut_torn_line(self) -> None:
        """Drop what follows the last line that was read: the next write would make it permanent."""
        os.ftruncate(self._descriptor, self._offset)

    def reserve_space(self) -> None:
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros would cost nothing on a compressing disk

    def append_logs(self, logs: Sequence[JournalEntry]) -> None:
        data = "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in logs).encode()
        self._unsynced = True
        try:
            self._write(data)
        except OSError:
            self.ran_out_of_space = True
            self._reserve.unlink(missing_ok=True)
            self._write(data)
        self._offset += len(data)
        self._trials += sum(one["op_code"] == Op.CREATE_TRIAL for one in logs)
        self._has_study = True

    def _write(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError:
            os.ftruncate(self._descriptor, self.size - written)
            raise

    def sync(self) -> None:
        if self._unsynced:
            self._unsynced = False
            os.fsync(self._descriptor)

    def close(self) -> None:
        try:
            self._reserve.unlink(missing_ok=True)
            self.sync()
        finally:
            os.close(self._descriptor)
