"""The probe's own runs of a draft. Like a check's, they happen in a copy of the user's folder."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE
from sweeps.jobs.build import check_program
from sweeps.jobs.loaded import LoadedSweep
from sweeps.preflight.check import CheckReport, run_check
from sweeps.preflight.check_runs import CheckRunner, Run, usual_settings
from sweeps.preflight.check_sandbox import Sandbox, open_sandbox
from sweeps.sweep_file.load import load_spec

_MOST_BYTES = 2_000_000
_QUIET = {"WANDB_MODE": "offline"}  # a probe leaves no runs in the user's account


class Lab:
    """Shares out the probe's time, and asks each question once."""

    def __init__(self, seconds: float, confirm: Callable[[str], bool], note: Callable[[str], None]) -> None:
        self.note = note
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._ask = functools.cache(confirm)
        self._granted: list[str] = []

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self, spec: dict[str, Any]) -> CheckReport:
        return run_check(
            _loaded(spec), max(min(self.left * 0.7, 0.4 * self._seconds), 1), self._ask, granted=self._granted
        )

    @contextlib.contextmanager
    def bench(self, spec: dict[str, Any], share: float = 0.5) -> Iterator["Bench"]:
        """`share` of the probe's time ends even a trainer that reports nothing."""
        loaded = _loaded(spec)
        if problem := check_program(loaded.sweep):
            raise SpecError(problem)
        with open_sandbox(loaded.sweep, self._ask, self._granted) as sandbox:
            yield Bench(loaded, sandbox, max(min(self.left, share * self._seconds), 1), self._seconds / 5)

    def lets_write(self, run: Run, bench: "Bench") -> bool:
        """Whether the user now lets the trainer write where it could not, in this run and all that follow."""
        folder = bench.sandbox.let_write(run.refused, self._ask)
        self._granted += filter(None, [folder])
        return bool(folder)


class Bench:
    """One copy of the user's folder, whose runs can be looked into."""

    def __init__(self, loaded: LoadedSweep, sandbox: Sandbox, seconds: float, most: float) -> None:
        self.sandbox, self._most = sandbox, most
        self._runner = CheckRunner(loaded, sandbox, seconds, lambda _: None)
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
