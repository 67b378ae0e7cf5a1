"""What the runs of a check show."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from sweeps.analysis.doubts.base import listed, shown
from sweeps.analysis.doubts.parameters import is_precise, same_schedule
from sweeps.analysis.doubts.work import relapses
from sweeps.core.errors import did_you_mean
from sweeps.definition.sweep import Sweep
from sweeps.execution.worker.checkpoints import UNLOADABLE
from sweeps.jobs.logged_params import agrees
from sweeps.preflight.check_runs import Run, spelled
from sweeps.preflight.check_sandbox import UNNAMED

_ACTS_LATE = re.compile(r"(?i)epoch|step|iter|milestone|gamma|sched|lr_?decay|min_?lr|lr_?min|final|swa|ema|round")
_MAY_NOT_ACT = re.compile(
    r"(?i)patience|workers|threads|clip|grad_?norm|prefetch|pin_mem|compile|benchmark|checkpointing"
)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None  # None: cannot tell
    message: str


def cannot_tell(name: str, why: str) -> Check:
    return Check(name, None, f"Cannot tell: {why}.")


def about_runs(runs: Sequence[Run]) -> Check:
    failed = [run for run in runs if run.has_failed and not run.refused]
    # Finding where it diverges or runs out of memory is the search's business.
    broken = [run for run in failed if run.record.outcome not in ("diverged", "oom") or len(failed) == len(runs)]
    if broken:
        record = broken[0].record
        return Check("runs", False, f"With {spelled(record.params)} it ended as {record.outcome}: {record.cause}")
    if all(run.has_failed for run in runs):
        return cannot_tell("runs", "it ended when it was kept from writing")
    whole, cut = (
        sum(run.record.outcome in kinds for run in runs) for kinds in (("complete", "no_metric"), ("pruned",))
    )
    counts = [f"{whole} ran to the end"] * bool(whole) + [f"{cut} ran until the check stopped them"] * bool(cut)
    counts += [f"one ended as {run.record.outcome}, with {spelled(run.record.params)}" for run in failed[:1]]
    return Check("runs", True, f"The command runs: {'; '.join(counts)}.")


def about_objective(sweep: Sweep, runs: Sequence[Run]) -> Check:
    metric = sweep.objective.metric
    runs = [run for run in runs if not run.has_failed]
    if torn := next((run.finished.matches for run in runs if len(run.finished.matches) > 1), None):
        return Check("objective", False, f"{metric!r} matches several series: {listed(torn)}. Name one of them.")
    if without := next((run for run in runs if run.record.outcome == "no_metric"), None):
        return Check("objective", False, f"With {spelled(without.record.params)}, {without.record.cause}")
    scored = [run for run in runs if run.finished.matches]
    if not scored:
        seen = list({name: None for run in runs for name in run.series})
        hint = f"; it reported {listed(seen)}.{did_you_mean(metric, seen)}" if seen else "."
        why = f"{metric!r} had not appeared when time ran out{hint} A longer --time may show it"
        return cannot_tell("objective", why if runs else "no run worked")
    for run in (run for run in scored if run.is_whole):
        if missing := [other.metric for other in sweep.other_metrics if other.metric not in run.finished.values]:
            return Check("objective", False, f"It never reported {listed(missing)}; it reported {listed(run.series)}.")
    series = scored[0].finished.matches[0]
    curves = [run.series.get(series, []) for run in scored]
    if moving := next((curve for curve in curves if len(set(curve)) > 1), None):
        return Check("objective", True, f"{series} appears, and went from {shown(moving[0])} to {shown(moving[-1])}.")
    values = sorted({value for curve in curves for value in curve})
    if len(values) > 1:
        return Check(
            "objective", True, f"{series} appears, from {shown(values[0])} to {shown(values[-1])} between runs."
        )
    others_move = any(a != b for run in scored[1:] for a, b in run.beside(scored[0]))
    if max(map(len, curves)) > 2 or (others_move and scored[0].is_whole):
        return Check(
            "objective", False, f"{series} is constant: it was {listed(values)} in every run. Is it the right series?"
        )
    return cannot_tell("objective", f"{series} appears, but was {listed(values)} each time")


def reaches(sweep: Sweep, key: str, before: Run, after: Run, again: Run | None, usual: Run) -> tuple[bool | None, str]:
    """Whether a parameter takes effect, and why that is said. `again` is a second run of `usual`."""
    given = [run.record.params[key] for run in (before, after)]
    logged = [run.record.evidence.settings[key] for run in (before, after) if key in run.record.evidence.settings]
    is_logged = len(logged) == 2 and all(map(agrees, given, logged))
    if len(logged) == 2 and logged[0] == logged[1] and not is_logged and logged[0] != 0:
        return False, f"{key} was given as {listed(given)}, but the trainer reported {shown(logged[0])} both times"
    if after.has_failed:
        return (True, "") if after.record.outcome in ("diverged", "oom") else (None, f"the run for {key} failed")
    if same_schedule(sweep, [before.record, after.record]):
        rate = shown(before.record.evidence.rates[1])
        return False, f"{key} was given as {listed(given)}, but the rate that it printed peaked at {rate} both times"
    pairs, are_whole = before.beside(after), before.is_whole and after.is_whole
    if again and (exact := usual.repeated_in(again).series.keys()) & set(usual.finished.matches):
        pairs = before.only(exact).beside(after)  # the rest are gauges of the machine
    if are_whole and list(map(len, before.series.values())) != list(map(len, after.series.values())):
        pairs.append((0, math.inf))  # it sets the length
    if pairs and all(a == b for a, b in pairs):
        may_be_idle = _MAY_NOT_ACT.search(key) or (_ACTS_LATE.search(key) and not are_whole)
        is_plain = is_precise([a for a, _ in pairs]) or (are_whole and not is_logged)
        if is_plain and not may_be_idle:
            parsed = ", although the trainer reports it" * is_logged
            return False, f"{key}={listed(given)} gave identical results{parsed}"
        return (True, "") if is_logged else (None, f"{key}={listed(given)} gave the same results so far")
    if again and before is usual and any(a != b for a, b in usual.repeated_in(again).beside(after)):
        return True, ""
    noise = [abs(a - b) for a, b in usual.beside(again)] if again else []
    effect = max((abs(a - b) for a, b in pairs), default=0)
    if is_logged or (noise and not effect <= max(noise) * (5 if len(noise) > 2 else 50)):
        return True, ""
    if not (pairs and noise):
        return None, f"the trainer does not report {key}, and too few metrics appeared in time"
    return None, f"the trainer does not report {key}, and equal settings gave results as different"


def about_parameters(verdicts: dict[str, tuple[bool | None, str]]) -> Check:
    def reasons(ok: bool | None) -> str:
        return "; ".join(dict.fromkeys(why for verdict, why in verdicts.values() if verdict is ok))

    arrived = [key for key, (ok, _) in verdicts.items() if ok]
    rest = f" {listed(arrived)} reach{'es' * (len(arrived) == 1)} the trainer." if arrived else ""
    if reasons(False):
        return Check(
            "parameters", False, f"{reasons(False)}. See that the command passes it on, and that it is used.{rest}"
        )
    if reasons(None):
        return Check("parameters", None, f"Cannot tell: {reasons(None)}.{rest}")
    return Check("parameters", True, rest.strip() or "No parameter has two values.")


def takes_up_the_other(first: Run, second: Run) -> bool:
    """Whether the second of two equal runs went on from what the first had left."""
    one, other = first.record.evidence, second.record.evidence
    is_later = (other.first or 0) > (one.first or 0) + (one.stride or math.inf) / 2 and one.unit == "epoch"
    did_less = first.is_whole and 2 * sum(map(len, second.series.values())) < sum(map(len, first.series.values()))
    return (
        is_later or did_less or bool(other.resumed and not one.resumed) or (second.has_failed and not first.has_failed)
    )


def about_outputs(runs: Sequence[Run], shared: Sequence[str]) -> Check:
    advice = "Point the trainer's output at ${sweep.trial_dir}, or list the path in `outputs`."
    yours = [path for run in runs for path, is_yours in run.written.items() if is_yours]
    if shared:
        loss = f" A sweep would overwrite your {listed(yours)}." if yours else ""
        return Check("outputs", False, f"Trials would share {listed(shared)}.{loss} {advice}")
    if refused := [run.refused for run in runs if run.refused]:
        if UNNAMED in refused:
            return Check("outputs", False, f"It tried to write {UNNAMED}, outside its own folder. {advice}")
        return cannot_tell("outputs", f"it was kept from writing {listed(refused)}, outside its own folder")
    worked = [run for run in runs if not run.has_failed]
    if len(worked) < 2:
        return cannot_tell("outputs", "it takes two runs that work")
    if not any(run.record.outcome != "pruned" or run.record.evidence.files for run in worked):
        return cannot_tell("outputs", "nothing shared was written, but the runs were stopped before they saved a file")
    return Check("outputs", True, "Nothing was written where trials would share it.")


def about_resume(paused: Run, resumed: Run | None) -> Check:
    if paused.has_failed or not paused.record.curve or resumed is None:
        return cannot_tell("resume", "no run got far enough to be paused and continued")
    advice = "It must load what it saved in ${sweep.trial_dir}; see `resume.args` and `resume.checkpoint`."
    if resumed.has_failed:
        return Check("resume", False, f"Continuing it ended as {resumed.record.outcome}: {resumed.record.cause}")
    if failure := next((one for one in resumed.finished.warnings if one.startswith(UNLOADABLE)), None):
        return Check("resume", False, f"When it was continued, {failure}")
    before, after = paused.record.evidence, resumed.record.evidence
    began_again = None not in (before.first, after.first) and before.first == after.first != before.reached
    if resumed.finished.restarted or began_again:
        return Check("resume", False, f"When it was continued, it began again from nothing. {advice}")
    if any(relapses(resumed.record)):
        seen = "it counted on, but its objective was back at the start, as if it had not loaded its weights"
        _, first, _, following = after.joins[-1]
        return Check("resume", False, f"{seen.capitalize()}.") if following == first else cannot_tell("resume", seen)
    if paused.is_whole or resumed.series == paused.series:
        return cannot_tell("resume", "it did not begin again, but reported nothing more")
    where = f" from {after.unit} {shown(after.first)}" if after.first is not None else ""
    return Check("resume", True, f"It was paused, and went on{where}.")


def whole_run_seconds(runs: Sequence[Run]) -> float | None:
    """A run that was cut short counts by the length that it announced."""
    seconds = [run.record.seconds for run in runs if run.is_whole]
    for record in (run.record for run in runs if run.record.outcome == "pruned" and run.record.evidence.announced):
        reached, total, unit = record.evidence.announced
        timed = [(getattr(point, unit), point.seconds) for point in record.curve]
        timed = [(counter, time) for counter, time in timed if None not in (counter, time)]
        if len(timed) > 1 and timed[-1][0] > timed[0][0]:  # without the time that it took to start
            pace = (timed[-1][1] - timed[0][1]) / (timed[-1][0] - timed[0][0])  # type: ignore[operator]
            seconds.append(record.seconds + pace * max(total - reached, 0))
        elif reached:
            seconds.append(record.seconds * total / reached)
    return median(seconds) if seconds else None
