"""How a job ended, from what its nodes said and what Slurm says."""

from dataclasses import replace

from sweeps.core.events import Finished
from sweeps.execution.slurm_backend.commands import QueuedJob

_SIGNALLED = (-9, -15, 137, 143)


def needs_slurms_word(finished: Finished, cut: str) -> bool:
    """A node sees a signal, but not why it was sent."""
    is_failure = finished.outcome in ("crashed", "oom", "interrupted")
    return cut == "signal" or (not cut and is_failure and (finished.exit_code in _SIGNALLED or finished.lost))


def explained(finished: Finished, job: QueuedJob | None, cut: str, may_continue: bool) -> Finished:
    """`job` is None once Slurm has forgotten it. `may_continue` says that another run would get further."""
    state, name = (job.state, f"Slurm job {job.id}") if job else ("", "its Slurm job")
    stopped = replace(finished, outcome="interrupted", value=None, lost=False, blameless=False)
    if cut == "deadline" or state == "TIMEOUT":
        cause = f"{name} reached its time limit"
        if may_continue:
            return replace(stopped, cause=cause, blameless=True)
        return replace(stopped, outcome="timeout", cause=f"{cause}; raise slurm.time, or let it continue with resume")
    if state == "PREEMPTED" or (job and job.was_preempted):
        return replace(stopped, cause=f"{name} was pre-empted", blameless=True)
    if state == "OUT_OF_MEMORY":
        return replace(stopped, outcome="oom", cause=f"{name} ran out of memory; raise slurm.mem")
    if state == "CANCELLED":
        return replace(stopped, outcome="cancelled", cause=f"{name} was cancelled with scancel")
    if state in ("NODE_FAIL", "BOOT_FAIL"):
        return replace(stopped, cause=f"a node of {name} failed", lost=True)
    if state == "DEADLINE":
        return replace(stopped, cause=f"{name} could not start before its deadline")
    return replace(stopped, cause=f"{name} got a signal", lost=True) if cut else finished
