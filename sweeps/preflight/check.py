"""Runs the trainer briefly, a few times, and says what holds. Writes no results, and none of the user's files."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sweeps.analysis.doubts import find_doubts
from sweeps.definition.sweep import Sweep
from sweeps.jobs.build import check_program, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.preflight import check_verdicts as verdicts
from sweeps.preflight.check_runs import CheckRunner, Run, contrast, usual_settings
from sweeps.preflight.check_sandbox import UNNAMED, Sandbox, open_sandbox
from sweeps.preflight.check_verdicts import Check, cannot_tell

_LONG_ENOUGH = 10.0  # seconds, for a run whose objective has appeared
_MOST_CELLS = 100_000
_CACHE = re.compile(r"/\.\w|cache[^/]*/[^/]*$|\.lock$")  # which trials may share
_FAILS = {  # the check that each kind of doubt fails
    "short_run": "runs",
    "namesake": "objective",
    "impossible_value": "objective",
    "unequal_work": "parameters",
    "starts_midway": "outputs",
}


@dataclass
class CheckReport:
    checks: list[Check]
    estimate: dict[str, float] | None = None  # of the whole sweep, one trial at a time
    trials: int | None = None  # that the estimate counts
    shared: list[str] = field(default_factory=list)  # paths that trials would share; relative ones are in `workdir`
    unreached: list[str] = field(default_factory=list)  # parameters that have no effect
    runs: list[Run] = field(default_factory=list)  # the first has the usual settings

    @property
    def ok(self) -> bool:
        return all(check.ok is not False for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": list(map(asdict, self.checks)), "estimate": self.estimate}


def run_check(
    loaded: LoadedSweep,
    seconds: float,
    confirm: Callable[[str], bool],
    note: Callable[[str], None] = lambda _: None,
    granted: Sequence[str] = (),
) -> CheckReport:
    """`seconds` is for all the runs. `confirm` is told what is at risk, and says whether to go on."""
    sweep = loaded.sweep
    names = ["objective", "parameters", "outputs", *["resume"] * bool(sweep.resume)]
    if problem := check_program(sweep):
        return CheckReport([Check("runs", False, problem), *(cannot_tell(name, "it did not run") for name in names)])
    if min(needs.nodes for needs in possible_needs(sweep, False)) > 1:
        return CheckReport([cannot_tell(name, "a check runs on one node") for name in ("runs", *names)])
    with open_sandbox(sweep, confirm, granted) as sandbox:
        return _Checker(sweep, CheckRunner(loaded, sandbox, seconds, note), sandbox, confirm).check()


class _Checker:
    def __init__(self, sweep: Sweep, runner: CheckRunner, sandbox: Sandbox, confirm: Callable[[str], bool]) -> None:
        self._sweep, self._runner, self._sandbox, self._confirm = sweep, runner, sandbox, confirm
        self._runs: list[Run] = []
        self._shared: list[str] = []
        self._taken_up: list[str] = []  # what the first run left, if the second went on from it
        planned = 2 + len(sweep.space.searched) + 2 * bool(sweep.resume)
        self._enough = min(_LONG_ENOUGH, runner.left / (planned + 1))
        self._most = runner.left / 2

    def check(self) -> CheckReport:
        sweep = self._sweep
        usual = self._first_run()
        again = None
        if not usual.has_failed or usual.refused:
            self._most = max(2 * usual.record.seconds + 2, self._enough) if usual.record.curve else self._most
            again = self._run(usual.record.params) if self._has_time_for(usual) else None
        if again and usual.written and verdicts.takes_up_the_other(usual, again):
            self._taken_up += usual.written
            self._runs.remove(again)
            again = self._run(usual.record.params) if self._has_time_for(usual) else None
        arrivals = {key: found for key in sweep.space.searched if (found := self._arrival(key, usual, again))}
        if all(run.record.params == usual.record.params for run in self._runs):
            self._shared += self._taken_up
        checks = [
            verdicts.about_runs(self._runs),
            verdicts.about_objective(sweep, self._runs),
            verdicts.about_parameters(arrivals),
            verdicts.about_outputs(self._runs, self._shared),
            *([self._resume(usual)] if sweep.resume else []),
        ]
        for doubt in find_doubts(sweep, [run.record for run in self._runs], finished=True):
            name = ("objective" if "pruner" in doubt.message else "outputs") if doubt.kind == "no_effect" else ""
            name = _FAILS.get(doubt.kind, name)
            message = doubt.message.partition(" Look in `sweep logs")[0]
            checks = [
                Check(name, False, message) if one.name == name and one.ok is not False else one for one in checks
            ]
        unreached = [key for key, (ok, _) in arrivals.items() if ok is False]
        runs = [usual, *(run for run in self._runs if run is not usual)]
        return CheckReport(checks, *_estimate(sweep, runs), list(dict.fromkeys(self._shared)), unreached, runs)

    def _first_run(self) -> Run:
        for params in usual_settings(self._sweep):
            run = self._run(params)
            while run.refused and (self._sandbox.copy_linked(run.refused) or self._may_write(run)):
                self._runs.pop()
                self._sandbox.restore(run.written)
                run = self._run(params)
            if run.record.outcome not in ("diverged", "oom") or not self._has_time_for(run):
                break
        return run

    def _may_write(self, run: Run) -> bool:
        if not self._sandbox.let_write(run.refused, self._confirm):
            return False
        self._shared = [shared for shared in self._shared if shared != run.refused]
        return True

    def _has_time_for(self, like: Run) -> bool:
        return self._runner.left > (like.record.curve[0].seconds or 0 if like.record.curve else 0) + 0.2

    def _run(self, params: dict[str, Any]) -> Run:
        self._sandbox.restore([*self._shared, *self._taken_up])  # or they would hide what the parameters do
        run = self._runner.run(params, self._enough, self._most)
        self._runs.append(run)
        # A cache is written once. A folder named after the settings is shared only by runs that have the same.
        repeats = self._sweep.repeats or self._sweep.seeds > 1
        others = [other for other in self._runs[:-1] if repeats or other.record.params != params]
        earlier = {path for other in others for path in (*other.written, other.refused)}
        refused = [run.refused] if run.refused and run.refused != UNNAMED and not _CACHE.search(run.refused) else []
        self._shared += [path for path in (*run.written, *refused) if path in earlier]
        self._shared += [path for path, is_yours in run.written.items() if is_yours]
        return run

    def _arrival(self, key: str, usual: Run, again: Run | None) -> tuple[bool | None, str] | None:
        pair = contrast(self._sweep, usual.record.params, key)
        if pair is None:
            return None
        if usual.has_failed:
            if usual.refused and len(self._runs) < 3:  # to see whether other settings write there too
                self._run(pair[1])
            return None, "no run worked"
        if not self._has_time_for(usual):
            return None, f"no time was left for {key}; give a longer --time"
        before = usual if pair[0] == usual.record.params else self._run(pair[0])
        return verdicts.reaches(self._sweep, key, before, self._run(pair[1]), again, usual)

    def _resume(self, usual: Run) -> Check:
        if usual.has_failed or not self._has_time_for(usual):
            return cannot_tell("resume", "no run worked" if usual.has_failed else "no time was left")
        self._sandbox.restore([*self._shared, *self._taken_up])
        params, values = usual.record.params, 2 if len(usual.record.curve) > 2 else 1
        paused = self._runner.run(params, self._enough, self._most, stop_at=values)
        can_go_on = not paused.has_failed and self._has_time_for(usual)
        resumed = self._runner.run(params, self._enough, self._most, after=paused) if can_go_on else None
        return verdicts.about_resume(paused, resumed)


def _estimate(sweep: Sweep, runs: list[Run]) -> tuple[dict[str, float] | None, int | None]:
    each, budget = verdicts.whole_run_seconds(runs), sweep.budget
    trials = budget.trials
    if sweep.space.is_finite and (trials is None or sweep.sampler.kind == "grid"):
        cells = sum(1 for _ in itertools.islice(sweep.space.cells(), _MOST_CELLS))
        planned = cells * sweep.seeds + sweep.repeats * sweep.finalists * len(sweep.groups())
        trials = min(trials or planned, planned)
    gpus = sum(run.record.gpus for run in runs) / len(runs)
    limits = [
        trials * min(each, sweep.timeout or each) if trials and each else None,
        budget.time,
        budget.gpu_hours * 3600 / gpus if budget.gpu_hours and gpus else None,
    ]
    seconds = min(filter(None, limits), default=None)
    if seconds is None or not each:
        return None, None
    counted = trials if seconds == limits[0] else max(1, round(seconds / each))
    return {"seconds": round(seconds, 2), "gpu_hours": float(f"{seconds * gpus / 3600:.4g}")}, counted
