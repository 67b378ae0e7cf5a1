"""One trial on Ray, as the gateway sees it: a task and a line for each of its nodes."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from sweeps.core.events import Finished, Outcome, Progress, Started, StopReason
from sweeps.core.job import GRACE, METRICS_FILE
from sweeps.execution import processes
from sweeps.execution.channel import Channel
from sweeps.execution.messages import (
    Assignment,
    Clearing,
    Go,
    Hello,
    Launch,
    NeedsWorkdir,
    Placed,
)
from sweeps.execution.ray_backend import workdir_upload
from sweeps.execution.worker import folders, outcomes
from sweeps.execution.worker.link import Append, ExpectOutput, Stop

if TYPE_CHECKING:
    from sweeps.execution.ray_backend.ray_driver import RayDriver

_FALSE_STARTS = 3  # a worker that fails before the command has started is replaced at no cost to the trial
_SILENT_NODE = GRACE + 4  # seconds to wait for a lost worker's line to close; a machine that vanished never does


@dataclass
class NodeTask:
    rank: int
    task: Any = None
    ticket: bytes = b""
    mark: str = field(default_factory=lambda: os.urandom(16).hex())
    line: Channel | None = None
    hello: Hello | None = None
    result: Finished | None = None
    result_at: float = 0


class JobTasks:
    def __init__(self, launch: Launch, gateway: "RayDriver") -> None:
        self._launch, self._job, self._gateway = launch, launch.job, gateway
        self._parts = [NodeTask(rank) for rank in range(launch.job.resources.nodes)]
        self._group: Any = None
        self._marker: str | None = None
        self._gone = False  # the commands have been told to start
        self._false_starts = 0
        self._write_error: OSError | None = None
        self._landed = False

    def start(self) -> None:
        try:
            os.makedirs(self._job.folder, exist_ok=True)
            if not self._gateway.is_embedded:
                self._marker = f".sweep-{os.urandom(8).hex()}"
                Path(self._job.folder, self._marker).touch()
        except OSError as error:
            self._abort(*outcomes.unwritable(self._job, error))
            return
        self._submit_all()

    def _submit_all(self) -> None:
        if len(self._parts) > 1:
            bundles = [dict(self._launch.resources)] * len(self._parts)
            self._group = ray.util.placement_group(bundles, strategy="STRICT_SPREAD")
        for part in self._parts:
            if not self._landed:
                self._submit(part, ship=self._launch.nodes[part.rank] in self._gateway.nodes_without_workdir)

    def _submit(self, part: NodeTask, ship: bool) -> None:
        gateway, job = self._gateway, self._job
        try:
            witness = None if gateway.is_embedded else workdir_upload.witness(job.workdir)
            parcel = gateway.parcel(job) if ship else None
        except Exception as error:
            self._abort("crashed", f"cannot give {job.workdir} to the workers: {_first_line(error)}")
            return
        part.ticket = gateway.new_ticket(self, part)
        shipped = parcel.workdir if parcel else None
        assignment = Assignment(
            self._launch,
            part.rank,
            gateway.address,
            part.ticket,
            part.mark,
            gateway.shell,
            self._marker,
            witness,
            shipped,
        )
        custom = dict(self._launch.resources)
        options = {"num_cpus": custom.pop("CPU", 0), "num_gpus": custom.pop("GPU", 0), "resources": custom}
        options["scheduling_strategy"] = self._strategy(part)
        if runtime_env := gateway.runtime_env | ({"working_dir": parcel.uri} if parcel else {}):
            options["runtime_env"] = runtime_env
        part.task = gateway.submit(self, part, assignment, options)

    def _strategy(self, part: NodeTask) -> Any:
        if self._group:
            return PlacementGroupSchedulingStrategy(self._group, part.rank)
        if self._gateway.is_embedded:
            return "DEFAULT"
        # Only a preference: another job may be using what looked free to our scheduler.
        return NodeAffinitySchedulingStrategy(self._launch.nodes[0], soft=True, _spill_on_unavailable=True)

    def stop(self, reason: StopReason) -> None:
        if not self._gone:
            self._abort(reason, "stopped before it started" if reason == "interrupted" else "")
        else:
            self._tell_all(Stop(self._job.number, reason))

    def hear(self, part: NodeTask, message: Any) -> None:
        match message:
            case Hello():
                part.hello = message
                if all(part.hello for part in self._parts):
                    self._go([part.hello for part in self._parts if part.hello])
            case Started() if part.rank == 0:
                self._announce(message)
            case Progress():
                self._gateway.report(message)
            case Append(name, data):
                self._append(name, data)

    def _go(self, hellos: list[Hello]) -> None:
        if (nodes := tuple(hello.node_id for hello in hellos)) != self._launch.nodes:
            self._gateway.report(Placed(self._job.number, nodes))
        first = hellos[0]
        try:
            self._remove_marker()
            earlier = self._prepare_for_strangers(hellos)
        except OSError as error:
            self._abort(*outcomes.unwritable(self._job, error))
            return
        self._gone = True
        for part in self._parts:
            assert part.line
            part.line.send(Go(first.address, first.port, {} if part.rank else earlier))

    def _prepare_for_strangers(self, hellos: list[Hello]) -> dict[str, bytes]:
        """Do here what nodes that cannot see the folder cannot, and return what they need from it."""
        job, first = self._job, hellos[0]
        names = [folders.output_name(rank) for rank, hello in enumerate(hellos) if not hello.shares_folder]
        for name in names if first.shares_folder else [*names, METRICS_FILE]:
            with open(os.path.join(job.folder, name), "ab" if job.resume else "wb"):
                pass
        if first.shares_folder:
            return {}
        late = {"port": str(first.port), "node_rank": "0", "master_addr": first.address}
        folders.write_files(job.folder, folders.filled(job, late | {"python": self._gateway.shell.python}, {}).files)
        return {METRICS_FILE: Path(job.folder, METRICS_FILE).read_bytes()} if job.resume else {}

    def _announce(self, started: Started) -> None:
        hellos = [part.hello for part in self._parts if part.hello]
        node = ",".join(hello.node_name for hello in hellos)
        devices = tuple(device for hello in hellos for device in hello.devices)
        self._gateway.report(Started(started.number, started.command, node, devices, started.folder))

    def _append(self, name: str, data: bytes) -> None:
        if self._write_error:
            return
        try:
            with open(os.path.join(self._job.folder, os.path.basename(name)), "ab") as file:
                file.write(data)
        except OSError as error:
            self._write_error = error
            self.stop("interrupted")

    def task_ended(self, part: NodeTask, result: Finished | NeedsWorkdir | BaseException | None) -> None:
        if isinstance(result, NeedsWorkdir):
            self._gateway.nodes_without_workdir.add(result.node_id)
            self._gateway.forget(part)
            self._submit(part, ship=True)
        elif not self._gone:
            self._false_start(result)
        else:
            self._part_ended(part, result if isinstance(result, Finished) else self._result_of_failure(result))

    def _false_start(self, error: object) -> None:
        self._gateway.check_health()
        self._false_starts += 1
        failure = self._result_of_failure(error)
        if not failure.lost or self._false_starts >= _FALSE_STARTS:
            self._land(failure)
            return
        self._call_off()
        self._parts = [NodeTask(part.rank) for part in self._parts]
        self._submit_all()

    def _result_of_failure(self, error: object) -> Finished:
        number, errors = self._job.number, ray.exceptions
        if isinstance(error, errors.OutOfMemoryError):
            return Finished(number, "oom", cause="Ray ended it because its node was running out of memory")
        if isinstance(error, errors.RayTaskError) and isinstance(error.cause, Exception):
            cause = f"sweep failed on the worker: {type(error.cause).__name__}: {_first_line(error.cause)}"
            return Finished(number, "crashed", cause=cause, tail=error.traceback_str[-4000:])
        if isinstance(error, errors.RuntimeEnvSetupError):
            return Finished(number, "crashed", cause="Ray could not set up the worker", tail=str(error)[-4000:])
        what = "node" if isinstance(error, errors.NodeDiedError) else "worker or node"
        return Finished(number, "interrupted", cause=f"its {what} went away", lost=True)

    def _part_ended(self, part: NodeTask, result: Finished) -> None:
        part.result, part.result_at = result, time.monotonic()
        if result.lost and part.line and not part.line.ended:
            self._gateway.report(Clearing(self._job.number))
        if result.outcome in ("complete", "no_metric") and result.exit_code == 0:
            if part.rank == 0:
                self._tell_all(ExpectOutput(self._job.stall_timeout))
        else:
            self._tell_all(Stop(self._job.number, "pruned"))
        self.land_if_over()

    def land_if_over(self) -> None:
        now = time.monotonic()
        results = [part.result for part in self._parts if part.result]
        if self._landed or len(results) < len(self._parts):
            return
        for part in self._parts:
            assert part.result
            if part.line and not part.line.ended and now < part.result_at + (_SILENT_NODE if part.result.lost else 120):
                return
        for part, result in zip(self._parts, results, strict=True):
            if result.lost:  # its supervisor may have died with its worker
                processes.signal_all(processes.marked(part.mark, None), signal.SIGKILL)
        if self._write_error:
            self._abort(*outcomes.unwritable(self._job, self._write_error))
        else:
            self._land(outcomes.combine(results))

    def _tell_all(self, message: Any) -> None:
        for part in self._parts:
            if part.line and not part.line.ended and not part.result:
                part.line.send(message)

    def _abort(self, outcome: Outcome, cause: str) -> None:
        self._land(Finished(self._job.number, outcome, cause=cause))

    def _land(self, result: Finished) -> None:
        self._landed = True
        self._call_off()
        with contextlib.suppress(OSError):
            self._remove_marker()
        self._gateway.land(result)

    def _call_off(self) -> None:
        for part in self._parts:
            # One that has called ends when we hang up.
            if part.task is not None and not part.line:
                ray.cancel(part.task)
            self._gateway.forget(part)
        if self._group:
            ray.util.remove_placement_group(self._group)
            self._group = None

    def _remove_marker(self) -> None:
        if self._marker:
            Path(self._job.folder, self._marker).unlink(missing_ok=True)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
