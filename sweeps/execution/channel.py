"""Whole messages over a stream socket, between processes that trust each other."""

import pickle
import select
import socket
import struct
from collections.abc import Iterable
from typing import Any

_LENGTH = struct.Struct("!I")


class Channel:
    """A peer that has gone raises nothing: `ended` turns true once its last message has been received."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.ended = False
        self._received = bytearray()
        self._unsent = bytearray()
        self._taken_early: list[Any] = []

    def fileno(self) -> int:
        return self.socket.fileno()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def post(self, message: Any) -> None:
        """Queue a message for the next flush."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._unsent += _LENGTH.pack(len(data)) + data

    def flush(self) -> None:
        """Send what fits without waiting."""
        try:
            while self._unsent:
                del self._unsent[: self.socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()

    def send(self, message: Any) -> None:
        self.post(message)
        self.drain()

    def drain(self) -> None:
        self.flush()
        while self._unsent:
            wait_for([self], None, select.POLLOUT)
            self.flush()

    def receive(self, timeout: float | None = 0) -> list[Any]:
        """The messages that have arrived, after waiting at most `timeout` seconds for any bytes."""
        if self._taken_early:
            messages, self._taken_early = self._taken_early, []
            return messages
        if self.ended or (timeout != 0 and not wait_for([self], timeout)):
            return []
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.ended = not data
        self._received += data
        return self._whole_messages()

    def receive_one(self) -> Any:
        """Wait for the next message. None if the peer has gone."""
        while not self.ended:
            if messages := self.receive(1):
                first, *self._taken_early = messages
                return first
        return None

    def _whole_messages(self) -> list[Any]:
        messages = []
        while len(self._received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            messages.append(pickle.loads(self._received[_LENGTH.size : end]))
            del self._received[:end]
        return messages

    def close(self) -> None:
        self.ended = True
        self.socket.close()


def wait_for(channels: Iterable[Any], timeout: float | None, event: int = select.POLLIN) -> bool:
    poller = select.poll()  # select() fails on descriptors above 1023
    for channel in channels:
        if channel.fileno() >= 0:
            poller.register(channel, event)
    return bool(poller.poll(None if timeout is None else max(timeout, 0) * 1000))


def tune_tcp(connection: socket.socket) -> None:
    """No batching delay, and a peer whose machine vanished is noticed within two minutes."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 9, "TCP_USER_TIMEOUT": 120_000}
    for name, value in options.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
