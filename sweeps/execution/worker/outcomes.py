"""From how a command ended and what it printed to the trial's outcome."""

import contextlib
import dataclasses
import errno
import math
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sweeps.core.errors import did_you_mean
from sweeps.core.events import Finished, Outcome, StopReason
from sweeps.core.job import Job
from sweeps.execution.worker.supervisor import Ended

Verdict = tuple[Outcome, str]

_DISK_IS_FULL = "the disk is full"
_FULL_DISK = 16 << 20  # free bytes
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SAYS_NO_ROOM = re.compile(
    r"(?im)^.*(?:no space left on device|disk quota exceeded|disk is full|ENOSPC|errno = 28\b).*"
)
_IS_NO_DISK = re.compile(r"(?i)shm|shared memory|/torch_\d|semlock|inotify")  # which no rerun would cure
_SAYS_KILLED = re.compile(r"\b[Kk]illed\b|SIGKILL|signal 9\b|exit ?code\W+(?:-9|137)\b")
# As torchrun, DeepSpeed, Lightning, Accelerate, mpirun, srun and PyTorch's own workers report it.
_RANK_KILLED = re.compile(
    r"(?i)(?:code|status)\W{1,5}?-9\b|(?:by|with|on) signal:? (?:9\b|Killed|SIGKILL)|died with <Signals.SIGKILL"
    r"|\btasks? [\d,-]+: Killed"
)
_RANK_FAILED = re.compile(r"Traceback \(most recent call last\)|(?:terminated|exit(?:s|ed)) with (?:\w+ )?code\W+[1-9]")
_SIGNAL = r"(?:SIG(?:TERM|INT|HUP|USR[12]?|XCPU)|(?:termination |stop |interrupt |shutdown )?signal)"
_SAYS_SIGNALLED = re.compile(
    rf"(?im)^.*(?:\b(?:received|caught|got|handling|(?:interrupted|terminated|stopped) by)\W+(?:an? )?{_SIGNAL}\b"
    rf"|\b{_SIGNAL}(?: \d+| signal)? (?:was )?(?:received|caught|detected)|KeyboardInterrupt"
    r"|\bpre-?empt(?:ed|ion notice)\b|(?:^|\d )(?:Terminated|Killed)(?:$|  )).*"
)
_SAYS_UNFINISHED = re.compile(  # or its last line is a bar that is not full
    r"(?i)\bsav(?:e|ed|ing)\b|checkpoint|pre-?empt|requeu|interrupt|graceful|\b\d\d?%\|.*\Z"
)
_LIGHTNING_SIGNALLED = re.compile(r"\[rank: \d+\] Received SIGTERM")  # it then exits with 0, and says no more
_EPOCH_OF = re.compile(r"(?i)\bepoch\W{0,3}(\d+)\]? ?(?:/|of) ?\[?(\d+)")
_PRECEDENCE = ("interrupted", "cancelled", "diverged", "oom", "timeout", "crashed", "paused", "pruned")


@dataclass(frozen=True)
class Ending:
    ended: Ended
    stopped_for: StopReason | Literal["diverged"] | None = None
    matches: tuple[str, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    loss_diverged: bool = False
    out_of_memory: str | None = None
    failure: str | None = None
    tail: str = ""
    last_words: str = ""  # the part of `tail` after which it hardly trained any more
    kernel_killed_something: bool = False
    memory_was_short: bool = False
    is_scored: bool = True  # only a trial's first node is


def decide(job: Job, ending: Ending) -> Finished:
    outcome, cause = _cut_short(job, ending) or _diverged(ending) or _by_itself(job, ending)
    is_disk = cause.startswith(_DISK_IS_FULL)
    return Finished(
        job.number,
        outcome,
        ending.ended.seconds,
        matches=ending.matches,
        metrics=ending.metrics,
        exit_code=ending.ended.exit_code,
        cause=cause,
        tail=ending.tail if cause else "",
        lost=outcome == "interrupted" and ending.ended.why != "asked" and not is_disk,
    )


def _cut_short(job: Job, ending: Ending) -> Verdict | None:
    ended = ending.ended
    if ended.why == "unstartable":
        return "crashed", _why_unstartable(job, ended.error)
    if ended.why == "unwritable":
        assert isinstance(ended.error, OSError)
        return unwritable(job, ended.error)
    if ended.why == "abandoned":
        return "interrupted", "its worker or node went away"
    if ended.why == "asked" and ending.stopped_for in ("pruned", "cancelled", "interrupted"):
        causes = {"pruned": "", "cancelled": "stopped on request", "interrupted": "the sweep was stopped"}
        return ending.stopped_for, causes[ending.stopped_for]
    if ended.exit_code and ended.why != "asked" and (sign := _sign_of_full_disk(job, ending)):
        return "interrupted", f"{_DISK_IS_FULL}: {sign}"
    return None


def unwritable(job: Job, error: OSError) -> Verdict:
    if error.errno in _NO_ROOM:
        return "interrupted", f"{_DISK_IS_FULL}: cannot write in {job.folder} ({error.strerror})"
    return "crashed", f"cannot write in {job.folder}: {error.strerror or error}"


def _sign_of_full_disk(job: Job, ending: Ending) -> str | None:
    """Libraries word it in any way (PyTorch: "unexpected pos 64 vs 0"), so the disk itself is asked too."""
    if (said := _SAYS_NO_ROOM.search(ending.tail)) and not _IS_NO_DISK.search(ending.tail):
        return said[0].strip()[:500]
    for folder in (job.folder, job.workdir):
        with contextlib.suppress(OSError):
            if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free < _FULL_DISK:
                return f"no space is left in {folder}"
    try:
        with tempfile.TemporaryFile(dir=job.folder) as probe:  # a quota shows in nothing else
            probe.write(bytes(1 << 20))
    except OSError as error:
        return f"{error.strerror} in {job.folder}" if error.errno in _NO_ROOM else None
    return None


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


def _diverged(ending: Ending) -> Verdict | None:
    if len(ending.matches) == 1 and not math.isfinite(last := ending.metrics[ending.matches[0]]):
        return "diverged", f"{ending.matches[0]} ended at {last}"
    if ending.loss_diverged or (ending.ended.why == "asked" and ending.stopped_for == "diverged"):
        return "diverged", "the loss stayed NaN or infinite"
    return None


def _by_itself(job: Job, ending: Ending) -> Verdict:
    ended = ending.ended
    if ended.why == "asked":
        return "paused", ""
    exited_well = ended.why == "exited" and ended.exit_code == 0
    if exited_well and (said := _says_it_was_signalled(ending)):
        return "interrupted", f"it stopped early, on a signal that sweep did not send: {said}"
    if exited_well and (len(ending.matches) == 1 or not ending.is_scored):
        return "complete", ""
    if len(ending.matches) > 1 and exited_well:
        return "no_metric", f"{job.objective.metric!r} matches several series: {', '.join(ending.matches)}"
    if ending.out_of_memory:
        return "oom", ending.out_of_memory
    if ended.why == "timeout":
        return "timeout", f"still running after {job.timeout:g} s (timeout)"
    if ended.why == "stalled":
        return "timeout", f"no output for {job.stall_timeout:g} s (stall_timeout)"
    if not exited_well:
        crash = ": ".join(filter(None, (_describe_exit(ended.exit_code), ending.failure)))
        return _killed(job, ending) or ("crashed", crash)
    return "no_metric", _why_no_metric(job.series or job.objective.metric, list(ending.metrics))


def epochs_left(text: str) -> int | None:
    """By the last `Epoch 2/10` in it."""
    found = _EPOCH_OF.findall(text)
    return max(0, int(found[-1][1]) - int(found[-1][0])) if found else None


def _says_it_was_signalled(ending: Ending) -> str | None:
    """A signal that the trainer catches leaves no trace but its own words.

    A sound run may say the same of a helper that it shuts down, so something must also show that it was not done.
    """
    if said := _LIGHTNING_SIGNALLED.search(ending.tail):
        return said[0]
    said = _SAYS_SIGNALLED.search(ending.last_words)
    if not said or re.search(r"(?i)early.?stop", ending.last_words[: said.start()]):
        return None
    left = epochs_left(ending.tail)
    is_unfinished = _SAYS_UNFINISHED.search(ending.last_words, said.start()) if left is None else left
    return said[0].strip()[:500] if is_unfinished else None


def _killed(job: Job, ending: Ending) -> Verdict | None:
    """A signal is a crash when a launcher sends it after a rank's bug, `oom` when memory ran out, or else bad luck."""
    code = ending.ended.exit_code or 0
    number = -code if code < 0 else code - 128  # a shell passes its child's on in the second way
    root_cause = ending.tail.rpartition("Root Cause")[2]  # torchrun first lists the ranks that it killed itself
    if _RANK_KILLED.search(root_cause):
        return "oom", "one of its processes was killed by SIGKILL, as an out-of-memory killer does"
    if _RANK_FAILED.search(ending.last_words) and number != signal.SIGINT:
        return None
    if ending.kernel_killed_something and (number == signal.SIGKILL or _SAYS_KILLED.search(ending.tail)):
        return "oom", "killed by the kernel's out-of-memory killer"
    if number == signal.SIGKILL and ending.memory_was_short:  # systemd-oomd and earlyoom leave no count behind
        return "oom", "killed by SIGKILL while the machine was short of memory"
    if number == signal.SIGKILL and not job.resumable:  # a container's killer shows in neither; a rerun would be dear
        return "oom", "killed by a SIGKILL that sweep did not send. If that was you, `sweep stop` cancels a trial"
    if number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return "interrupted", f"killed by a {signal.Signals(number).name} that sweep did not send"
    return None


class MemoryWatch:
    """What the machine can tell of why a process was killed. Make it before the command starts."""

    def __init__(self) -> None:
        self._kills = self._count_kills()
        self.was_short = False

    def sample(self) -> None:
        import psutil

        self.was_short = psutil.virtual_memory().percent > 85

    def kernel_has_killed(self) -> bool:
        return self._count_kills() > self._kills

    @staticmethod
    def _count_kills() -> int:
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
    """One trial's result from its nodes'. A node that was lost or paused explains what then happened on the others.

    Nodes that were ended because another had failed say `pruned`, which every failure outranks.
    """
    if len(parts) == 1 or parts[0].outcome == "paused":
        return parts[0]
    order = (*_PRECEDENCE, "no_metric", "complete")
    rank = min(range(len(parts)), key=lambda rank: (not parts[rank].lost, order.index(parts[rank].outcome)))
    worst = parts[rank]
    return dataclasses.replace(
        parts[0],
        outcome=worst.outcome,
        seconds=max(part.seconds for part in parts),
        exit_code=worst.exit_code,
        cause=f"node {rank}: {worst.cause}" if worst.cause and rank else worst.cause,
        tail=worst.tail,
        lost=worst.lost,
        blameless=worst.blameless,
        warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
    )
