"""A worker's end of its supervisor."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from sweeps.core.job import GRACE
from sweeps.execution import processes
from sweeps.execution.channel import Channel
from sweeps.execution.worker.link import ExpectOutput
from sweeps.execution.worker.supervisor import End, Ended, Spawned, SupervisedCommand, Wrote


class Supervisor:
    def __init__(self, adopt_orphans: bool = sys.platform == "linux") -> None:
        ours, theirs = socket.socketpair()
        self._courier, their_courier = socket.socketpair()
        with theirs, their_courier:
            descriptors = (theirs.fileno(), their_courier.fileno())
            subprocess.run(
                processes.python_calling("worker.supervisor", *descriptors, "adopt" if adopt_orphans else "search"),
                cwd="/",
                env=processes.able_to_import_us(os.environ),
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                check=True,
            )
        self.channel = Channel(ours)

    def is_usable(self) -> bool:
        self.channel.receive()
        return not self.channel.ended

    def start(self, command: SupervisedCommand, output: int, held: Sequence[int] = ()) -> "Running":
        """`held` descriptors stay open until the command's tree is gone, even if this process dies first."""
        socket.send_fds(self._courier, [b"!"], [output, *held])
        self.channel.send(command)
        return Running(self.channel, command.env[processes.TRIAL_MARK])

    def close(self) -> None:
        self.channel.close()
        self._courier.close()


_idle: list[Supervisor] = []


@contextlib.contextmanager
def idle_supervisor() -> Iterator[Supervisor]:
    """One that an earlier job has left, or a new one. After an exception, hanging up makes it end the command."""
    try:
        supervisor = _idle.pop()
    except IndexError:
        supervisor = Supervisor()
    if not supervisor.is_usable():
        supervisor.close()
        supervisor = Supervisor()
    try:
        yield supervisor
    except BaseException:
        supervisor.close()
        raise
    _idle.append(supervisor)


class Running:
    """A command under supervision. `ended` is set once its whole tree is gone."""

    def __init__(self, channel: Channel, mark: str) -> None:
        self.channel = channel
        self.unread: deque[Wrote] = deque()
        self.spawned: Spawned | None = None
        self.ended: Ended | None = None
        self._mark = mark
        self._started = time.monotonic()
        self._held_back: list[Any] = []

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def end(self, grace: float) -> None:
        self._tell(End(grace))

    def expect_output(self, seconds: float | None) -> None:
        self._tell(ExpectOutput(seconds))

    def _tell(self, message: Any) -> None:
        self._held_back.append(message)
        self._send_held_back()

    def _send_held_back(self) -> None:
        # Until it has spawned, the supervisor is not listening for these.
        while self.spawned and not self.ended and self._held_back:
            self.channel.send(self._held_back.pop(0))

    def update(self) -> None:
        for message in self.channel.receive():
            if isinstance(message, Wrote):
                self.unread.append(message)
            elif isinstance(message, Spawned):
                self.spawned = message
                self._send_held_back()
            else:
                self.ended = message
        if self.channel.ended and not self.ended:
            self._end_without_supervisor()
            self.ended = Ended("abandoned", seconds=self.seconds)

    def _end_without_supervisor(self) -> None:
        session = self.spawned.pid if self.spawned else None
        processes.signal_all(processes.marked(self._mark, session), signal.SIGTERM, signal.SIGCONT)
        kill_at = time.monotonic() + GRACE
        while (tree := processes.marked(self._mark, session)) and time.monotonic() < kill_at + 30:
            if time.monotonic() > kill_at:
                processes.signal_all(tree, signal.SIGKILL)
            time.sleep(0.05)
