"""What a Slurm job runs on each of its nodes."""

import contextlib
import dataclasses
import math
import os
import signal
import time
from pathlib import Path

from sweeps.core.debug import start_debug_log
from sweeps.core.events import Finished, Progress, Started
from sweeps.core.job import Job
from sweeps.execution.slurm_backend import commands
from sweeps.execution.slurm_backend.exchange import CUT, JOB, MASTER, STOPS, Exchange, events_file
from sweeps.execution.worker import environment, wire
from sweeps.execution.worker.link import Append, ExpectOutput, Stop
from sweeps.execution.worker.run import NodeSetup, run_job

_POLL_SECONDS = 0.2
_FIRST_NODE_SECONDS = 600


class FileLink:
    def __init__(self, exchange: Exchange, job: Job, rank: int) -> None:
        self.ended = False
        self._exchange, self._job, self._rank = exchange, job, rank
        self._is_cut = False
        self._next_look = 0.0
        self._deadline = _deadline(job) if job.resumable else math.inf

    def cut(self, why: str) -> None:
        if not self._is_cut:
            self._is_cut = True
            with contextlib.suppress(OSError):
                self._exchange.append(CUT, f"{why}\n")

    def send(self, message: Started | Progress | Append | Finished) -> None:
        if isinstance(message, Started):
            message = dataclasses.replace(message, node=os.environ.get("SLURMD_NODENAME", message.node))
        try:
            self._exchange.send(events_file(self._rank), message)
        except OSError:
            self.ended = True

    def receive(self) -> list[Stop | ExpectOutput]:
        if time.time() >= self._deadline:
            self.cut("deadline")
        messages: list[Stop | ExpectOutput] = [Stop(self._job.number, "interrupted")] if self._is_cut else []
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _POLL_SECONDS
            self.ended |= self._exchange.is_gone()
            messages += self._exchange.receive(STOPS)
            # The nodes look after each other, since the controller may be away.
            for rank in set(range(commands.ranks(self._job))) - {self._rank}:
                for event in self._exchange.receive(events_file(rank)):
                    if isinstance(event, Finished):
                        is_well = event.outcome == "complete"
                        ending = Stop(event.number, "paused" if event.outcome == "paused" else "pruned")
                        messages.append(ExpectOutput(self._job.stall_timeout) if is_well else ending)
        return messages

    def fileno(self) -> int:
        return -1


def _deadline(job: Job) -> float:
    """When to stop, so that the trainer can save before the time limit."""
    with contextlib.suppress(Exception):  # then Slurm's own TERM has to do
        end = int(commands.call("squeue", "--noheader", f"--jobs={os.environ['SLURM_JOB_ID']}", "--format=%e"))
        return end - min(job.grace + 10, (end - time.time()) / 3)
    return math.inf


def _master(exchange: Exchange, rank: int, stack: contextlib.ExitStack) -> tuple[str, int]:
    if rank == 0:
        listing = commands.call(
            "sinfo", "--noheader", "--all", f"--nodes={os.environ['SLURMD_NODENAME']}", "--format=%o"
        )
        exchange.append(MASTER, f"{listing.split()[0]} {stack.enter_context(environment.reserved_port())}\n")
    deadline = time.monotonic() + _FIRST_NODE_SECONDS
    while not (said := exchange.text(MASTER)).endswith("\n"):
        if time.monotonic() > deadline or exchange.is_gone():
            raise SystemExit("The job's first node did not start.")
        time.sleep(_POLL_SECONDS)
    address, port = said.split()
    return address, int(port)


def _devices(job: Job) -> list[str] | None:
    """An exclusive job is granted more than it asked for. AMD's variable is left as Slurm set it."""
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not granted or ("ROCR_VISIBLE_DEVICES" in os.environ and os.path.exists("/dev/kfd")):
        return None
    return granted.split(",")[: math.ceil(job.resources.gpus) or None]


def main() -> None:
    start_debug_log("worker")
    exchange = Exchange(Path.cwd())
    job = wire.from_json(exchange.text(JOB))
    rank = int(os.environ["SLURM_PROCID"]) if commands.ranks(job) > 1 else 0
    link = FileLink(exchange, job, rank)
    signal.signal(signal.SIGTERM, lambda *_: link.cut("signal"))
    with contextlib.ExitStack() as stack:
        setup = NodeSetup(rank=rank, threads=int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) or None)
        if commands.ranks(job) > 1:
            address, port = _master(exchange, rank, stack)
            setup = dataclasses.replace(setup, master_addr=address, port=port)
        link.send(run_job(job, _devices(job), link, setup))
