"""Running a sweep: what `sweeps.run` and `sweep run` share."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.controller.interrupts import Interrupts
from sweeps.controller.status import Callback
from sweeps.core.errors import SpecError, SweepError
from sweeps.core.job import Job
from sweeps.core.trial import TrialRecord
from sweeps.execution.messages import ClusterError
from sweeps.execution.ray_backend.backend import open_ray_backend
from sweeps.jobs.build import check_program, locally, make_job, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.sweep_file.load import load_spec
from sweeps.sweep_file.locate import locate
from sweeps.sweep_file.schema import Spec
from sweeps.sweep_file.units import parse_duration

if TYPE_CHECKING:
    from sweeps.store import StoredSweep

Source = str | Path | Mapping[str, Any] | Spec
Factory = Callable[[], Any]

DRY_RUN_TRIALS = 200


@dataclass(frozen=True)
class Options:
    results: Path = Path("results")
    parallel: int | None = None
    address: str | None = None
    stop_after: str | float | None = None
    accept_changes: bool = False
    sampler: Factory | None = None
    pruner: Factory | None = None

    def __post_init__(self) -> None:
        _check_count("parallel", self.parallel)
        _check_type("address", self.address, str, "text")
        _check_type("stop_after", self.stop_after, str | Real, "seconds, or a duration such as '8h'")
        if isinstance(self.stop_after, int | float) and not self.stop_after > 0:
            raise SpecError(f"stop_after must be positive, not {self.stop_after}.")
        for name, factory in (("sampler", self.sampler), ("pruner", self.pruner)):
            if factory is not None and not callable(factory):
                raise SpecError(f"Each group gets its own {name}, so pass a function that makes one, not {factory!r}.")


def _check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, kind)):
        raise SpecError(f"{name} must be {wanted}, not {value!r}.")


def _check_count(name: str, value: int | None) -> None:
    _check_type(name, value, Integral, "a whole number")
    if value is not None and value < 1:
        raise SpecError(f"{name} must be at least 1, not {value}.")


def prepare(source: Source, name: str | None, trials: int | None, progress: Callback) -> LoadedSweep:
    _check_count("trials", trials)
    _check_type("name", name, str, "text")
    if isinstance(source, str | Path):
        source, where = locate(source)
        progress.note(f"Sweep file: {where}")
    loaded = load_spec(dict(source) if isinstance(source, Mapping) else source, name=name, trials=trials)
    for warning in loaded.warnings:
        progress.warn(warning)
    return loaded


def plan(loaded: LoadedSweep, options: Options, progress: Callback) -> list[tuple[dict[str, Any], Job]]:
    """The first trials of a fresh sweep. Starts no Ray and writes nothing."""
    from sweeps.search import Search

    sweep = loaded.sweep
    if problem := check_program(sweep):
        progress.warn(problem)
    search = Search(sweep, (), options.sampler, options.pruner)
    has_gpus = shutil.which("nvidia-smi") is not None
    planned: list[tuple[dict[str, Any], Job]] = []
    while len(planned) < DRY_RUN_TRIALS and (proposal := search.propose()):
        record = TrialRecord.proposed(sweep.name, len(planned), proposal)
        search.on_start(record)
        folder = (options.results / sweep.name / record.folder).absolute()
        job = make_job(loaded, record.number, record.params, record.seed, folder, record.variant, has_gpus)
        planned.append((record.params, job))
    return planned


def planned_trials(planned: Sequence[tuple[dict[str, Any], Job]]) -> list[dict[str, Any]]:
    return [{"params": params, "command": list(map(locally, job.command))} for params, job in planned]


def execute(loaded: LoadedSweep, options: Options, progress: Callback) -> "StoredSweep":
    sweep, deadline = loaded.sweep, _deadline(options.stop_after)
    # On a cluster the program need only exist on the workers.
    if (problem := check_program(sweep)) and options.address is None:
        raise SpecError(problem)
    if problem:
        progress.warn(problem)

    def stop_requested() -> str | None:
        if interrupts.received is not None:
            return f"received {interrupts.received.name}"
        return "--stop-after was reached" if time.monotonic() >= deadline else None

    folder = options.results / sweep.name
    try:
        with (
            Interrupts() as interrupts,
            open_ray_backend(options.address, options.parallel, possible_needs(sweep, False)) as backend,
        ):
            # Imported here, while Ray starts.
            from sweeps.controller.loop import Controller
            from sweeps.history.opening import open_writer
            from sweeps.search import Search

            with open_writer(folder, sweep, options.accept_changes) as writer:
                for note in writer.notes:
                    progress.note(note)
                search = Search(sweep, writer.records, options.sampler, options.pruner)
                driver = Controller(loaded, writer, backend, search, progress, stop_requested)
                driver.check_cluster()
                interrupts.deferred = True
                driver.run()
                return writer.stored()
    except ClusterError as error:
        raise SweepError(str(error)) from None
    except OSError as error:
        raise SweepError(f"{error}. The finished trials are safe in {folder}; the same command continues.") from error


def _deadline(stop_after: str | float | None) -> float:
    if stop_after is None:
        return float("inf")
    return time.monotonic() + (parse_duration(stop_after) if isinstance(stop_after, str) else stop_after)
