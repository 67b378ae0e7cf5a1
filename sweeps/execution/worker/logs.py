"""A running trial's output and metrics files."""

import io
import locale
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator

from sweeps.core.job import METRICS_FILE, Job
from sweeps.execution import locks
from sweeps.execution.worker.folders import output_name, write_files
from sweeps.execution.worker.link import Append
from sweeps.metrics import Observation, append_observations, read_observations
from sweeps.metrics.observations import ObservationWriter

_OPEN = os.O_RDWR | os.O_CREAT | os.O_APPEND
_TAIL_LINES = 20
_TAIL_BYTES = 8000
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Logs:
    """Holds the files open, so that a trainer that clears its output folder loses none of them."""

    def __init__(self, job: Job, rank: int, send_home: Callable[[Append], None] | None) -> None:
        self._send_home = send_home
        self._encoding = job.encoding or locale.getpreferredencoding(False)
        self._descriptors: dict[str, int] = {}
        self._folder, self._output_name = job.folder, output_name(rank)
        try:
            for name in (self._output_name,) if rank else (self._output_name, METRICS_FILE):
                flags = _OPEN | (0 if job.resume else os.O_TRUNC)
                self._descriptors[name] = os.open(os.path.join(job.folder, name), flags, 0o666)
            self.output = self._descriptors[self._output_name]
            locks.lock(self.output)  # an earlier stretch may still be writing
            if job.resume:
                self._end_torn_lines()
        except OSError:
            self.close()
            raise
        self.start = self.read_to = self._sent_to = os.fstat(self.output).st_size
        self._metrics = None if rank else self._new_writer()

    def _new_writer(self) -> ObservationWriter:
        size = os.fstat(self._descriptors[METRICS_FILE]).st_size
        return ObservationWriter(lambda text: self._append(METRICS_FILE, text.encode()), size)

    def _end_torn_lines(self) -> None:
        for name, descriptor in self._descriptors.items():
            size = os.fstat(descriptor).st_size
            if size and os.pread(descriptor, 1, size - 1) != b"\n":
                self._append(name, b"\n")

    def _append(self, name: str, data: bytes) -> None:
        if self._send_home:
            self._send_home(Append(name, data))
        while data:
            data = data[os.write(self._descriptors[name], data) :]

    def read_output(self, size: int) -> bytes:
        data = os.pread(self.output, size, self.read_to)
        self.read_to += size
        return data

    def send_output_home(self) -> None:
        size = os.fstat(self.output).st_size if self._send_home else 0
        while self._send_home and self._sent_to < size and (data := os.pread(self.output, 1 << 18, self._sent_to)):
            self._send_home(Append(self._output_name, data))
            self._sent_to += len(data)

    def record(self, observations: Iterable[Observation], flush: bool = False) -> None:
        if self._metrics:
            self._metrics.add(observations, flush)

    def observations(self) -> Iterator[Observation]:
        self.record((), flush=True)
        self.restore_if_deleted()
        return read_observations(os.path.join(self._folder, METRICS_FILE))

    def replace_observations(self, observations: Iterable[Observation]) -> None:
        append_observations(text := io.StringIO(), observations)
        data = text.getvalue().encode()
        write_files(self._folder, {METRICS_FILE: data})
        old = self._descriptors[METRICS_FILE]
        self._descriptors[METRICS_FILE] = os.open(os.path.join(self._folder, METRICS_FILE), _OPEN, 0o666)
        os.close(old)
        self._metrics = self._new_writer()
        if self._send_home:
            self._send_home(Append(METRICS_FILE, data, replace=True))

    def tail(self, offset: int = 0) -> str:
        """The last lines of this stretch, from `offset` at the earliest."""
        start = max(self.start, offset, os.fstat(self.output).st_size - _TAIL_BYTES)
        text = _ESCAPES.sub("", os.pread(self.output, _TAIL_BYTES, start).decode(self._encoding, "replace"))
        shown = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
        return "\n".join([line for line in shown if line][-_TAIL_LINES:])

    def restore_if_deleted(self) -> None:
        for name, descriptor in self._descriptors.items():
            if not os.path.exists(path := os.path.join(self._folder, name)):
                os.makedirs(self._folder, exist_ok=True)
                with open(descriptor, "rb", closefd=False) as source, open(path, "wb") as target:
                    source.seek(0)
                    shutil.copyfileobj(source, target)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
