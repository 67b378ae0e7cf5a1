"""The process between a worker and the user's commands: one for each worker, one command at a time.

It copies the command's output to its file, so that a slow reader never holds the command up, enforces the time
limits, and ends the command's whole tree however the trial ends, which includes the death of the worker.
"""

import contextlib
import fcntl
import logging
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

from sweeps.core.debug import start_debug_log
from sweeps.core.job import GRACE, LONGEST_ABANDONED_GRACE
from sweeps.execution import processes
from sweeps.execution.channel import Channel, wait_for
from sweeps.execution.worker.link import ExpectOutput

log = logging.getLogger(__name__)

Why = Literal["exited", "unstartable", "asked", "timeout", "stalled", "unwritable", "abandoned"]

_HOLD_UNFINISHED_LINE = 0.5  # seconds
_LINGER = 0.5  # seconds for a `tee` or a logger to finish by itself after the command has
_GIVE_UP = 60  # seconds after KILL: such a process is stuck in the kernel
_SUSPENDED = 1.0  # seconds between two looks at the clock, of which there are ten a second
_READ_SIZE = 1 << 20


@dataclass(frozen=True)
class SupervisedCommand:
    """Comes with descriptors: the output file, then any to hold open until the tree is gone."""

    words: tuple[str, ...]
    cwd: str
    env: Mapping[str, str]
    niceness: int
    open_files: int
    timeout: float | None
    stall_timeout: float | None
    grace: float = GRACE
    secrets: tuple[tuple[bytes, bytes], ...] = ()  # each with what stands for it in the output file
    debug_log: str | None = None


class Spawned(NamedTuple):
    pid: int
    supervisor: int


class Wrote(NamedTuple):
    """So many more bytes are in the output file."""

    stream: int
    size: int
    seconds: float
    at: float  # by the clock that stamps files


class End(NamedTuple):
    """Asks for the running command to end: TERM, and KILL after `grace` seconds."""

    grace: float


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


class _Clock:
    """Seconds since it was made, less those spent suspended, as by `scontrol suspend` or `docker pause`."""

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()

    def __call__(self) -> float:
        now = time.monotonic()
        if now - self._last > _SUSPENDED:
            log.debug("suspended for %.1f s", now - self._last)
            self._start += now - self._last
        self._last = now
        return now - self._start


class _Run:
    """One command, from its start until its last process is gone."""

    def __init__(
        self, command: SupervisedCommand, output: int, worker: Channel, signals: processes.Signals, adopts: bool
    ):
        self._command, self._output, self._worker, self._signals = command, output, worker, signals
        self._adopts = adopts
        self._raylet = int(os.environ.get("RAY_RAYLET_PID", 0))
        self._selector = selectors.DefaultSelector()
        self._streams: dict[int, _Stream] = {}
        self._clock = _Clock()
        self._last_output = 0.0
        self._stall_timeout = command.stall_timeout
        self._pid = 0
        self._exit_code: int | None = None
        self._has_children = True
        self._asked = False
        self._grace = command.grace
        self._write_error: OSError | None = None

    def run(self) -> Ended:
        with self._selector:
            try:
                self._spawn()
            except (OSError, ValueError) as error:
                return Ended("unstartable", error=error)
            while not (why := self._why_end()):
                self._pump(0.1)
            seconds = self._clock()
            if why == "exited":
                why = self._after_exit()
            tree = self._freeze()
            if why == "asked" and self._exit_code is not None:  # it was quicker than we were
                why = "exited"
            log.debug("process %d: %s, exit code %s, %d left", self._pid, why, self._exit_code, len(tree))
            if why not in ("asked", "abandoned"):
                self._grace = min(self._grace, GRACE)
            immortal = self._end_tree(tree)
            if why == "asked":  # a save on TERM is part of what the trial cost
                seconds = self._clock()
            self._read_the_rest()
        if self._write_error:
            why = "unwritable"
        return Ended(why, self._exit_code, seconds, self._write_error, len(tree), immortal)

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
        now = self._clock()
        if self._exit_code is not None:
            return "exited"
        if self._asked:
            return "asked"
        if self._is_abandoned():
            return "abandoned"
        if self._write_error:
            return "unwritable"
        if self._command.timeout and now > self._command.timeout:
            return "timeout"
        if self._stall_timeout and now - self._last_output > self._stall_timeout:
            return "stalled"
        return None

    def _after_exit(self) -> Why:
        # A machine or a job that shuts down sends TERM to everything, and the command may have been first.
        terminated = self._exit_code in (-signal.SIGTERM, 128 + signal.SIGTERM)
        deadline = self._clock() + _LINGER
        while (terminated or self._tree_lives()) and self._clock() < deadline:
            self._pump(0.02)
        return "abandoned" if self._signals.told_to_end else "exited"

    def _tree(self) -> set[int]:
        tree = processes.descendants(os.getpid())
        return tree if self._adopts else tree | processes.marked(self._command.env[processes.TRIAL_MARK], self._pid)

    def _tree_lives(self) -> bool:
        return self._has_children or (not self._adopts and bool(self._tree()))

    def _freeze(self) -> set[int]:
        """So that the command does no more work while we look for its processes."""
        if not self._tree_lives():
            return set()
        if self._exit_code is None:
            processes.signal_all([-self._pid], signal.SIGSTOP)
        tree = self._tree()
        self._pump(0)
        return tree

    def _end_tree(self, tree: set[int]) -> int:
        """Returns how many processes would not end."""
        if tree:
            first = [pid for pid in sorted(tree) if not (self._grace and processes.is_filter(pid))]
            processes.signal_all(first, signal.SIGTERM if self._grace else signal.SIGKILL)
            processes.thaw(self._pid, tree)
        since = self._clock()
        while self._tree_lives():
            grace = min(self._grace, LONGEST_ABANDONED_GRACE) if self._is_abandoned() else self._grace
            overdue = self._clock() - since - grace
            if overdue > _GIVE_UP + self._command.grace:
                return len(self._tree())
            self._pump(0.05)
            if overdue > 0 and self._tree_lives():
                processes.signal_all(self._freeze(), signal.SIGKILL)
        return 0

    def _pump(self, timeout: float) -> None:
        self._worker.flush()
        for key, _ in self._selector.select(min(timeout, 0.005) if self._worker.has_unsent else timeout):
            if key.fileobj is self._worker:
                self._hear_worker()
            elif key.fileobj is self._signals:
                self._signals.clear()
            else:
                self._read(key.fd)
        now = self._clock()
        for stream in self._streams.values():
            if stream.unfinished and now - stream.since > _HOLD_UNFINISHED_LINE:
                self._write(stream, len(stream.unfinished))
        codes, self._has_children = processes.reap()
        self._exit_code = codes.get(self._pid, self._exit_code)

    def _hear_worker(self) -> None:
        for message in self._worker.receive():
            if isinstance(message, ExpectOutput):
                self._stall_timeout, self._last_output = message.seconds, self._clock()
            else:
                self._asked, self._grace = True, min(self._grace, message.grace)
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
        self._last_output = self._clock()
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
        for secret, name in self._command.secrets:  # trainers print their arguments
            data = data.replace(secret, name)
        try:
            while data and not self._write_error:
                written = os.write(self._output, data)
                self._worker.post(Wrote(stream.number, written, self._clock(), time.time()))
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
        if starts := [index for index, message in enumerate(messages) if isinstance(message, SupervisedCommand)]:
            start_debug_log("supervisor", messages[starts[0]].debug_log)
            descriptors = socket.recv_fds(courier, 1, 250)[1]
            ended = _Run(messages[starts[0]], descriptors[0], worker, signals, adopts).run()
            for descriptor in descriptors:
                os.close(descriptor)
            worker.send(ended)
