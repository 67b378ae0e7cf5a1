"""Puts a sweep's parts together, and runs it."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.api.options import Options
from sweeps.controller.interrupts import Interrupts
from sweeps.controller.status import Callback
from sweeps.core.debug import DEBUG_LOG, start_debug_log
from sweeps.core.errors import SpecError, SweepError
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.execution.backend import Backend
from sweeps.execution.messages import ClusterError
from sweeps.execution.ray_backend.backend import open_ray_backend
from sweeps.jobs.build import check_program, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.sweep_file.load import load_spec
from sweeps.sweep_file.units import parse_duration

if TYPE_CHECKING:
    from sweeps.search.schedulers.base import Scheduler
    from sweeps.store import StoredSweep


def execute(loaded: LoadedSweep, options: Options, progress: Callback) -> "StoredSweep":
    sweep, deadline, total = loaded.sweep, _deadline(options.stop_after), options.trials
    # On a cluster the program need only exist on the workers.
    is_local = not (options.address or os.environ.get("RAY_ADDRESS")) and sweep.slurm is None
    if (problem := check_program(sweep)) and is_local:
        raise SpecError(problem)
    if problem:
        progress.warn(problem)

    def stop_requested() -> str | None:
        if interrupts.received is not None:
            return f"received {interrupts.received.name}"
        return "--stop-after was reached" if time.monotonic() >= deadline else None

    def reload(trials: int | None) -> LoadedSweep:
        nonlocal total
        if loaded.path is None:
            raise SpecError("This sweep was started from Python, not from a file, so there is nothing to read again.")
        edited = load_spec(loaded.path, name=sweep.name, trials=trials or total, plain_variants=sweep.plain_variants)
        warm_starts(edited.sweep, options)
        backend.expect(possible_needs(edited.sweep, backend.has_gpus))
        take_edit(writer, edited.sweep)
        total = trials or total
        return edited

    folder = options.results / sweep.name
    try:
        with (
            Interrupts(on_hangup=sweep.slurm is None) as interrupts,
            _debug_log(folder, options, progress),
            _open_backend(sweep, options) as backend,
        ):
            # Imported here, while Ray starts.
            from sweeps.controller.loop import Controller
            from sweeps.controller.retries import retry_failed
            from sweeps.history.opening import open_writer, take_edit

            with open_writer(folder, sweep, options.accept_changes) as writer:
                for note in writer.notes:
                    progress.note(note)
                if sweep.slurm is None and any(folder.glob("slurm/*")):
                    _end_slurm_jobs(folder, progress)
                if options.retry_failed:
                    progress.note(f"{retry_failed(writer)} failed trials run again.")
                controller = Controller(loaded, writer, backend, schedulers(options), progress, stop_requested, reload)
                controller.check_cluster()
                objective, done = sweep.objective, sum(record.costs_budget for record in writer.records)
                continuing = f", continuing after {done} trials" if done else ""
                progress.note(
                    f"{sweep.name}: {objective.goal} {objective.metric}{continuing}. Results: {writer.folder}"
                )
                interrupts.deferred = True
                controller.run()
                return writer.stored()
    except ClusterError as error:
        raise SweepError(str(error)) from None
    except OSError as error:
        raise SweepError(f"{error}. The finished trials are safe in {folder}; the same command continues.") from error


def _open_backend(sweep: Sweep, options: Options) -> AbstractContextManager[Backend]:
    if sweep.slurm is None:
        return open_ray_backend(options.address, options.parallel, possible_needs(sweep, False))
    if options.address:
        raise SpecError("--address joins a Ray cluster, but this sweep has a `slurm` key. Use one of the two.")
    from sweeps.execution.slurm_backend.backend import open_slurm_backend

    continues = sweep.resume is not None or sweep.on_retry == "resume"
    return open_slurm_backend(options.results / sweep.name, sweep.slurm, options.parallel, continues)


def _end_slurm_jobs(folder: Path, progress: Callback) -> None:
    """Of an earlier run, whose sweep file had a `slurm` key."""
    from sweeps.execution.slurm_backend.backend import stop_unattended

    try:
        progress.note(f"{stop_unattended(folder, None)} Slurm jobs of an earlier run are cancelled.")
    except SpecError:
        progress.warn("Slurm does not answer here. Jobs of the earlier run end by themselves if they see this folder.")
    shutil.rmtree(folder / "slurm", ignore_errors=True)


def schedulers(options: Options) -> "Callable[[Sweep, Sequence[TrialRecord]], Scheduler]":
    from sweeps.search import Search

    return lambda sweep, records: Search(sweep, records, options.sampler, options.pruner, warm_starts(sweep, options))


def warm_starts(sweep: Sweep, options: Options) -> list[tuple[Sweep, Sequence[TrialRecord]]]:
    from sweeps.store import open_sweep

    found: list[tuple[Sweep, Sequence[TrialRecord]]] = []
    for name in sweep.warm_start:
        beside = Path(sweep.workdir, name).expanduser()
        try:
            stored = open_sweep(beside if (beside / "study.log").is_file() else name, options.results)
        except SpecError as error:
            raise SpecError(f"warm_start: {error}") from None
        found.append((stored.sweep, stored.records))
    return found


@contextmanager
def _debug_log(folder: Path, options: Options, progress: Callback) -> Iterator[None]:
    if not options.verbose:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    os.environ[DEBUG_LOG] = str(folder.absolute() / "debug.log")  # which the other processes inherit
    progress.note(f"Debug log: {os.environ[DEBUG_LOG]}")
    start_debug_log("controller")
    try:
        yield
    finally:
        del os.environ[DEBUG_LOG]
        start_debug_log("controller")


def _deadline(stop_after: str | float | None) -> float:
    if stop_after is None:
        return float("inf")
    return time.monotonic() + (parse_duration(stop_after) if isinstance(stop_after, str) else stop_after)
