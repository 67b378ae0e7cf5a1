"""The process between a Ray worker and the user's commands: one for each worker, one command at a time.

It copies the command's output to its file, so that a slow reader never holds the command up, enforces the time
limits, and ends the command's whole tree however the trial ends, which includes the death of the worker.
"""

import contextlib
import fcntl
import os
import resource
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sweeps.core.job import GRACE
from sweeps.execution import processes
from sweeps.execution.channel import Channel, wait_for
from sweeps.execution.worker.link import ExpectOutput

Why = Literal["exited", "unstartable", "asked", "timeout", "stalled", "unwritable", "abandoned"]

_HOLD_UNFINISHED_LINE = 0.5  # seconds
_LINGER = 0.5  # seconds for a `tee` or a logger to finish by itself after the command has
_GIVE_UP = 60  # seconds after KILL: such a process is stuck in the kernel
_READ_SIZE = 1 << 20


@dataclass(frozen=True)
class Command:
    """Comes with descriptors: the output file, then any to hold open until the tree is gone."""

    words: tuple[str, ...]
    cwd: str
    env: Mapping[str, str]
    niceness: int
    open_files: int
    timeout: float | None
    stall_timeout: float | None


class Spawned(NamedTuple):
    pid: int
    supervisor: int


class Wrote(NamedTuple):
    """So many more bytes are in the output file."""

    stream: int
    size: int
    seconds: float


class End:
    """Asks for the running command to end."""


@dataclass(frozen=True)
class Ended:
    why: Why
    exit_code: int | None = None
    seconds: float = 0
    error: OSError | ValueError | None = None
    leftovers: int = 0  # processes that outlived the command and had to be ended
    immortal: int = 0


@dataclass
class _Stream:
    number: int
    unfinished: bytes = b""
    since: float = 0


class _Run:
    """One command, from its start until its last process is gone."""

    def __init__(self, command: Command, output: int, worker: Channel, signals: processes.Signals, adopts: bool):
        self._command, self._output, self._worker, self._signals = command, output, worker, signals
        self._adopts = adopts
        self._raylet = int(os.environ.get("RAY_RAYLET_PID", 0))
        self._selector = selectors.DefaultSelector()
        self._streams: dict[int, _Stream] = {}
        self._started = self._last_output = time.monotonic()
        self._stall_timeout = command.stall_timeout
        self._pid = 0
        self._exit_code: int | None = None
        self._has_children = True
        self._asked = False
        self._write_error: OSError | None = None

    def run(self) -> Ended:
        with self._selector:
            try:
                self._spawn()
            except (OSError, ValueError) as error:
                return Ended("unstartable", error=error)
            while not (why := self._why_end()):
                self._pump(0.1)
            seconds = time.monotonic() - self._started
            if why == "exited":
                why = self._after_exit()
            leftovers, immortal = self._end_tree()
            self._read_the_rest()
        if self._write_error:
            why = "unwritable"
        return Ended(why, self._exit_code, seconds, self._write_error, leftovers, immortal)

    def _spawn(self) -> None:
        command = self._command
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, command.niceness)
        with contextlib.suppress(OSError, ValueError):
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (command.open_files, hard))
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            command.words,
            cwd=command.cwd,
            env=command.env,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        process.returncode = 0  # we reap it, with the orphans; Popen must not
        self._pid = process.pid
        self._worker.post(Spawned(process.pid, os.getpid()))
        for number, file in enumerate((process.stdout, process.stderr), start=1):
            assert file
            os.set_blocking(file.fileno(), False)
            self._streams[file.fileno()] = _Stream(number)
            self._selector.register(file.fileno(), selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)
        self._selector.register(self._worker, selectors.EVENT_READ)

    def _is_abandoned(self) -> bool:
        return self._worker.ended or self._signals.told_to_end or not processes.is_alive(self._raylet)

    def _why_end(self) -> Why | None:
        now = time.monotonic()
        if self._exit_code is not None:
            return "exited"
        if self._asked:
            return "asked"
        if self._is_abandoned():
            return "abandoned"
        if self._write_error:
            return "unwritable"
        if self._command.timeout and now - self._started > self._command.timeout:
            return "timeout"
        if self._stall_timeout and now - self._last_output > self._stall_timeout:
            return "stalled"
        return None

    def _after_exit(self) -> Why:
        # A machine or a job that shuts down sends TERM to everything, and the command may have been first.
        terminated = self._exit_code in (-signal.SIGTERM, 128 + signal.SIGTERM)
        deadline = time.monotonic() + _LINGER
        while (terminated or self._tree_lives()) and time.monotonic() < deadline:
            self._pump(0.02)
        return "abandoned" if self._signals.told_to_end else "exited"

    def _tree(self) -> set[int]:
        tree = processes.descendants(os.getpid())
        return tree if self._adopts else tree | processes.marked(self._command.env[processes.TRIAL_MARK], self._pid)

    def _tree_lives(self) -> bool:
        return self._has_children or (not self._adopts and bool(self._tree()))

    def _end_tree(self) -> tuple[int, int]:
        """How many processes had to be ended, and how many would not."""
        if not self._tree_lives():
            return 0, 0
        tree = self._tree()
        processes.signal_all(sorted(tree), signal.SIGTERM, signal.SIGCONT)
        kill_at = time.monotonic() + GRACE
        while self._tree_lives():
            if time.monotonic() > kill_at + _GIVE_UP:
                return len(tree), len(self._tree())
            if time.monotonic() > kill_at:
                processes.signal_all(self._tree(), signal.SIGKILL)
            self._pump(0.05)
        return len(tree), 0

    def _pump(self, timeout: float) -> None:
        self._worker.flush()
        for key, _ in self._selector.select(min(timeout, 0.005) if self._worker.has_unsent else timeout):
            if key.fileobj is self._worker:
                self._hear_worker()
            elif key.fileobj is self._signals:
                self._signals.clear()
            else:
                self._read(key.fd)
        now = time.monotonic()
        for stream in self._streams.values():
            if stream.unfinished and now - stream.since > _HOLD_UNFINISHED_LINE:
                self._write(stream, len(stream.unfinished))
        codes, self._has_children = processes.reap()
        self._exit_code = codes.get(self._pid, self._exit_code)

    def _hear_worker(self) -> None:
        for message in self._worker.receive():
            if isinstance(message, ExpectOutput):
                self._stall_timeout, self._last_output = message.seconds, time.monotonic()
            else:
                self._asked = True
        if self._worker.ended:
            self._selector.unregister(self._worker)

    def _read(self, descriptor: int) -> bool:
        """Whole lines go to the file at once, so that the two streams do not cut into each other's."""
        try:
            data = os.read(descriptor, _READ_SIZE)
        except BlockingIOError:
            return False
        stream = self._streams[descriptor]
        if not data:
            if descriptor in self._selector.get_map():
                self._selector.unregister(descriptor)
            return False
        if len(data) == 1 << 16 and hasattr(fcntl, "F_SETPIPE_SZ"):  # the pipe was full
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _READ_SIZE)
        self._last_output = time.monotonic()
        whole = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if whole or not stream.unfinished:
            stream.since = self._last_output
        stream.unfinished += data
        if len(stream.unfinished) > _READ_SIZE:
            self._write(stream, len(stream.unfinished))
        elif whole:
            self._write(stream, len(stream.unfinished) - len(data) + whole)
        return True

    def _write(self, stream: _Stream, size: int) -> None:
        data, stream.unfinished = stream.unfinished[:size], stream.unfinished[size:]
        try:
            while data and not self._write_error:
                written = os.write(self._output, data)
                self._worker.post(Wrote(stream.number, written, time.monotonic() - self._started))
                data = data[written:]
        except OSError as error:
            self._write_error = error

    def _read_the_rest(self) -> None:
        for descriptor in self._streams:
            for _ in range(16):  # bounded: a process outside the tree may have been handed the pipe
                if not self._read(descriptor):
                    break
        for stream in self._streams.values():
            self._write(stream, len(stream.unfinished))
        for file in (self._process.stdout, self._process.stderr):
            assert file
            file.close()


def main() -> None:
    if os.fork():  # Ray kills a worker's own children when the worker ends
        os._exit(0)
    os.setsid()
    worker = Channel(socket.socket(fileno=int(sys.argv[1])))
    courier = socket.socket(fileno=int(sys.argv[2]))
    for number in (signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)  # unlike an ignored signal, a handled one is not inherited
    signals = processes.Signals()
    adopts = sys.argv[3] == "adopt" and processes.adopt_orphans()
    while not worker.ended and not signals.told_to_end:
        wait_for([worker], 0.5)
        messages = worker.receive()
        if starts := [index for index, message in enumerate(messages) if isinstance(message, Command)]:
            descriptors = socket.recv_fds(courier, 1, 250)[1]
            ended = _Run(messages[starts[0]], descriptors[0], worker, signals, adopts).run()
            for descriptor in descriptors:
                os.close(descriptor)
            worker.send(ended)
