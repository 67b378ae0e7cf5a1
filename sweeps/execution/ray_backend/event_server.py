"""The Ray driver's event loop, and the TCP port on which node tasks call it.

A line of its own carries a task's progress one way and a stop the other, and tells the task at once when the
driver has died. Ray's streams cannot: cancelling one drops its result. Nothing that a caller sends is decoded until
it has shown a ticket, which travels through Ray and works once.
"""

import contextlib
import functools
import queue
import secrets
import selectors
import socket
import time
from collections.abc import Callable
from typing import Any

from sweeps.execution.channel import Channel, tune_tcp

_TICKET_BYTES = 32
_TIME_TO_SHOW_TICKET = 60


class EventServer:
    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family, backlog=1024)
        self.address: tuple[str, int] = (host, self._listener.getsockname()[1])
        self._wakeup, self._waker = socket.socketpair()
        for end in (self._listener, self._wakeup, self._waker):
            end.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._selector.register(self._wakeup, selectors.EVENT_READ, self._run_soon)
        self._soon: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._expected: dict[bytes, Callable[[Channel], None]] = {}
        self._unidentified: dict[socket.socket, float] = {}
        self._timers: dict[Callable[[], None], tuple[float, float]] = {}
        self.every(_TIME_TO_SHOW_TICKET, self._drop_unidentified)

    def expect_call(self, connected: Callable[[Channel], None]) -> bytes:
        ticket = secrets.token_bytes(_TICKET_BYTES)
        self._expected[ticket] = connected
        return ticket

    def cancel_call(self, ticket: bytes) -> None:
        self._expected.pop(ticket, None)

    def listen_to(self, line: Channel, hear: Callable[[Any], None], ended: Callable[[], None] = lambda: None) -> None:
        def read() -> None:
            for message in line.receive():
                if not line.ended:
                    hear(message)
            if line.ended:
                self.hang_up(line)
                ended()

        self._selector.register(line.socket, selectors.EVENT_READ, read)

    def hang_up(self, line: Channel) -> None:
        if line.fileno() >= 0:
            self._selector.unregister(line.socket)
            line.close()

    def every(self, period: float, action: Callable[[], None]) -> None:
        self._timers[action] = (period, time.monotonic() + period)

    def call_soon(self, action: Callable[[], None]) -> None:
        """The one method that other threads may call."""
        self._soon.put(action)
        with contextlib.suppress(OSError):
            self._waker.send(b"!")

    def turn(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            key.data()
        now = time.monotonic()
        for action, (period, due) in list(self._timers.items()):
            if now >= due:
                self._timers[action] = (period, now + period)
                action()

    def close(self, but: Channel) -> None:
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            if key.fileobj is not but.socket:
                key.fileobj.close()
        self._waker.close()
        self._selector.close()

    def _run_soon(self) -> None:
        self._wakeup.recv(4096)
        while not self._soon.empty():
            self._soon.get()()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            caller = self._listener.accept()[0]
            caller.setblocking(False)
            self._unidentified[caller] = time.monotonic()
            self._selector.register(caller, selectors.EVENT_READ, functools.partial(self._admit, caller, bytearray()))

    def _admit(self, caller: socket.socket, shown: bytearray) -> None:
        try:
            more = caller.recv(_TICKET_BYTES - len(shown))
        except OSError:
            more = b""
        shown += more
        if more and len(shown) < _TICKET_BYTES:
            return
        self._selector.unregister(caller)
        del self._unidentified[caller]
        if connected := self._expected.pop(bytes(shown), None):
            with contextlib.suppress(OSError):
                tune_tcp(caller)
            connected(Channel(caller))
        else:
            caller.close()

    def _drop_unidentified(self) -> None:
        for caller, since in list(self._unidentified.items()):
            if time.monotonic() - since > _TIME_TO_SHOW_TICKET:
                self._selector.unregister(caller)
                del self._unidentified[caller]
                caller.close()
