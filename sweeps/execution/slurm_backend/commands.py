"""Slurm's own programs. None needs accounting: `squeue` still lists a job for some minutes after it has ended."""

import logging
import math
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sweeps.core.errors import SpecError
from sweeps.core.job import Job, Resources
from sweeps.execution import processes
from sweeps.execution.slurm_backend.exchange import OUTPUT, Exchange

Options = Mapping[str, str | bool]

GPU_OPTIONS = {"gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"}
_PATIENCE = 20  # seconds; on a full queue sbatch would go on trying for minutes
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_PASSING = re.compile(
    r"MaxSubmit|GrpSubmit|queue full|temporarily un|Socket timed out|Unable to contact|Zero Bytes|no answer"
)
# These would filter a listing, or describe the job or login node that `sweep run` itself is in.
_NOT_PASSED_ON = re.compile(
    r"(SQUEUE|SCANCEL|SINFO)_\w+|SLURMD?_(?!CONF|JWT|CLUSTERS)\w+|(CUDA|ROCR|HIP)_VISIBLE_DEVICES"
)

_log = logging.getLogger(__name__)


class SlurmError(Exception):
    @property
    def may_pass(self) -> bool:
        """A full queue, or a scheduler that is too busy to answer."""
        return bool(_PASSING.search(str(self)))


@dataclass(frozen=True)
class QueuedJob:
    id: str
    state: str
    reason: str
    was_preempted: bool
    nodes: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def call(*words: str, script: str = "") -> str:
    _log.debug("%s", shlex.join(words))
    kept = {name: value for name, value in os.environ.items() if not _NOT_PASSED_ON.fullmatch(name)}
    try:
        done = subprocess.run(
            words,
            input=script,
            env={**kept, "SLURM_TIME_FORMAT": "%s"},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
            start_new_session=True,  # Ctrl-C must not cut a submission in half
        )
    except subprocess.TimeoutExpired as error:
        raise SlurmError(
            f"{words[0]} gave no answer. {(error.stderr or b'').decode(errors='replace').strip()}"
        ) from None
    except FileNotFoundError:
        raise SpecError(
            f"The sweep has a `slurm` key, but there is no {words[0]} here. Run it on a login node."
        ) from None
    if done.returncode:
        raise SlurmError(" ".join(done.stderr.split()) or f"{words[0]} exited with status {done.returncode}")
    return done.stdout


def queue() -> dict[str, QueuedJob]:
    """This user's jobs, by their working directories."""
    fields = "JobID:|,State:|,PreemptTime:|,Reason:|,NodeList:|,WorkDir:"
    listing = call("squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--Format={fields}")
    rows = (row for line in listing.splitlines() if len(row := line.split("|", 5)) == 6)
    return {
        folder: QueuedJob(job, state, reason, preempted.isdecimal(), on)
        for job, state, preempted, reason, on, folder in rows
    }


def cancel(ids: Iterable[str]) -> None:
    if ids := list(ids):
        call("scancel", "--quiet", *ids)


def nodes(partitions: str | None) -> dict[str, bool]:
    """Whether each node has GPUs, in these partitions or the default one."""
    rows = [
        line.split("|", 2) for line in call("sinfo", "--noheader", "--all", "--Node", "--format=%N|%P|%G").splitlines()
    ]
    wanted = partitions.split(",") if partitions else [row[1].rstrip("*") for row in rows if row[1].endswith("*")]
    return {name: "gpu" in gres for name, partition, gres in rows if partition.rstrip("*") in wanted or not wanted}


def asks_for_gpus(options: Options) -> bool:
    return bool(GPU_OPTIONS & options.keys()) or "gpu" in str(options.get("gres", ""))


def request(resources: Resources, options: Options) -> list[str]:
    """sbatch's options for a job of this size. Where the user's own say the same, theirs count."""
    gres = [f"{name}:{math.ceil(amount)}" for name, amount in resources.custom]
    if resources.gpus and not asks_for_gpus(options):
        gres.append(":".join(filter(None, ["gpu", resources.accelerator, str(math.ceil(resources.gpus))])))
    merged: dict[str, object] = {"nodes": resources.nodes, "ntasks-per-node": 1}
    if resources.cpus and "cpus-per-gpu" not in options:
        merged["cpus-per-task"] = math.ceil(resources.cpus)
    merged |= options
    if gres:
        merged["gres"] = ",".join(filter(None, [str(options.get("gres", "")), *gres]))
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in merged.items()]


def ranks(job: Job) -> int:
    """A command that starts with srun spreads itself over the nodes."""
    return 1 if os.path.basename(job.command[0]) == "srun" else job.resources.nodes


def rehearse(words: list[str]) -> None:
    call("sbatch", "--test-only", *words, script="#!/bin/sh\n")


def submit(job: Job, exchange: Exchange, words: list[str]) -> str:
    """The script holds no text of the user's: the command and its environment are in the exchange's job file."""
    task = shlex.join(processes.python_calling("slurm_backend.task"))
    if ranks(job) > 1:
        # From Slurm 22.05 on, srun no longer inherits the CPUs of a task.
        cpus = '${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}'
        task = f"srun --ntasks={ranks(job)} --ntasks-per-node=1 --whole {cpus} {task}"
    # Not --output, in whose path Slurm would expand a folder's % signs.
    script = f"#!/bin/sh\ncd {shlex.quote(str(exchange.path))} && exec {task} >>{OUTPUT} 2>&1\n"
    said = call(
        "sbatch", "--output=/dev/null", *words, "--parsable", "--no-requeue", f"--chdir={exchange.path}", script=script
    )
    return said.split()[-1].partition(";")[0]
