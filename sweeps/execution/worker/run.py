"""Runs one job on this node: prepares its folder and environment, starts the command and follows it to its end."""

import contextlib
import dataclasses
import logging
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sweeps.core.debug import DEBUG_LOG, start_debug_log
from sweeps.core.events import Event, Finished, Progress, Started, StopReason
from sweeps.core.job import VARIABLE, VARIABLES, Job, with_variable_names
from sweeps.execution import locks
from sweeps.execution.processes import TRIAL_MARK
from sweeps.execution.worker import checkpoints, environment, folders, outcomes, outputs
from sweeps.execution.worker.environment import Shell
from sweeps.execution.worker.evidence import Witness
from sweeps.execution.worker.link import Append, Link, Stop
from sweeps.execution.worker.logs import Logs
from sweeps.execution.worker.monitor import Monitor
from sweeps.execution.worker.supervisor import SupervisedCommand
from sweeps.execution.worker.supervisor_client import idle_supervisor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeSetup:
    """What a back end knows of this node's part in a job. The defaults suit one node, and the calling process."""

    shell: Shell = field(default_factory=Shell.of_this_process)
    rank: int = 0
    master_addr: str = "127.0.0.1"
    port: int | None = None  # None: the worker reserves one
    threads: int | None = None  # for OMP_NUM_THREADS, unless the user has set it
    moved: Mapping[str, str] = field(default_factory=dict)  # the controller's paths that differ on this node
    earlier_files: Mapping[str, bytes] = field(default_factory=dict)  # of a folder that this node cannot see
    mark: str = field(default_factory=lambda: os.urandom(16).hex())  # in the environment of the job's processes


def run_job(
    job: Job, devices: Sequence[str] | None, link: Link, setup: NodeSetup | None = None, held: Sequence[int] = ()
) -> Finished:
    """Sends Started and Progress over `link`, and returns once the command's last process is gone.

    `devices` are the only GPUs that the trainer will see; None leaves that to its environment.
    The descriptors in `held` stay open until that last process is gone, even if this one is killed first.
    """
    setup = setup or NodeSetup()
    if not logging.getLogger("sweeps").handlers:
        start_debug_log("worker", setup.shell.env.get(DEBUG_LOG))
    with contextlib.ExitStack() as stack:
        port = setup.port
        if port is None and folders.mentions(job, "port"):
            port = stack.enter_context(environment.reserved_port())
        late = {"port": port, "node_rank": setup.rank, "master_addr": setup.master_addr, "python": setup.shell.python}
        local = folders.apart_from_other_nodes(job, setup.rank)
        local = folders.filled(local, {name: str(value) for name, value in late.items()}, setup.moved)
        is_away = local.folder != job.folder
        try:
            finished = _run_from_a_good_checkpoint(local, partial(_run, local, devices, link, setup, held, is_away))
        except OSError as error:
            outcome, cause = outcomes.unwritable(local, error)
            return Finished(job.number, outcome, cause=cause)
    log.debug("trial %d ended: %s %s", job.number, finished.outcome, finished.cause)
    if is_away and folders.drop_our_files(local, setup.rank):
        place = f"{socket.gethostname()}:{os.path.dirname(local.folder)}"
        warning = f"its node cannot see the results folder, so what the trainer itself wrote stays in {place}"
        return dataclasses.replace(finished, warnings=(*finished.warnings, warning))
    return finished


def _run_from_a_good_checkpoint(job: Job, run: Callable[[bool], tuple[Finished, bool]]) -> Finished:
    """Only the trainer knows all that a checkpoint needs. It is to blame if the trainer starts without it."""
    first, has_trained = run(True)
    is_suspect = first.outcome == "crashed" and not has_trained and job.resume and _may_tidy(job)
    if not (is_suspect and (path := checkpoints.own_newest(job))):
        return first
    aside = checkpoints.set_aside(job, path)
    try:
        second, has_trained = run(False)
    finally:
        if not has_trained and not os.path.lexists(path):
            os.renames(aside, path)
    if has_trained:
        warning = f"{checkpoints.UNLOADABLE} {os.path.basename(path)}, which is not used: {first.cause}"
        second = dataclasses.replace(second, warnings=(warning, *second.warnings))
    result = first if second.outcome == "crashed" and not has_trained else second
    return dataclasses.replace(result, seconds=first.seconds + second.seconds)


def _may_tidy(job: Job) -> bool:
    return job.resumable and job.resources.nodes == 1


def _run(
    job: Job,
    devices: Sequence[str] | None,
    link: Link,
    setup: NodeSetup,
    held: Sequence[int],
    is_away: bool,
    announce: bool,
) -> tuple[Finished, bool]:
    """And whether it got as far as training."""
    os.makedirs(job.folder, exist_ok=True)
    folders.write_files(job.folder, setup.earlier_files)
    with contextlib.ExitStack() as stack:
        occupancy = stack.enter_context(locks.occupying(os.path.dirname(job.folder)))
        # This waits for an earlier stretch to be gone, so its checkpoints are final.
        logs = stack.enter_context(contextlib.closing(Logs(job, setup.rank, link.send if is_away else None)))
        variables = environment.variables_in(job, setup.shell)
        values = {VARIABLE.format(name): value for name, value in variables.items()}
        job = dataclasses.replace(job, checkpoint=folders.replaced(job, values).checkpoint)
        job, afresh, warnings = checkpoints.continued(job, _may_tidy(job))
        shown = tuple(map(with_variable_names, job.command))
        private = {name: with_variable_names(text) for name, text in job.files.items() if VARIABLES.search(text)}
        stack.callback(folders.write_files, job.folder, private)
        witness = Witness(job, logs.output)
        job = folders.replaced(job, values)
        if mirror := outputs.Mirror(job.workdir, job.outputs, job.folder, job.command) if job.outputs else None:
            if job.resources.nodes == 1:  # or else another node may still be running in it
                stack.callback(mirror.remove)
            mirror.build()
            job = outputs.in_own_workdir(job)
        folders.write_files(job.folder, job.files, private)
        command = _command(job, devices, setup, variables)
        if mirror:
            stack.callback(environment.drop_bytecode, command.env, job.folder)
        supervisor = stack.enter_context(idle_supervisor())
        monitor = Monitor(job, setup.rank, devices or (), logs, link, witness, afresh)
        running = supervisor.start(command, logs.output, [*held, occupancy])
        if announce:
            link.send(Started(job.number, shown, socket.gethostname(), tuple(devices or ()), job.folder))
        finished = monitor.follow(running)
    warnings += mirror.warnings() if mirror else []
    return dataclasses.replace(finished, warnings=(*finished.warnings, *warnings)), monitor.has_trained


def _command(
    job: Job, devices: Sequence[str] | None, setup: NodeSetup, variables: Mapping[str, str]
) -> SupervisedCommand:
    shell = setup.shell
    return SupervisedCommand(
        job.command,
        job.workdir,
        environment.for_trainer(shell.env, job, setup.threads, devices) | {TRIAL_MARK: setup.mark},
        shell.niceness,
        shell.open_files,
        job.timeout,
        None if setup.rank else job.stall_timeout,  # it is usual for only the first node to print
        job.grace,
        environment.secrets_among(variables),
        shell.env.get(DEBUG_LOG),
    )


def run_here(
    job: Job,
    on_event: Callable[[Event], None] = lambda event: None,
    should_stop: Callable[[], StopReason | None] = lambda: None,
    devices: Sequence[str] | None = None,
) -> Finished:
    """Runs a job from the calling thread, with no back end.

    `should_stop` is asked after each event, and four times a second. An exception ends the command too.
    """
    return run_job(job, devices, _Callbacks(job.number, on_event, should_stop))


@dataclass
class _Callbacks:
    number: int
    on_event: Callable[[Event], None]
    should_stop: Callable[[], StopReason | None]
    ended: bool = False

    def send(self, message: Started | Progress | Append) -> None:
        assert not isinstance(message, Append)
        self.on_event(message)

    def receive(self) -> list[Stop]:
        return [Stop(self.number, reason)] if (reason := self.should_stop()) else []

    def fileno(self) -> int:
        return -1
