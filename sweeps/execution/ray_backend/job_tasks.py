"""One trial on Ray, as the driver sees it: a task and a line for each of its nodes."""

import contextlib
import os
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from sweeps.core.events import Finished, Notice, Outcome, Progress, Started, StopReason
from sweeps.core.job import LONGEST_ABANDONED_GRACE, METRICS_FILE
from sweeps.execution import processes
from sweeps.execution.channel import Channel
from sweeps.execution.messages import (
    Assignment,
    Go,
    Hello,
    Launch,
    MemoryHeld,
    NeedsWorkdir,
    Placed,
)
from sweeps.execution.ray_backend import compat, workdir_upload
from sweeps.execution.worker import folders, outcomes
from sweeps.execution.worker.link import Append, ExpectOutput, Stop

if TYPE_CHECKING:
    from sweeps.execution.ray_backend.ray_driver import RayDriver

_FAILED_STARTS = 3  # a worker that fails before the command has started is replaced at no cost to the trial
_SILENT_NODE = 4  # seconds past the grace for a lost worker's line to close; that of a vanished machine never does
_GREEDY = 0.01  # of a node's memory: a trial with less did not fill it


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
    def __init__(self, launch: Launch, driver: "RayDriver") -> None:
        self._launch, self._job, self._driver = launch, launch.job, driver
        self._parts = [NodeTask(rank) for rank in range(launch.job.resources.nodes)]
        self._group: Any = None
        self._marker: str | None = None
        self._has_begun = False  # the commands have been told to start
        self._failed_starts = 0
        self._write_error: OSError | None = None
        self._finished = False

    def start(self) -> None:
        try:
            os.makedirs(self._job.folder, exist_ok=True)
            if not self._driver.is_embedded:
                self._marker = f".sweep-{os.urandom(8).hex()}"
                Path(self._job.folder, self._marker).touch()
        except OSError as error:
            self._abort(*outcomes.unwritable(self._job, error))
            return
        self._submit_all()

    def _submit_all(self) -> None:
        if len(self._parts) > 1:
            bundles = [dict(self._launch.resources)] * len(self._parts)
            labels = [{"ray.io/node-id": node} for node in self._launch.nodes] if self._launch.pinned else None
            self._group = ray.util.placement_group(bundles, strategy="STRICT_SPREAD", bundle_label_selector=labels)
        for part in self._parts:
            if not self._finished:
                self._submit(part, with_workdir=self._launch.nodes[part.rank] in self._driver.nodes_without_workdir)

    def _submit(self, part: NodeTask, with_workdir: bool) -> None:
        driver, job = self._driver, self._job
        try:
            witness = None if driver.is_embedded else workdir_upload.witness(job.workdir)
            upload = driver.upload(job) if with_workdir else None
        except Exception as error:
            self._abort("crashed", f"cannot give {job.workdir} to the workers: {_first_line(error)}")
            return
        part.ticket = driver.new_ticket(self, part)
        uploaded = upload.workdir if upload else None
        assignment = Assignment(
            self._launch,
            part.rank,
            driver.address,
            part.ticket,
            part.mark,
            {node: name for node, name in dict(driver.node_names).items() if name in dict(self._launch.excluded)},
            not driver.is_embedded,
            driver.shell,
            self._marker,
            witness,
            uploaded,
        )
        custom = {} if driver.is_embedded else dict(self._launch.resources)  # there, only the placement keeps count
        options = {"num_cpus": custom.pop("CPU", 0), "num_gpus": custom.pop("GPU", 0), "resources": custom}
        options["scheduling_strategy"] = self._strategy(part)
        if runtime_env := driver.runtime_env | ({"working_dir": upload.uri} if upload else {}):
            options["runtime_env"] = runtime_env
        part.task = driver.submit(self, part, assignment, options)

    def _strategy(self, part: NodeTask) -> Any:
        if self._group:
            return PlacementGroupSchedulingStrategy(self._group, part.rank)
        if self._driver.is_embedded:
            return "DEFAULT"
        if self._launch.pinned:
            return NodeAffinitySchedulingStrategy(self._launch.nodes[0], soft=False)
        return compat.preferring(self._launch.nodes[0])

    def recall(self) -> bool:
        if not self._has_begun:
            self._close()
        return not self._has_begun

    def stop(self, reason: StopReason) -> None:
        if not self._has_begun:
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
            case Progress() | Notice():
                self._driver.report(message)
            case MemoryHeld(share) if part.hello:
                self._driver.memory_on(part.hello.node_id)[self._job.number] = share
            case Append():
                self._append(message)

    def _go(self, hellos: list[Hello]) -> None:
        first, nodes = hellos[0], tuple(hello.node_id for hello in hellos)
        if nodes != self._launch.nodes or not first.shares_folder:
            self._driver.report(Placed(self._job.number, nodes, first.shares_folder))
        try:
            self._remove_marker()
            earlier = self._prepare_for_remote_nodes(hellos)
        except OSError as error:
            self._abort(*outcomes.unwritable(self._job, error))
            return
        self._has_begun = True
        for part in self._parts:
            assert part.line
            part.line.send(Go(first.address, first.port, {} if part.rank else earlier))

    def _prepare_for_remote_nodes(self, hellos: list[Hello]) -> dict[str, bytes]:
        """Do here what nodes that cannot see the folder cannot, and return what they need from it."""
        job, first = self._job, hellos[0]
        names = [folders.output_name(rank) for rank, hello in enumerate(hellos) if not hello.shares_folder]
        for name in names if first.shares_folder else [*names, METRICS_FILE]:
            with open(os.path.join(job.folder, name), "ab" if job.resume else "wb"):
                pass
        if first.shares_folder:
            return {}
        late = {"port": str(first.port), "node_rank": "0", "master_addr": first.address}
        folders.write_files(job.folder, folders.filled(job, late | {"python": self._driver.shell.python}, {}).files)
        return {METRICS_FILE: Path(job.folder, METRICS_FILE).read_bytes()} if job.resume else {}

    def _announce(self, started: Started) -> None:
        hellos = [part.hello for part in self._parts if part.hello]
        node = ",".join(self._driver.node_names.get(hello.node_id, hello.node_id) for hello in hellos)
        devices = tuple(device for hello in hellos for device in hello.devices)
        self._driver.report(Started(started.number, started.command, node, devices, started.folder))

    def _append(self, more: Append) -> None:
        if self._write_error:
            return
        try:
            with open(
                os.path.join(self._job.folder, os.path.basename(more.name)), "wb" if more.replace else "ab"
            ) as file:
                file.write(more.data)
        except OSError as error:
            self._write_error = error
            self.stop("interrupted")

    def task_ended(self, part: NodeTask, result: Finished | NeedsWorkdir | BaseException | None) -> None:
        if isinstance(result, NeedsWorkdir):
            self._driver.nodes_without_workdir.add(result.node_id)
            self._driver.forget(part)
            self._submit(part, with_workdir=True)
        elif not self._has_begun:
            self._failed_start(part, result)
        else:
            self._part_ended(part, result if isinstance(result, Finished) else self._result_of_failure(part, result))

    def _failed_start(self, part: NodeTask, error: object) -> None:
        self._driver.check_health()
        self._failed_starts += 1
        failure = self._result_of_failure(part, error)
        if not failure.lost or self._failed_starts >= _FAILED_STARTS:
            self._finish(failure)
            return
        self._call_off()
        self._parts = [NodeTask(part.rank) for part in self._parts]
        self._submit_all()

    def _result_of_failure(self, part: NodeTask, error: object) -> Finished:
        number, errors = self._job.number, ray.exceptions
        if isinstance(error, errors.OutOfMemoryError):
            node_id = part.hello.node_id if part.hello else self._launch.nodes[part.rank]
            return ended_for_memory(number, self._driver.memory_on(node_id))
        if isinstance(error, errors.RayTaskError) and isinstance(error.cause, Exception):
            cause = f"sweep failed on the worker: {type(error.cause).__name__}: {_first_line(error.cause)}"
            return Finished(number, "crashed", cause=cause, tail=str(error)[-4000:])
        if isinstance(error, errors.RuntimeEnvSetupError):
            return Finished(number, "crashed", cause="Ray could not set up the worker", tail=str(error)[-4000:])
        what = "node" if isinstance(error, errors.NodeDiedError) else "worker or node"
        return Finished(number, "interrupted", cause=f"its {what} went away", lost=True)

    def _part_ended(self, part: NodeTask, result: Finished) -> None:
        part.result, part.result_at = result, time.monotonic()
        if result.outcome in ("complete", "no_metric") and result.exit_code == 0:
            if part.rank == 0:
                self._tell_all(ExpectOutput(self._job.stall_timeout))
        else:
            self._tell_all(Stop(self._job.number, "paused" if result.outcome == "paused" else "pruned"))
        self.finish_if_over()

    def finish_if_over(self) -> None:
        now = time.monotonic()
        results = [part.result for part in self._parts if part.result]
        if self._finished or len(results) < len(self._parts):
            return
        for part, result in zip(self._parts, results, strict=True):
            patience = min(self._job.grace, LONGEST_ABANDONED_GRACE) + _SILENT_NODE if result.lost else 120
            if part.line and not part.line.ended and now < part.result_at + patience:
                return
        for part, result in zip(self._parts, results, strict=True):
            if result.lost:  # its supervisor may have died with its worker
                processes.signal_all(processes.marked(part.mark, None), signal.SIGKILL)
        if self._write_error:
            self._abort(*outcomes.unwritable(self._job, self._write_error))
        else:
            self._finish(outcomes.combine(results))

    def _tell_all(self, message: Any) -> None:
        for part in self._parts:
            if part.line and not part.line.ended and not part.result:
                part.line.send(message)

    def _abort(self, outcome: Outcome, cause: str) -> None:
        self._finish(Finished(self._job.number, outcome, cause=cause))

    def _finish(self, result: Finished) -> None:
        self._close()
        self._driver.finish(result)

    def _close(self) -> None:
        self._finished = True
        self._call_off()
        with contextlib.suppress(OSError):
            self._remove_marker()

    def _call_off(self) -> None:
        for part in self._parts:
            # One that has called ends when we hang up.
            if part.task is not None and not part.line:
                ray.cancel(part.task)
            self._driver.forget(part)
        if self._group:
            ray.util.remove_placement_group(self._group)
            self._group = None

    def _remove_marker(self) -> None:
        if self._marker:
            Path(self._job.folder, self._marker).unlink(missing_ok=True)


def ended_for_memory(number: int, shares: Mapping[int, float]) -> Finished:
    """Ray chooses its victims by their workers' memory, which leaves out the trainers'. The largest is to blame."""
    cause = "Ray ended it because its node was running out of memory"
    largest = max(shares, key=shares.__getitem__, default=None)
    if largest is None or shares[largest] < _GREEDY:
        return Finished(number, "interrupted", cause=f"{cause}, though no trial held much", lost=True)
    if largest == number:
        return Finished(number, "oom", cause=cause)
    return Finished(number, "interrupted", cause=f"{cause}; trial {largest} held the most", lost=True, blameless=True)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
