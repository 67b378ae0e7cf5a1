"""Files that a running trainer appends to, replaces or rewrites."""

import contextlib
import glob
import os
from array import array
from collections import Counter, defaultdict
from pathlib import Path
from typing import IO

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.sources.delimited import Delimited
from sweeps.metrics.sources.formats import BLOCK_BYTES, Format, metric_files_in, open_format

_POLL_BYTES = 1 << 20  # of each file, so that a huge one cannot hold up the console
_SAMPLE_BYTES = 4096


class _File:
    def __init__(self, path: Path, name: Path, state: ParseState) -> None:
        self._path, self._name, self._state = path, name, state
        self._format: Format | None = None
        self._offset = 0
        self._stamp = (0, 0)  # inode and modification time when last read to the end
        self._edges = (b"", b"")  # the first and last bytes before the offset
        self._is_old = False  # the bytes before the offset were there before the trial
        self._is_touched = False  # since then, though it holds the same bytes
        self._reported: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._repeated: Counter[str] = Counter()  # how far a rewritten file has repeated each series

    def skip_contents(self) -> None:
        with open(self._path, "rb") as file:
            status = os.fstat(file.fileno())
            self._offset, self._stamp = status.st_size, (status.st_ino, status.st_mtime_ns)
            self._is_old = status.st_size > 0
            self._edges = self._read_edges(file)

    def read(self, limit: float, closing: bool = False, cut_off: bool = False) -> list[Observation]:
        try:
            self._read(limit)
            # A rerun may write the very bytes that the last run left, or touch the file and append later.
            if closing and self._is_old and self._is_touched and not cut_off:
                self._state.warn(f"{self._path} was written, but holds just what it held before the trial")
                self._start_again()
                self._read(limit)
        except FileNotFoundError:
            pass  # it is being replaced
        except OSError as error:
            self._state.warn(f"cannot read {self._path}: {error.strerror}")
        if closing and self._format and (not cut_off or self._edges[1].endswith(b"\n")):
            self._format.close()
        return self._without_repeats(self._state.take())

    def _read(self, limit: float) -> None:
        with open(self._path, "rb") as file:
            status = os.fstat(file.fileno())
            stamp = (status.st_ino, status.st_mtime_ns)
            if stamp == self._stamp and status.st_size == self._offset:
                return
            if self._read_edges(file) != self._edges:
                self._start_again()
            self._is_touched = self._is_old
            if self._is_old and 0 < self._offset < status.st_size:
                self._state.warn(
                    f"{self._path} has grown, and what it held before the trial is ignored. If the trainer wrote "
                    "those very lines again, they are lost: give each trial its own path."
                )
            end = min(status.st_size, self._offset + limit)
            file.seek(self._offset)
            while self._offset < end and (block := file.read(BLOCK_BYTES)):
                self._format = self._format or self._open(self._edges[0] or block)
                self._format.feed(block)
                self._offset, self._is_old = self._offset + len(block), False
            self._stamp, self._edges = stamp, self._read_edges(file)

    def _open(self, start: bytes) -> Format:
        opened = open_format(self._name, start, self._state)
        if self._is_old and isinstance(opened, Delimited):
            opened.feed(start[: start.find(b"\n") + 1])
        return opened

    def _read_edges(self, file: IO[bytes]) -> tuple[bytes, bytes]:
        size = min(self._offset, _SAMPLE_BYTES)
        return os.pread(file.fileno(), size, 0), os.pread(file.fileno(), size, self._offset - size)

    def _start_again(self) -> None:
        self._format, self._offset, self._edges, self._is_old = None, 0, (b"", b""), False
        self._repeated.clear()

    def _without_repeats(self, observations: list[Observation]) -> list[Observation]:
        """Some loggers write their whole history again, with a new column or row."""
        fresh = []
        for observation in observations:
            reported, index = self._reported[observation.series], self._repeated[observation.series]
            if index < len(reported) and repr(reported[index]) == repr(observation.value):
                self._repeated[observation.series] += 1
                continue
            del reported[index:]
            reported.append(observation.value)
            self._repeated[observation.series] = len(reported)
            fresh.append(observation)
        return fresh


class Follower:
    def __init__(self, places: list[str], state: ParseState) -> None:
        self._places = places
        self._state = state
        self._files: dict[Path, _File] = {}
        self._discover()
        for file in self._files.values():
            with contextlib.suppress(OSError):
                file.skip_contents()

    def poll(self) -> list[Observation]:
        self._discover()
        return [one for file in self._files.values() for one in file.read(_POLL_BYTES)]

    def close(self, cut_off: bool) -> list[Observation]:
        self._discover()
        for place in self._places:
            if not _find(place) and Path(place).name != "recorded.jsonl":  # a program need not call wandb.log
                self._state.warn(f"no metric file appeared at {place}")
        return [one for file in self._files.values() for one in file.read(float("inf"), closing=True, cut_off=cut_off)]

    def _discover(self) -> None:
        for number, place in enumerate(self._places, 1):
            for path, name in _find(place):
                if path not in self._files:
                    self._files[path] = _File(path, name, self._state.at(f"/file{number}" if number > 1 else ""))


def _find(place: str) -> list[tuple[Path, Path]]:
    """The files at a path, folder or glob, each with a name that keeps the folder it is in."""
    found = []
    for path in map(Path, [place] if os.path.exists(place) else sorted(glob.glob(place, recursive=True))):
        files = metric_files_in(path, every_kind=True) if path.is_dir() else [path]
        # The trial's own record of its console would repeat every series.
        ours = (OUTPUT_FILE, METRICS_FILE) if str(path) != place or path.is_dir() else ()
        for file in files:
            if file.is_file() and not (file.name in ours and file.with_name(METRICS_FILE).exists()):
                name = file.relative_to(path) if path.is_dir() else Path(file.name)
                found.append((file, Path(file.parent.name, name) if str(path) != place and path == file else name))
    return found
