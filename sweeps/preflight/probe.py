"""`sweep init --probe`: learns from the trainer itself, checks the draft, and mends it."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sweeps.configs.config import flat_settings
from sweeps.configs.formats.reading import read_document
from sweeps.configs.roles import role_by_name
from sweeps.core.errors import SpecError
from sweeps.core.job import METRICS_FILE
from sweeps.core.values import is_number
from sweeps.metrics import Series, read_observations, scrape
from sweeps.metrics.catalog import CONSOLE
from sweeps.metrics.naming import without_place
from sweeps.preflight.check import CheckReport
from sweeps.preflight.check_runs import Run
from sweeps.preflight.probe_resume import find_resume
from sweeps.preflight.probe_runs import Bench, Lab, as_glob
from sweeps.sweep_file.init import Draft, Trainer, draft
from sweeps.sweep_file.init.objective import suggest_objective
from sweeps.sweep_file.init.options import options_in_help
from sweeps.sweep_file.init.outputs import TRIAL_DIR, old_outputs, sounds_like_output
from sweeps.sweep_file.init.parameters import Varied

log = logging.getLogger(__name__)

_MOST_ROUNDS = 8
_METRIC_FILE = re.compile(r".*(tfevents.*|\.(csv|tsv|jsonl|log)|log\w*\.txt)")


Probed = tuple[Draft, CheckReport | None]  # with no report if there was nothing to check


def probe_trainer(
    trainer: Trainer, seconds: float, confirm: Callable[[str], bool], note: Callable[[str], None]
) -> Probed:
    """`seconds` is for all the runs. `confirm` is told what is at risk, and says whether to go on."""
    if trainer.resources.get("nodes"):
        raise SpecError("a probe runs on one node; give it the command for one, or leave out --probe")
    os.environ.update(trainer.secrets)
    return _Probe(trainer, Lab(seconds, confirm, note)).run()


class _Probe:
    def __init__(self, trainer: Trainer, lab: Lab) -> None:
        self._trainer, self._lab = trainer, lab
        self._old_series = trainer.series
        self._files: list[str] = []  # that the user's own run left in its folder
        self._has_metrics = False

    def run(self) -> Probed:
        trainer = self._trainer
        self._read_help()
        own = self._run_own_command()
        own = self._with_a_curve(own)
        trainer.may_guess = True
        report = None
        for _ in range(_MOST_ROUNDS):
            plan = draft(trainer)
            if not all(one.setting.way for one in plan.varied) and "${args" not in plan.spec["command"]:
                return plan, None
            self._lab.note(f"Checking {', '.join(str(one.setting) for one in plan.varied)} and {plan.objective.metric}")
            report = self._lab.check(plan.spec)
            if self._lab.left < 2 * own.record.seconds or not self._mend(plan, report, own):
                break
        assert report
        if report.ok and report.runs and plan.objective.is_curve:
            trainer.resume, verdict = find_resume(trainer, plan.spec, self._files, report.runs[0], self._lab)
            report.checks += filter(None, [verdict])
            plan = draft(trainer) if trainer.resume else plan
        if report.runs and _differs(own, report):
            plan.needs.append("the baseline gave other results than your own command; see that it has your values.")
        if trainer.is_cut_short and not plan.objective.is_held_out:
            plan.needs.append(
                "no validation metric appeared in time. If there is one, name it in objective, or pass --log or --time."
            )
        return plan, report

    def _read_help(self) -> None:
        """Where the source has not said enough. A script that ignores `--help` just trains for a while."""
        trainer = self._trainer
        is_read = any(option.joined for option in trainer.options.values()) or (trainer.is_hydra and trainer.config)
        if is_read or trainer.source.drops_arguments:
            return
        self._lab.note("Reading the trainer's --help")
        command = trainer.command.copy()
        for slot in reversed([slot for slot in command.slots() if "${" in slot.text]):
            command.remove(slot)
        command.add(["--help"])
        env = command.env | {"COLUMNS": "200", "NO_COLOR": "1", "PAGER": "cat"}
        spec = {"command": command.words, "env": env, "objective": {"metric": "loss", "goal": "minimize"}}
        with self._lab.bench(spec, share=0.2) as bench:
            run = bench.run(stop_at=1)
            text = bench.output(run)
            if trainer.is_hydra:
                trainer.config = _printed_config(text, bench)
        for key, option in options_in_help(text).items():
            known = next((one for one in trainer.options.values() if one.names[0] in option.names), None)
            trainer.options[known.key if known else key] = replace(known, names=option.names) if known else option
            if known and known.default is None:
                trainer.options[known.key] = replace(trainer.options[known.key], default=option.default)

    def _run_own_command(self) -> Run:
        trainer = self._trainer
        trainer.metrics = {"wandb": True} if re.search(r"\bwandb\b|WandbLogger", trainer.source.text) else {}
        run = self._try("Running your command")
        is_about_files = re.search(r"(?i)exist|director|folder|no such|empty|path|sweep-", run.record.cause)
        redirects = ["itself", "inside", "never"] if is_about_files else ["never"]
        for _ in range(_MOST_ROUNDS):
            if not _is_broken(run) or self._lab.left < run.record.seconds:
                break
            before = draft(trainer, searches=False).spec
            trainer.written += [run.refused] if run.refused else []
            while draft(trainer, searches=False).spec == before and redirects and not run.refused:
                trainer.redirect = redirects.pop(0)
            if draft(trainer, searches=False).spec == before:
                break
            run = self._try("Running it again, with other places to write")
        if run.record.evidence.resumed or not self._has_metrics or _is_broken(run):
            run = self._try_if_better(run, "Running it without your old outputs", written=old_outputs(trainer))
        if run.refused and run.has_failed:
            raise SpecError(
                f"the trainer writes {run.refused}, which a probe must not touch and all trials would share. "
                f"Give it another path; {TRIAL_DIR} is a trial's own folder. For a cache, pass --yes."
            )
        if _is_broken(run):
            raise SpecError(
                f"your command fails by itself, so no file was written: {run.record.cause}\n{run.record.tail}"
            )
        return run

    def _try(self, saying: str) -> Run:
        self._lab.note(saying)
        with self._lab.bench(draft(self._trainer, searches=False).spec) as bench:
            while (run := bench.run()).has_failed and self._lab.lets_write(run, bench):
                bench.sandbox.restore(run.written)
            if not _is_broken(run):
                self._learn(run, bench)
        return run

    def _try_if_better(self, run: Run, saying: str, written: Sequence[str] = (), added: Sequence[str] = ()) -> Run:
        """Keeps a change only if the trainer then works, and `added` only if it gives a better objective."""
        trainer = self._trainer
        before, state, files = draft(trainer, searches=False), dict(vars(trainer)), self._files
        trainer.written, trainer.added, trainer.metrics = [*trainer.written, *written], [*added], dict(trainer.metrics)
        if draft(trainer, searches=False).spec != before.spec:
            other = self._try(saying)
            if not _is_broken(other) and (not added or draft(trainer).objective.rank < before.objective.rank):
                return other
        vars(trainer).update(state)
        self._files = files
        return run

    def _learn(self, run: Run, bench: Bench) -> None:
        trainer = self._trainer
        scratch = bench.sandbox.scratch.name  # such a path follows the trial's folder, or the working one
        trainer.logged = trainer.logged | {
            key: value for key, value in run.finished.settings.items() if scratch not in str(value)
        }
        trainer.written += [path for path, is_yours in run.written.items() if is_yours or sounds_like_output(path)]
        self._files = [*bench.own_files(run), *(f"workdir/{path}" for path in run.written)]
        series = _series_of(bench.folder(run) / METRICS_FILE)
        if all(one.name.endswith(CONSOLE) for one in series):
            trainer.metrics.pop("wandb", None)
        series = [replace(one, name=without_place(one.name)) for one in series]
        for file in filter(_METRIC_FILE.fullmatch, self._files if not trainer.metrics else ()):
            is_own = (bench.folder(run) / file).exists()
            path = bench.folder(run) / file if is_own else bench.sandbox.copy / file.removeprefix("workdir/")
            with suppress(SpecError):
                if _is_better(in_file := scrape(path).series, series):
                    series = in_file
                    pattern = as_glob(file)
                    is_output = file.startswith("workdir/")
                    pattern = pattern.removeprefix("workdir/") if is_output else f"{TRIAL_DIR}/{pattern}"
                    trainer.metrics = {"files": [pattern]}
                    trainer.written += [file.removeprefix("workdir/")] * is_output
        self._has_metrics = bool(series)
        is_old_better = (
            not run.is_whole and run.record.outcome != "no_metric" and not _is_better(series, self._old_series)
        )
        if self._old_series and is_old_better:
            trainer.series, trainer.is_cut_short = self._old_series, False
        else:
            trainer.series, trainer.is_cut_short = series, run.record.outcome == "pruned"

    def _with_a_curve(self, own: Run) -> Run:
        """Some trainers have a curve, but report it only when asked."""
        trainer = self._trainer
        objective, words = draft(trainer).objective, " ".join(trainer.command.words)
        asking = []
        if trainer.is_hydra and trainer.paths and "logger=" not in words:
            asking += [["logger=csv"]] * os.path.isfile(os.path.join(trainer.paths[0], "logger", "csv.yaml"))
        if (option := trainer.options.get("eval_strategy") or trainer.options.get("evaluation_strategy")) and (
            objective.is_held_out and "_strategy" not in words.replace("save_strategy", "")
        ):
            asking.append([option.names[0], "epoch"])
        for added in () if objective.is_curve and objective.is_held_out else asking:
            own = self._try_if_better(own, f"Running it with {' '.join(added)}, for a curve", added=added)
        return own

    def _reject(self, varied: Varied) -> None:
        """The last way to set the learning rate stays, so that the user is told what was wrong with it."""
        rejected = self._trainer.rejected
        rejected.add(varied.setting.identity)
        left = [one for one in draft(self._trainer).varied if one.setting.way]
        if not left or (role_by_name(varied.key) == "lr" and "lr" not in (role_by_name(one.key) for one in left)):
            rejected.discard(varied.setting.identity)

    def _mend(self, plan: Draft, report: CheckReport, own: Run) -> bool:
        """Whether the draft has changed."""
        trainer, failed = self._trainer, {check.name: check.message for check in report.checks if check.ok is False}
        if not report.runs:
            return False
        usual, *others = report.runs
        # A cache is written by the first run alone.
        trainer.written += [*report.shared, *(path for run in others for path in run.written)]
        blamed = [one for one in plan.varied if one.key in report.unreached]
        if usual.has_failed and not usual.refused and not own.has_failed:
            changed = [one for one in plan.varied if one.setting.way != "slot"]
            blamed = [one for one in changed if str(one.setting) in usual.record.tail] or changed
        for one in blamed:
            self._reject(one)
        for one in plan.varied:
            crashes = [run for run in others if run.record.outcome == "crashed" and not run.refused]
            is_its_fault = any(run.record.params.get(one.key) != usual.record.params.get(one.key) for run in crashes)
            is_unfair = "number of steps" in failed.get("parameters", "")
            if role_by_name(one.key) == "batch_size" and len(plan.varied) > 1 and (is_unfair or is_its_fault):
                trainer.rejected.add("batch_size")
            logged = own.finished.settings.get(one.key, 0)
            if one.setting.way != "slot" and is_number(logged) and logged > 0 and _differs(own, report):
                trainer.present[one.key] = logged
        if "objective" in failed and plan.objective.series and not blamed and not usual.has_failed:
            rest = [one for one in trainer.series if one.name not in {*trainer.rejected, plan.objective.series.name}]
            if (other := suggest_objective(rest)) and other.rank[:2] <= plan.objective.rank[:2]:
                trainer.rejected.add(plan.objective.series.name)
        log.debug("check failed: %s; rejected: %s", failed, trainer.rejected)
        return draft(trainer).spec != plan.spec


def _is_broken(run: Run) -> bool:
    """A setting that diverges is a reason to search, not to give up."""
    return run.has_failed and run.record.outcome != "diverged"


def _differs(own: Run, report: CheckReport) -> bool:
    """Whether the baseline is seen to be another run than the user's: it repeats itself exactly, but not theirs."""
    usual, *others = report.runs
    again = next((run for run in others if run.record.params == usual.record.params), None)
    repeats = again and (pairs := usual.beside(again)) and all(a == b for a, b in pairs)
    return bool(repeats) and any(a != b for a, b in usual.beside(own))


def _is_better(series: list[Series], than: list[Series]) -> bool:
    """By kind, by being held out, and by being a curve."""
    one, other = suggest_objective(series), suggest_objective(than)
    return one is not None and (other is None or one.rank[:5] < other.rank[:5])


def _series_of(path: Path) -> list[Series]:
    found: dict[str, Series] = {}
    for seen in read_observations(path):
        series = found.setdefault(seen.series, Series(seen.series, []))
        series.values.append(seen.value)
        series.steps = series.steps or [counter for counter in (seen.epoch, seen.step) if counter is not None]
    return list(found.values())


def _printed_config(text: str, bench: Bench) -> dict[str, object]:
    """Hydra's help ends with the config that the command composes, also where that is made in code."""
    printed = re.search(r"== Config ==\n.*?\n\n(.*?)\n\n+Powered by", text, re.DOTALL)
    with suppress(SpecError):
        (path := bench.sandbox.scratch / "printed.yaml").write_text(printed[1] if printed else "", encoding="utf-8")
        return dict(flat_settings(read_document(path).tree))
    return {}
