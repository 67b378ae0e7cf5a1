"""The folder through which the controller and one Slurm job talk.

It is also the job's working directory. That is how we know our jobs in the queue, with no id to store or lose.
"""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeps.core.job import Job
from sweeps.execution.worker import wire

FOLDER = "slurm"  # in the sweep's
JOB = "job.json"
STOPS = "stops.jsonl"
CUT = "cut"  # why a node ended the job unasked: "signal" or "deadline"
MASTER = "master"  # the first node's address and port
OUTPUT = "slurm.out"


def events_file(rank: int) -> str:
    return f"events{rank}.jsonl"


class Exchange:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[str, int] = {}

    @classmethod
    def create(cls, sweep_folder: Path, job: Job) -> "Exchange":
        path = sweep_folder.resolve() / FOLDER / f"{job.number}-{secrets.token_hex(6)}"
        path.mkdir(parents=True)
        # All files exist from the start, since NFS remembers for a minute that a name was missing.
        for name in (STOPS, CUT, MASTER, *map(events_file, range(job.resources.nodes))):
            (path / name).touch()
        (path / JOB).write_text(wire.to_json(job))
        return cls(path)

    @classmethod
    def all_of(cls, sweep_folder: Path) -> list["Exchange"]:
        return [cls(path) for path in sorted((sweep_folder.resolve() / FOLDER).glob("[0-9]*-*"))]

    @property
    def number(self) -> int:
        return int(self.path.name.partition("-")[0])

    def text(self, name: str) -> str:
        with suppress(OSError):
            return (self.path / name).read_text(errors="replace")
        return ""

    def append(self, name: str, text: str) -> None:
        """Closing the file each time is what makes NFS show it to the other side."""
        with open(self.path / name, "a") as file:
            file.write(text)

    def send(self, name: str, message: Any) -> None:
        self.append(name, wire.to_json(message) + "\n")

    def receive(self, name: str) -> list[Any]:
        """The whole lines that are new."""
        messages = []
        with suppress(OSError), open(self.path / name, "rb") as file:
            file.seek(self._offsets.get(name, 0))
            for line in file:
                if not line.endswith(b"\n") or b"\0" in line:  # NFS may show a hole before it is filled
                    break
                self._offsets[name] = self._offsets.get(name, 0) + len(line)
                with suppress(ValueError):  # torn by a full disk
                    messages.append(wire.from_json(line))
        return messages

    def is_gone(self) -> bool:
        try:
            os.stat(self.path / JOB)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
