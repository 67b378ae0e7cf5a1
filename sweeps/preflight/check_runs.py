"""The short runs of a check: which settings, and for how long."""

import dataclasses
import logging
import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sweeps.analysis.doubts.parameters import is_measurement
from sweeps.core.events import Event, Finished, Progress, StopReason
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.core.values import same_value
from sweeps.definition.sweep import Sweep
from sweeps.execution.worker import environment
from sweeps.execution.worker.run import run_here
from sweeps.jobs.build import make_job
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.logged_params import with_logged_params
from sweeps.metrics import read_observations
from sweeps.preflight.check_sandbox import Sandbox

log = logging.getLogger(__name__)

Params = dict[str, Any]
_ENOUGH_VALUES = 3  # of the objective
_READ = 200_000  # bytes at the end of the output


@dataclass
class Run:
    record: TrialRecord  # `pruned` if the check cut it short
    finished: Finished
    series: dict[str, list[float]]
    written: dict[str, bool]  # paths outside its folder, each with whether the user has that file
    refused: str | None  # a path that it was not allowed to write

    @property
    def is_whole(self) -> bool:
        return self.record.outcome == "complete"

    @property
    def has_failed(self) -> bool:
        return self.record.outcome not in ("complete", "pruned", "paused", "no_metric")

    def beside(self, other: "Run") -> list[tuple[float, float]]:
        """The measurements that both runs got as far as."""
        names = [name for name in self.series if name in other.series and is_measurement(name)]
        pairs = (pair for name in names for pair in zip(self.series[name], other.series[name], strict=False))
        return [pair for pair in pairs if not all(map(math.isnan, pair))]

    def repeated_in(self, again: "Run") -> "Run":
        """With only the series that an equal run gave exactly again. A speed among the others hides any effect."""
        pairs = {name: self.only([name]).beside(again) for name in self.series}
        return self.only([name for name, both in pairs.items() if len(both) > 2 and all(a == b for a, b in both)])

    def only(self, names: Iterable[str]) -> "Run":
        return dataclasses.replace(self, series={name: self.series[name] for name in names if name in self.series})


def usual_settings(sweep: Sweep) -> list[Params]:
    """Settings that ought to work, the likeliest first: the user's own, the middle, then lower values."""
    space = sweep.space
    found = [dict(baseline.params) for baseline in sweep.baselines[:1]]
    for unit in (0.45, 0.1):
        wanted = {key: parameter.from_unit(unit) for key, parameter in space.searched.items()}
        found += _nearest(sweep, wanted, {})[:1]
    return found


def contrast(sweep: Sweep, usual: Params, key: str) -> tuple[Params, Params] | None:
    """Two settings near `usual` that differ in this key, and in as little else as the constraints allow."""
    parameter = sweep.space.searched[key]
    for before in [usual] if key in usual else _nearest(sweep, usual, {}, active=key)[:1]:
        units = (0.1, 0.9, 0, 1, 0.5)
        values = [parameter.from_unit(unit) for unit in units]
        if parameter.contains(before[key]) and parameter.to_unit(before[key]) < 0.35:
            values.insert(0, parameter.from_unit(0.7))
        for value in values:
            if not same_value(value, before[key]) and (after := _nearest(sweep, before, {key: value}, active=key)):
                return before, after[0]
    return None


def _nearest(sweep: Sweep, wanted: Params, held: Params, active: str | None = None) -> list[Params]:
    space = sweep.space
    middle = {key: parameter.from_unit(0.5) for key, parameter in space.searched.items()}

    def allowed(draws: Any) -> list[Params]:
        found = map(space.active, draws)
        return [params for params in found if (active is None or active in params) and space.allows(params)]

    if found := allowed([middle | wanted | held]):
        return found
    moved = ({key: value for key, value in drawn.items() if value != middle[key]} for drawn in space.probes(held))
    found = allowed(middle | wanted | changes | held for changes in moved) or allowed(space.probes(held))
    return sorted(found, key=lambda params: sum(value != wanted.get(key) for key, value in params.items()))


class CheckRunner:
    def __init__(self, loaded: LoadedSweep, sandbox: Sandbox, seconds: float, note: Callable[[str], None]) -> None:
        self._loaded, self._sandbox, self._note = loaded, sandbox, note
        self._deadline = time.monotonic() + seconds
        self._has_gpus = shutil.which("nvidia-smi") is not None
        self._count = 0

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def run(
        self, params: Params, enough: float, most: float, stop_at: int | None = None, after: Run | None = None
    ) -> Run:
        """Ends `enough` seconds after its first metric if the objective has a few values, and else after `most`."""
        sweep, sandbox = self._loaded.sweep, self._sandbox
        record = TrialRecord.proposed(sweep.name, self._count, Proposal(params, seed=sweep.sampler.seed or 0))
        if after:
            record = dataclasses.replace(after.record, curve=list(after.record.curve), pauses=1)
        self._count += 1
        folder = sandbox.scratch / record.folder
        job = make_job(
            self._loaded, record.number, params, record.seed, folder, record.variant, self._has_gpus, bool(after)
        )
        self._note(f"Run {self._count}{', continuing' * bool(after)}: {spelled(params)}")
        started = time.monotonic()

        def on_event(event: Event) -> None:
            if isinstance(event, Progress) and event.points:
                record.curve = [point for point in record.curve if point.position < event.points[0].position]
                record.curve += event.points

        def should_stop() -> StopReason | None:
            nonlocal started
            if not ((metrics := folder / METRICS_FILE).exists() and metrics.stat().st_size):
                started = time.monotonic()  # imports and data come first, and only the deadline ends those
            limit = enough if len(record.curve) >= _ENOUGH_VALUES and not stop_at else most
            return "pruned" if time.monotonic() > min(started + limit, self._deadline) else None

        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7").split(",")
        devices = visible[: math.ceil(job.resources.gpus)] if self._has_gpus else None
        job = dataclasses.replace(sandbox.confined(job), stop_at=stop_at, grace=job.grace if stop_at else 1.0)
        finished = run_here(job, on_event, should_stop, devices)
        environment.drop_bytecode(environment.for_trainer(os.environ, job, None, None), str(sandbox.scratch))
        log.debug("check run %d: %s %s", record.number, finished.outcome, finished.cause)

        record.outcome, record.seconds, record.metrics = finished.outcome, finished.seconds, dict(finished.metrics)
        record.value = finished.value if finished.outcome == "complete" else None
        record.cause, record.tail = sandbox.as_the_users(finished.cause), sandbox.as_the_users(finished.tail)
        record.gpus = job.resources.gpus
        record.evidence = dataclasses.replace(with_logged_params(sweep, params, finished), written={})
        series = defaultdict(list)
        for seen in read_observations(folder / METRICS_FILE):
            series[seen.series].append(seen.value)
        outside = {path: False for path in finished.evidence.written if _is_outside(path, sandbox)}
        beside = (path.partition(f"{folder.parent}/")[2] for path in finished.evidence.written)
        outside |= {f"${{sweep.trial_dir}}/../{path}": False for path in beside if path}
        refused = sandbox.refused(_end_of(str(folder / OUTPUT_FILE)), finished.outcome == "crashed")
        if refused and record.curve and record.outcome == "crashed":  # in effect, the check stopped it
            record.outcome = "pruned"
        return Run(record, finished, dict(series), sandbox.changes() | outside, refused)


def _is_outside(path: str, sandbox: Sandbox) -> bool:
    """Where it was let out. Elsewhere it cannot have been the writer."""
    could = sandbox.unguarded or any(path.startswith(folder) for folder in sandbox.writable)
    return bool(could) and os.path.isabs(path) and not path.startswith(str(sandbox.scratch))


def _end_of(path: str) -> str:
    if not os.path.exists(path):
        return ""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _READ))
        return file.read().decode(errors="replace")


def spelled(params: Params) -> str:
    return " ".join(f"{key}={f'{value:.4g}' if isinstance(value, float) else value}" for key, value in params.items())
