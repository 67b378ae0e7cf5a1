"""Live changes: one file for each request in the sweep's `requests/`, and one for its answer.

A request's file stays until it has taken effect, so a killed controller loses none.
"""

import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from sweeps.core.values import packed, unpacked
from sweeps.store.folder import REQUESTS, replace_text

Action = Literal["add", "cancel", "stop", "drain", "reload"]


@dataclass(frozen=True)
class Request:
    action: Action
    params: dict[str, Any] | None = None
    trial: int | None = None
    trials: int | None = None
    parallel: int | None = None

    def __post_init__(self) -> None:
        if self.action not in get_args(Action):  # from a later version
            raise ValueError(self.action)


class Mailbox:
    def __init__(self, sweep_folder: Path) -> None:
        self._folder = sweep_folder / REQUESTS

    def post(self, request: Request) -> str:
        self._folder.mkdir(exist_ok=True)
        name = f"{time.time_ns()}-{secrets.token_hex(4)}"
        replace_text(self._folder / f"{name}.json", json.dumps(packed(vars(request))))
        return name

    def names(self) -> list[str]:
        """Oldest first."""
        with suppress(OSError):
            return sorted(name.removesuffix(".json") for name in os.listdir(self._folder) if name.endswith(".json"))
        return []

    def read(self, name: str) -> Request | None:
        with suppress(OSError, ValueError, TypeError):
            return Request(**unpacked(json.loads((self._folder / f"{name}.json").read_bytes())))
        return None

    def count_added(self) -> int:
        return sum(request.action == "add" for name in self.names() if (request := self.read(name)))

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / f"{name}.json").unlink()

    def answer(self, name: str, ok: bool, message: str) -> None:
        with suppress(OSError):
            replace_text(self._folder / f"{name}.answer", json.dumps([ok, message]))

    def take_answer(self, name: str) -> tuple[bool, str] | None:
        path = self._folder / f"{name}.answer"
        if path.name not in os.listdir(self._folder):  # NFS remembers that a name was missing, but lists afresh
            return None
        ok, message = json.loads(path.read_bytes())
        path.unlink()
        return ok, message
