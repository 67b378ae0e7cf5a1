"""Applies each live request once, or refuses it with its reason."""

import logging
from collections.abc import Callable

from sweeps.core.errors import SpecError
from sweeps.store import Writer
from sweeps.store.requests import Mailbox, Request

_log = logging.getLogger(__name__)


class Requests:
    """An `add` keeps its file until its trial is stored, and a `cancel` until its trial has ended."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._mailbox = writer, Mailbox(writer.folder)
        self.added: dict[str, Request] = {}
        self.cancelled: dict[int, str] = {}
        launched = {record.request for record in writer.records}
        for name in writer.earlier_requests:
            request = self._mailbox.read(name)
            if request is None or name in launched:
                self._mailbox.remove(name)
            elif request.action == "add":
                self.added[name] = request
            elif request.action == "cancel" and request.trial is not None:
                self.cancelled[request.trial] = name
            else:
                self._close(name, request, False, "The run that it was meant for ended first.")

    def poll(self, apply: Callable[[Request], str]) -> None:
        """`apply` returns what to answer, or raises SpecError."""
        for name in self._mailbox.names():
            if name in self.added or name in self.cancelled.values():
                continue
            if (request := self._mailbox.read(name)) is None:
                self._mailbox.remove(name)
                self._mailbox.answer(name, False, "The running sweep cannot read this request. Is it another version?")
                continue
            try:
                message = apply(request)
            except SpecError as error:
                self._close(name, request, False, str(error))
                continue
            if request.action == "add":
                self.added[name] = request
            elif request.trial is not None and self._writer.records[request.trial].outcome is None:
                self.done(request.trial)
                self.cancelled[request.trial] = name
            else:
                self._mailbox.remove(name)
            self._answer(name, request, True, message)

    def launched(self, name: str) -> None:
        del self.added[name]
        self._mailbox.remove(name)

    def done(self, number: int) -> None:
        if name := self.cancelled.pop(number, None):
            self._mailbox.remove(name)

    def _close(self, name: str, request: Request, ok: bool, message: str) -> None:
        self._mailbox.remove(name)
        self._answer(name, request, ok, message)

    def _answer(self, name: str, request: Request, ok: bool, message: str) -> None:
        _log.debug("%s: %s", request, message)
        self._writer.note_request(name, {"action": request.action, "ok": ok, "answer": message})
        self._mailbox.answer(name, ok, message)
