"""A trial's folder: its rendered files, its output and its metrics."""

import contextlib
import dataclasses
import io
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sweeps.events import LATE_VALUES, METRICS_FILE, OUTPUT_FILE, Order
from sweeps.execution import locks
from sweeps.execution.messages import Append
from sweeps.scraping import Observation, append_observations

_TAIL_LINES = 20
_TAIL_BYTES = 8000
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")


def output_name(rank: int) -> str:
    return f"output.node{rank}.txt" if rank else OUTPUT_FILE


def mentions(order: Order, late_value: str) -> bool:
    texts = (*order.command, *order.env.values(), *order.files.values(), *order.metric_files)
    return any(LATE_VALUES[late_value] in text for text in texts)


def filled(order: Order, late: Mapping[str, str], moved: Mapping[str, str]) -> Order:
    """The order with its late values, and with the paths in `moved` replaced by this node's."""
    replacements = {**{LATE_VALUES[name]: value for name, value in late.items()}, **moved}
    choices = (
        rf"(?<![\w./-]){re.escape(old)}(?![\w.-])" if old in moved else old
        for old in sorted(replacements, key=len, reverse=True)
    )
    pattern = re.compile("|".join(choices))

    def fill(text: str) -> str:
        return pattern.sub(lambda found: replacements[found[0]], text)

    return dataclasses.replace(
        order,
        command=tuple(map(fill, order.command)),
        workdir=fill(order.workdir),
        folder=fill(order.folder),
        env={name: fill(value) for name, value in order.env.items()},
        files={name: fill(text) for name, text in order.files.items()},
        metric_files=tuple(map(fill, order.metric_files)),
    )


def write_files(folder: str, files: Mapping[str, str]) -> None:
    """Atomically, since another node of the trial may be reading the same file."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            draft.write_bytes(text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def drop_our_files(order: Order, rank: int) -> bool:
    """From a stand-in folder, once the driver has them all. Returns whether the trainer's own files remain."""
    for name in (output_name(rank), METRICS_FILE, *order.files):
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(order.folder, name))
    if any(files for _, _, files in os.walk(order.folder)):
        return True
    shutil.rmtree(order.folder, ignore_errors=True)
    return False


class Logs:
    """Holds the files open, so that a trainer that clears its output folder loses none of them."""

    def __init__(self, order: Order, rank: int, send_home: Callable[[Append], None] | None) -> None:
        self._send_home = send_home
        self._descriptors: dict[str, int] = {}
        self._folder, self._output_name = order.folder, output_name(rank)
        try:
            for name in (self._output_name,) if rank else (self._output_name, METRICS_FILE):
                flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | (0 if order.resume else os.O_TRUNC)
                self._descriptors[name] = os.open(os.path.join(order.folder, name), flags, 0o666)
            self.output = self._descriptors[self._output_name]
            locks.lock(self.output)  # an earlier attempt may still be writing
            if order.resume:
                self._end_torn_lines()
        except OSError:
            self.close()
            raise
        self._start = self._read_to = self._sent_to = os.fstat(self.output).st_size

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
        data = os.pread(self.output, size, self._read_to)
        self._read_to += size
        return data

    def send_output_home(self) -> None:
        size = os.fstat(self.output).st_size if self._send_home else 0
        while self._send_home and self._sent_to < size and (data := os.pread(self.output, 1 << 18, self._sent_to)):
            self._send_home(Append(self._output_name, data))
            self._sent_to += len(data)

    def record(self, observations: Iterable[Observation]) -> None:
        if METRICS_FILE in self._descriptors:
            text = io.StringIO()
            append_observations(text, observations)
            self._append(METRICS_FILE, text.getvalue().encode())

    def tail(self) -> str:
        start = max(self._start, os.fstat(self.output).st_size - _TAIL_BYTES)
        text = _ESCAPES.sub("", os.pread(self.output, _TAIL_BYTES, start).decode(errors="replace"))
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
