"""A sweep that is taken up again after its file was mended or changed."""

from pathlib import Path

import pytest

import sweeps
from sweeps import SpecError, SweepError
from sweeps.analysis.findings import Findings
from sweeps.core.events import Finished
from sweeps.core.evidence import Evidence
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.execution.worker.scoreboard import Scoreboard
from sweeps.history.importing import add_runs, read_runs
from sweeps.history.opening import open_writer
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.reproduce import Reproducer
from sweeps.metrics import Reader, append_observations
from tests.controller.conftest import completing, x_of


def printing(text_of):
    """Trials that print a text, which is scraped and scored as on a worker."""

    def script(job):
        text, reader = text_of(job).encode(), Reader(job.metric_files, job.patterns)
        observations = [*reader.feed(text, 1), *reader.close()]
        Path(job.folder).mkdir(parents=True)
        Path(job.folder, OUTPUT_FILE).write_bytes(text)
        with Path(job.folder, METRICS_FILE).open("w") as file:
            append_observations(file, observations)
        board = Scoreboard(job, reader, observations)
        Path(job.folder, "weights").write_bytes(bytes(5000))
        yield 1 + job.number
        yield from filter(None, [board.progress(final=True)])
        outcome = "complete" if len(board.matches) == 1 else "no_metric"
        yield Finished(job.number, outcome, 0.5, board.value, board.matches, board.last_values)

    return script


def failing(outcome):
    return lambda job: iter([Finished(job.number, outcome, cause="so it goes")])


def add_old_run(drive, text):
    (log := drive.folder.with_name("old.log")).write_text(text)
    loaded = LoadedSweep(drive.stored().sweep, None, [], None)
    with open_writer(drive.folder, loaded.sweep) as writer:
        return add_runs(loaded, writer, read_runs(loaded, [log]))[0][0]


def values(stored):
    return {record.params["x"]: record.value for record in stored.records if record.outcome == "complete"}


def objective(metric):
    return {"metric": metric, "goal": "maximize"}


def test_a_first_trial_that_skipped_its_test_phase_does_not_settle_the_series(drive):
    script = printing(lambda job: "train auc: 0.99\n" + ("test auc: 0.7\n" if job.number else ""))
    for _ in range(2):
        with pytest.raises(SpecError, match=r"several series: train/auc, test/auc.*--accept-changes"):
            drive(script, objective=objective("auc"))
        stored = drive.stored()
        assert [record.outcome for record in stored.records] == ["complete", "no_metric"]
    assert any("values here are of train/auc" in warning for warning in Findings(stored.sweep, stored.records).warnings)

    stored = drive(script, objective=objective("test/auc"), accept=True)
    assert [record.value for record in stored.records] == [None, 0.7, 0.7, 0.7]
    assert not any(record.rivals for record in stored.records)


def test_the_very_name_of_a_later_series_can_be_chosen(drive):
    script = printing(lambda job: "train auc: 0.99\n" + ("auc: 0.7\n" if job.number else ""))
    with pytest.raises(SpecError, match="several series"):
        drive(script, objective=objective("auc"))
    stored = drive(script, objective=objective("auc"), accept=True)
    assert [record.value for record in stored.records] == [None, 0.7, 0.7, 0.7]


def test_a_stray_line_of_the_same_phase_stops_nothing(drive):
    usual = "epoch 1 val acc: 0.5\nepoch 2 val acc: 0.6\n"
    script = printing(lambda job: usual + ("[ema] val acc: 0.1, val f1: 0.2\n" if job.number == 2 else ""))
    stored = drive(script, objective=objective("acc"))
    assert len([name for name in stored.records[2].metrics if "acc" in name]) == 2
    assert [record.value for record in stored.records] == [0.6] * 4


def test_a_stray_line_costs_no_trial_that_started_before_the_series_was_known(drive):
    usual = "epoch 1 val acc: 0.5\nepoch 2 val acc: 0.6\n"
    script = printing(lambda job: usual + ("[ema] val acc: 0.1, val f1: 0.2\n" if job.number == 1 else ""))
    stored = drive(script, slots=2, objective=objective("acc"))
    assert drive.backend.jobs[1].series is None
    assert [(record.value, len(record.curve)) for record in stored.records] == [(0.6, 2)] * 4


def test_an_ambiguous_trial_keeps_its_files_until_it_is_scored(drive):
    script = printing(lambda job: "train auc: 0.99\n" + ("test auc: 0.7\n" if job.number else ""))
    with pytest.raises(SpecError):
        drive(script, objective=objective("auc"), disk={"keep_best": 1, "bulky": "1 KB"})
    assert (drive.folder / "trials/0001/weights").exists()


def test_a_new_objective_that_is_ambiguous_in_any_trial_is_refused(drive):
    first, later = "train auc: 0.99 loss: 0.5 f1: 0.1 acc: 0.2\n", "train auc: 0.99 loss: 0.5\ntest auc: 0.7\n"
    script = printing(lambda job: later if job.number else first)
    drive(script)
    with pytest.raises(SpecError, match="several series: train/auc, test/auc"):
        drive(script, objective=objective("auc"), accept=True)


def test_a_new_objective_that_ended_at_nan_has_diverged(drive):
    script = printing(lambda job: f"epoch 1 loss: 0.5 val_acc: {'nan' if job.number else 0.5}\n")
    drive(script, space={"x": [1, 2]})
    stored = drive(script, space={"x": [1, 2]}, objective=objective("val_acc"), accept=True)
    assert [record.outcome for record in stored.records] == ["complete", "diverged"]


def test_a_series_stays_the_same_when_other_sources_are_added(drive, tmp_path):
    script = printing(lambda job: f"epoch 1 val_loss: 9 val_acc: {x_of(job)}\n")
    files = {"metrics": {"files": [str(tmp_path / "other.csv")]}, "accept": True}
    drive(script, objective=objective("val_acc"), budget={"trials": 2})
    stored = drive(script, objective=objective("val_acc"), **files)
    assert (stored.series, values(stored)) == ("valid/acc/console", {1: 1, 2: 2, 3: 3, 4: 4})
    assert add_old_run(drive, "Namespace(x=9)\nepoch 1 val_loss: 9 val_acc: 0.25\n").value == 0.25
    assert list(values(drive(script, objective=objective("val_loss"), **files)).values()) == [9] * 5


def test_an_accepted_change_that_renames_the_series_stops_the_sweep(drive):
    drive(printing(lambda job: "train auc: 0.9\n"), objective=objective("auc"), budget={"trials": 1})
    with pytest.raises(SpecError, match="train/auc, test/auc"):
        drive(printing(lambda job: "test auc: 0.7\n"), objective=objective("auc"), env={"A": "1"}, accept=True)
    assert len(drive.stored().records) == 2


def test_an_accepted_change_that_breaks_the_command_does_not_use_up_the_budget(drive):
    space = {"x": list(range(20))}
    drive(space=space, budget={"trials": 2})
    with pytest.raises(SweepError, match=r"first trials since the change(.|\n)*so it goes"):
        drive(failing("crashed"), space=space, env={"A": "1"}, accept=True)
    assert len(values(drive(space=space, env={"A": "1"}))) == 17


def test_a_continued_sweep_gets_past_three_bad_cells(drive):
    def script(job):
        return failing("crashed")(job) if 2 <= job.number <= 4 else completing(job, 1.0)

    drive(script, space={"x": list(range(8))}, budget={"trials": 2})
    assert len(values(drive(script, space={"x": list(range(8))}))) == 5


def test_a_trainer_whose_series_is_not_that_of_the_imported_runs_can_be_chosen(drive):
    script = printing(lambda job: "epoch 1 eval_loss: 0.5\n")
    drive(script, objective=objective("val_loss"), stop=lambda: "at once")
    add_old_run(drive, "Namespace(x=9)\nepoch 1 val_loss: 0.25\n")
    with pytest.raises(SpecError, match="valid/loss, eval/loss"):
        drive(script, objective=objective("val_loss"))
    assert list(values(drive(script, objective=objective("eval/loss")))) == [1, 2, 3, 4]


def test_a_trial_keeps_the_fixed_value_that_it_ran_with(drive):
    def run(wd, x):
        return drive(command="echo ${wd} ${x}", space={"wd": wd, "x": x}, accept=True)

    run(0.0, [1])
    stored = run(0.5, [1, 2])
    findings = Findings(stored.sweep, stored.records)
    assert "wd: 0.0" in Reproducer(stored.sweep, stored.folder).snippets(findings.best)[0]
    assert "Trial 0 ran before the sweep was edited, with wd=0." in findings.warnings
    cells = [(record.params["wd"], record.params["x"]) for record in run([0.5, 1.0], [1, 2]).records]
    assert (cells[:2], sorted(cells[2:])) == ([(0.0, 1), (0.5, 2)], [(0.5, 1), (1.0, 1), (1.0, 2)])


def test_the_base_value_of_a_conditional_parameter_is_a_fixed_value(drive, tmp_path):
    def run(momentum):
        (tmp_path / "nets.yaml").write_text(f"a: &a {{lr: 0.1, momentum: {momentum}}}\nb: {{<<: *a, lr: 0.2}}\n")
        space = {"x": [1, 2], "momentum": {"choices": [0.1], "when": "x > 1"}}
        drive(command="echo ${sweep.config} ${sweep.variant} ${x}", variants="nets.yaml", derive=[], space=space)

    run(0.5)
    with pytest.raises(SpecError, match=r"base config: momentum: 0\.5 -> 0\.9"):
        run(0.9)


def test_a_resumed_trials_observations_are_listed_once(drive):
    def script(job):
        if job.number == 0:
            list(printing(lambda job: "loss: 0.5\n")(job))
            return iter([Finished(0, "interrupted", lost=True)])
        return completing(job, 0.5)

    drive(script, on_retry="resume")
    assert list(sweeps.load(drive.folder).curves()["trial"]) == [1]


def test_an_edited_pattern_scores_the_old_logs_again(drive):
    script = printing(lambda job: f"<{x_of(job)}|{10 * x_of(job)}>\n")
    first, second = ({"patterns": [regex]} for regex in (r"<(?P<gain>[\d.]+)", r"(?P<gain>[\d.]+)>"))
    keys = {"objective": objective("gain"), "space": {"x": [1, 2]}}
    assert values(drive(script, metrics=first, **keys)) == {1: 1, 2: 2}
    stored = drive(script, metrics=second, accept=True, **keys)
    assert values(stored) == {1: 10, 2: 20}
    for record in stored.records:
        assert [seen.value for seen in stored.observations(record) if seen.series == "gain"] == [record.value]
        assert record.metrics["gain"] == record.value
    assert len(list(drive.folder.glob(f"backups/*/trials/*/{METRICS_FILE}"))) == 2


def test_an_edit_that_would_leave_no_result_is_refused(drive):
    script = printing(lambda job: "loss: 0.5\n")
    before = drive(script).records
    with pytest.raises(SpecError, match="No stored trial has the metric 'gain'"):
        drive(script, objective=objective("gain"), metrics={"patterns": ["gain (?P<gain>.+)"]}, accept=True)
    assert drive.stored().records == before


@pytest.mark.parametrize(("outcome", "cure"), [("timeout", {"timeout": "2h"}), ("oom", {"resources": {"cpus": 2}})])
def test_trials_that_all_failed_run_again_once_the_cause_is_edited(drive, outcome, cure):
    drive(failing(outcome))
    assert values(drive(pruner="median")) == {}
    assert values(drive(**cure)) == {1: 1, 2: 2, 3: 3, 4: 4}


def test_a_broken_start_is_mended_without_losing_imported_runs(drive):
    with pytest.raises(SweepError):
        drive(failing("crashed"))
    add_old_run(drive, "Namespace(x=9)\nepoch 1 loss: 0.25\n")
    with pytest.raises(SweepError):
        drive(failing("crashed"), budget={"trials": 4})
    stored = drive(command="echo mended ${x}", budget={"trials": 4})
    assert values(stored) == {9: 0.25, 1: 1, 2: 2, 3: 3, 4: 4}
    assert [record.outcome for record in stored.records[1:4]] == ["crashed"] * 3


def test_a_trial_that_a_new_constraint_forbids_cannot_win(drive):
    drive()
    stored = drive(constraints=["x > 1"], repeats=2)
    findings = Findings(stored.sweep, stored.records)
    assert [(best.params, best.n) for best in findings.best] == [({"x": 2}, 2)]
    assert any("break a constraint" in warning for warning in findings.warnings)


def test_another_workdir_is_pointed_out(drive, tmp_path):
    sweep = drive().sweep
    with open_writer(drive.folder, sweep.model_copy(update={"workdir": str(tmp_path / "fork")})) as writer:
        assert [str(tmp_path / "fork") in note for note in writer.notes] == [True]


def test_a_winners_command_follows_the_results_and_keeps_its_other_paths(drive, tmp_path):
    stored = drive(command=["echo", "/data/a:${sweep.trial_dir}/b,/c/trials/0000", "${x}"])
    line = Reproducer(stored.sweep, tmp_path / "moved").command(stored.records[0])
    assert f" /data/a:{tmp_path}/moved/reruns/0000-1/b,/c/trials/0000 " in line


@pytest.mark.parametrize(("evidence", "apart"), [(Evidence(), ("loss/2",)), (Evidence(files=0), ())], ids=["v1", "v2"])
def test_only_a_sweep_of_the_first_release_keeps_later_stages_apart(drive, evidence, apart):
    def staged(job):
        yield Finished(job.number, "complete", 0.5, 2.0, ("loss",), {"loss": 2.0, "loss/2": 1.0}, evidence=evidence)

    drive(staged, budget={"trials": 1})
    drive(staged, budget={"trials": 2})
    assert [job.kept_apart for job in drive.backend.jobs] == [apart]
