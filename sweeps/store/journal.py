"""Optuna's journal file, without the lock file that a killed writer leaves behind.

The lines are Optuna's own, so stock Optuna opens the file.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend

from sweeps.core.errors import SpecError

# Freed when the disk fills up, so that the trials that are running can still be recorded.
RESERVE_BYTES = 256 * 1024

READ_ONLY = "This study is read-only: only `sweep run` and `sweep import` write to it."

JournalEntry = dict[str, Any]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces each study that it creates."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class JournalReader(BaseJournalBackend):
    """Follows a journal for one JournalStorage. It takes no lock, and waits out a half-written last line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")
        self._offset = 0
        self._lines = 0

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._file.close()

    def read_logs(self, log_number_from: int) -> Iterator[JournalEntry]:
        if os.fstat(self._file.fileno()).st_size <= self._offset:
            return
        self._file.seek(0, os.SEEK_END)  # drops the buffer, which may hold a torn line that has since been cut
        self._file.seek(self._offset)
        for line in self._file:
            if not line.endswith(b"\n"):
                return
            try:
                entry = json.loads(line)
            except ValueError:
                if not self._file.read(1):
                    return
                raise SpecError(f"{self.path} is damaged at line {self._lines + 1}, which is not JSON.") from None
            self._offset += len(line)
            self._lines += 1
            yield entry

    def append_logs(self, logs: list[JournalEntry]) -> None:
        raise PermissionError(READ_ONLY)


class JournalWriter(JournalReader):
    """Appends whole lines or nothing. Its owner holds the sweep's lock."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        super().__init__(path)
        self._reserve = path.with_name(f"{path.name}.reserve")
        self._batch: list[JournalEntry] | None = None
        self._unsynced = False
        self.ran_out_of_space = False

    def cut_torn_line(self) -> None:
        """Drop what follows the last line that was read: the next write would make it permanent."""
        os.ftruncate(self._descriptor, self._offset)

    def reserve_space(self) -> None:
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros would cost nothing on a compressing disk

    @contextmanager
    def batch(self, discard: bool = False) -> Iterator[None]:
        """Make the entries of several storage calls one write. The storage sees them at its next call."""
        entries: list[JournalEntry] = []
        self._batch = entries
        try:
            yield
        finally:
            self._batch = None
        if not discard:
            self.append_logs(entries)

    def read_logs(self, log_number_from: int) -> Iterator[JournalEntry]:
        return super().read_logs(log_number_from) if self._batch is None else iter(())

    def append_logs(self, logs: list[JournalEntry]) -> None:
        if self._batch is not None:
            self._batch += logs
            return
        data = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in logs).encode()
        self._unsynced = True
        try:
            self._write(data)
        except OSError:
            self.ran_out_of_space = True
            self._reserve.unlink(missing_ok=True)
            self._write(data)

    def _write(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError:
            os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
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
