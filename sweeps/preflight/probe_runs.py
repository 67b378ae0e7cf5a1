"""The probe's own runs of a draft. Like a check's, they happen in a copy of the user's folder."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE
from sweeps.jobs.build import check_program
from sweeps.jobs.loaded import LoadedSweep
from sweeps.preflight.check import CheckReport, run_check
from sweeps.preflight.check_runs import Run, Runner, usual_settings
from sweeps.preflight.check_sandbox import Sandbox
from sweeps.sweep_file.load import load_spec

_MOST_BYTES = 2_000_000
_QUIET = {"WANDB_MODE": "offline"}  # a probe leaves no runs in the user's account


class Lab:
    """Shares out the probe's time, and asks each question once."""

    def __init__(self, seconds: float, confirm: Callable[[str], bool], note: Callable[[str], None]) -> None:
        self.note = note
        self._seconds, self._deadline, self._confirm = seconds, time.monotonic() + seconds, confirm
        self._answers: dict[str, bool] = {}
        self._writable: list[str] = []

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self, spec: dict[str, Any]) -> CheckReport:
        return run_check(_loaded(spec), max(min(self.left * 0.7, 0.4 * self._seconds), 1), self._ask)

    @contextlib.contextmanager
    def bench(self, spec: dict[str, Any], share: float = 0.5) -> Iterator["Bench"]:
        """`share` of the probe's time ends even a trainer that reports nothing."""
        loaded = _loaded(spec)
        if problem := check_program(loaded.sweep):
            raise SpecError(problem)
        with tempfile.TemporaryDirectory(prefix="sweep-", ignore_cleanup_errors=True) as scratch:
            sandbox = Sandbox(loaded.sweep.workdir, Path(scratch).resolve(), loaded.sweep.command)
            risk = (
                f"The trainer will run in a copy of {sandbox.workdir}, but cannot be kept in there: "
                f"{sandbox.unguarded}. At risk are files outside that folder, and its large files and folders, "
                "which are linked and not copied."
            )
            if sandbox.unguarded and not self._ask(risk):
                raise SpecError("Nothing was run. To take that risk, pass --yes.")
            sandbox.writable += self._writable
            yield Bench(loaded, sandbox, max(min(self.left, share * self._seconds), 1), self._seconds / 5)

    def lets_write(self, refused: str | None) -> bool:
        """Asks about a new file outside the user's folder, such as a cache. One that they have is never offered."""
        path = Path(refused or "")
        if not path.is_absolute() or (path.is_file() and path.suffix != ".lock"):
            return False
        folder = str(next(filter(os.path.isdir, path.parents)))
        if folder in self._writable or Path.cwd().is_relative_to(folder):
            return False
        if allowed := self._ask(f"The trainer wants to write {path}. If it may, the files in {folder} are at risk."):
            self._writable.append(folder)
        return allowed

    def _ask(self, risk: str) -> bool:
        question = risk.rpartition(". ")[2]  # what is at risk
        if question not in self._answers:
            self._answers[question] = self._confirm(risk)
        return self._answers[question]


class Bench:
    """One copy of the user's folder, whose runs can be looked into."""

    def __init__(self, loaded: LoadedSweep, sandbox: Sandbox, seconds: float, most: float) -> None:
        self.sandbox, self._most = sandbox, most
        self._runner = Runner(loaded, sandbox, seconds, lambda _: None)
        self._params = usual_settings(loaded.sweep)[0]

    def run(self, stop_at: int | None = None, after: Run | None = None) -> Run:
        """To its end, or for a fifth of the probe's time: trainers do their saving and testing late."""
        return self._runner.run(self._params, self._most, self._most, stop_at, after)

    def folder(self, run: Run) -> Path:
        return self.sandbox.scratch / run.record.folder

    def output(self, run: Run) -> str:
        with contextlib.suppress(OSError), (self.folder(run) / OUTPUT_FILE).open(errors="replace") as file:
            return file.read(_MOST_BYTES)
        return ""

    def own_files(self, run: Run) -> list[str]:
        """What the trainer left in the trial's folder, oldest first. `outputs` lie under `workdir/`."""
        folder, found = self.folder(run), []
        for parent, inner, names in os.walk(folder):
            inner[:] = [name for name in inner if not name.startswith((".", "sweep-"))]
            found += [Path(parent, name) for name in names if not name.startswith("sweep-")]
        found += [path for path in folder.glob("workdir/**/*") if path.is_file()]
        found = sorted({path for path in found if not path.is_symlink()}, key=lambda path: path.stat().st_mtime_ns)
        return [str(path.relative_to(folder)) for path in found if path != folder / OUTPUT_FILE]


def as_glob(path: str) -> str:
    """What has a digit in it may differ in the next run: a version, a time, an epoch or a score."""
    *folders, name = path.split("/")
    name = re.sub(r"(?<=tfevents).*|\d[\w.=:-]*\d|\d(?!$)|(?<=[-_])\d", "*", name)
    return "/".join([*("*" if re.search(r"\d", folder) else folder for folder in folders), name])


def _loaded(spec: dict[str, Any]) -> LoadedSweep:
    return load_spec(spec | {"env": spec.get("env", {}) | _QUIET}, name="probe")
