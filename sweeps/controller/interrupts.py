"""Signals become a flag while trials run, so that no journal entry or clean-up is cut in half."""

import signal
import threading
from types import FrameType
from typing import Any


class Interrupts:
    """On leaving, a signal that arrived is raised again: KeyboardInterrupt, or SystemExit(128 + N)."""

    def __init__(self, on_hangup: bool = True) -> None:
        self._on_hangup = on_hangup  # if not, a logout ends the process at once, and its jobs run on
        self.received: signal.Signals | None = None
        self.deferred = False  # until it is set there is nothing to lose, so the first signal raises at once
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            for number in (
                signal.SIGINT,
                signal.SIGTERM,
                *([] if under_nohup or not self._on_hangup else [signal.SIGHUP]),
            ):
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._raise()

    def _receive(self, number: int, _: FrameType | None) -> None:
        if self.received is None:
            self.received = signal.Signals(number)
            if not self.deferred:
                self._raise()

    def _raise(self) -> None:
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt from None
        if self.received is not None:
            raise SystemExit(128 + self.received) from None
