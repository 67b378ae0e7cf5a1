"""From how a command ended and what it printed to the trial's outcome."""

import contextlib
import dataclasses
import errno
import math
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sweeps.core.errors import did_you_mean
from sweeps.core.events import Finished, Outcome, StopReason
from sweeps.core.job import Job
from sweeps.execution.worker.supervisor import Ended

Verdict = tuple[Outcome, str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SAYS_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
_SAYS_KILLED = re.compile(r"\b[Kk]illed\b|SIGKILL|signal 9\b|exit ?code\W+(?:-9|137)\b")
_SAYS_SIGKILL = re.compile(r"exitcode\s*: -9\b|killed by signal: Killed|terminated with signal SIGKILL")
_PRECEDENCE = ("interrupted", "diverged", "oom", "timeout", "crashed", "pruned", "no_metric", "complete")


@dataclass(frozen=True)
class ExitEvidence:
    ended: Ended
    stopped_for: StopReason | Literal["diverged"] | None = None
    matches: tuple[str, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    loss_diverged: bool = False
    out_of_memory: str | None = None
    failure: str | None = None
    tail: str = ""
    kernel_killed_something: bool = False
    disk_is_full: bool = False
    is_scored: bool = True  # only a trial's first node is


def decide(job: Job, evidence: ExitEvidence) -> Verdict:
    return _cut_short(job, evidence) or _diverged(evidence) or _by_itself(job, evidence)


def _cut_short(job: Job, evidence: ExitEvidence) -> Verdict | None:
    ended = evidence.ended
    if ended.why == "unstartable":
        return "crashed", _why_unstartable(job, ended.error)
    if ended.why == "unwritable":
        assert isinstance(ended.error, OSError)
        return unwritable(job, ended.error)
    if ended.why == "abandoned":
        return "interrupted", "its worker or node went away"
    if ended.why == "asked" and evidence.stopped_for == "pruned":
        return "pruned", ""
    if ended.why == "asked" and evidence.stopped_for == "interrupted":
        return "interrupted", "the sweep was stopped"
    if ended.exit_code and evidence.disk_is_full:
        return "interrupted", f"the disk is full: {evidence.failure or f'no space is left in {job.folder}'}"
    return None


def unwritable(job: Job, error: OSError) -> Verdict:
    if error.errno in _NO_ROOM:
        return "interrupted", f"the disk is full: cannot write in {job.folder} ({error.strerror})"
    return "crashed", f"cannot write in {job.folder}: {error.strerror or error}"


def says_no_room(tail: str) -> bool:
    return bool(_SAYS_NO_ROOM.search(tail))


def _why_unstartable(job: Job, error: Exception | None) -> str:
    program = job.command[0]
    if not isinstance(error, OSError):
        return f"cannot start {program!r}: {error}"
    if error.filename == job.workdir:
        return f"cannot start in {job.workdir}: {error.strerror}"
    hints: dict[int | None, str] = {
        errno.ENOENT: "it, or the interpreter on its #! line, was not found",
        errno.EACCES: "it is not executable",
        errno.ENOEXEC: "it is not a program; a script needs a #! line",
    }
    return f"cannot start {program!r}: {hints.get(error.errno, error.strerror)}"


def _diverged(evidence: ExitEvidence) -> Verdict | None:
    if len(evidence.matches) == 1 and not math.isfinite(last := evidence.metrics[evidence.matches[0]]):
        return "diverged", f"{evidence.matches[0]} ended at {last}"
    if evidence.loss_diverged or (evidence.ended.why == "asked" and evidence.stopped_for == "diverged"):
        return "diverged", "the loss stayed NaN or infinite"
    return None


def _by_itself(job: Job, evidence: ExitEvidence) -> Verdict:
    ended = evidence.ended
    exited_well = ended.why == "exited" and ended.exit_code == 0
    if exited_well and (len(evidence.matches) == 1 or not evidence.is_scored):
        return "complete", ""
    if len(evidence.matches) > 1 and exited_well:
        return "no_metric", f"{job.objective.metric!r} matches several series: {', '.join(evidence.matches)}"
    if cause := evidence.out_of_memory or _killed_for_memory(evidence):
        return "oom", cause
    if ended.why == "timeout":
        return "timeout", f"still running after {job.timeout:g} s (timeout)"
    if ended.why == "stalled":
        return "timeout", f"no output for {job.stall_timeout:g} s (stall_timeout)"
    if not exited_well:
        return "crashed", ": ".join(filter(None, (_describe_exit(ended.exit_code), evidence.failure)))
    return "no_metric", _why_no_metric(job.series or job.objective.metric, list(evidence.metrics))


def _killed_for_memory(evidence: ExitEvidence) -> str | None:
    if evidence.ended.why != "exited" or evidence.ended.exit_code == 0:
        return None
    killed = evidence.ended.exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)
    if evidence.kernel_killed_something and (killed or _SAYS_KILLED.search(evidence.tail)):
        return "killed by the kernel's out-of-memory killer"
    if killed or _SAYS_SIGKILL.search(evidence.tail):
        # systemd-oomd, earlyoom and batch schedulers leave no count behind.
        return "killed by a SIGKILL that sweep did not send, as an out-of-memory killer does"
    return None


def kernel_kills() -> int:
    """How many processes the kernel has killed for memory, on the whole machine."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return 0


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        with contextlib.suppress(ValueError):
            return f"killed by {signal.Signals(-code).name}"
    return f"exit status {code}"


def _why_no_metric(wanted: str, seen: list[str]) -> str:
    if not seen:
        return f"it never reported {wanted!r}, or any other metric"
    shown = ", ".join(seen[:12]) + (", ..." if len(seen) > 12 else "")
    return f"it never reported {wanted!r}; it reported {shown}.{did_you_mean(wanted, seen)}"


def combine(parts: Sequence[Finished]) -> Finished:
    """One trial's result from its nodes'. A lost node explains whatever then happened on the others.

    Nodes that were ended because another had failed say `pruned`, which every failure outranks.
    """
    if len(parts) == 1:
        return parts[0]
    rank = min(range(len(parts)), key=lambda rank: (not parts[rank].lost, _PRECEDENCE.index(parts[rank].outcome)))
    worst = parts[rank]
    return dataclasses.replace(
        parts[0],
        outcome=worst.outcome,
        seconds=max(part.seconds for part in parts),
        exit_code=worst.exit_code,
        cause=f"node {rank}: {worst.cause}" if worst.cause and rank else worst.cause,
        tail=worst.tail,
        lost=worst.lost,
        warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )
