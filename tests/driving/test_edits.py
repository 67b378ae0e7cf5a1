"""A sweep that is taken up again after its file was mended or changed."""

from pathlib import Path

import pytest

from sweeps import SpecError, SweepError
from sweeps.analysis.findings import Findings
from sweeps.analysis.reproduce import Reproducer
from sweeps.events import METRICS_FILE, OUTPUT_FILE, Finished
from sweeps.execution.scoring import Scoreboard
from sweeps.importing import add_runs, read_runs
from sweeps.scraping import Reader, append_observations
from sweeps.spec.load import Loaded
from sweeps.store import open_writer
from tests.driving.conftest import completing, x_of


def printing(text_of):
    """Trials that print a text, which is scraped and scored as on a worker."""

    def script(order):
        text, reader = text_of(order).encode(), Reader((), order.patterns)
        observations = [*reader.feed(text, 1), *reader.close()]
        Path(order.folder).mkdir(parents=True)
        Path(order.folder, OUTPUT_FILE).write_bytes(text)
        with Path(order.folder, METRICS_FILE).open("w") as file:
            append_observations(file, observations)
        board = Scoreboard(order.number, order.goal, reader, observations)
        outcome = "complete" if len(board.matches) == 1 else "no_metric"
        yield Finished(order.number, outcome, 0.5, board.value, board.matches, board.last_values)

    return script


def failing(outcome):
    return lambda order: iter([Finished(order.number, outcome, cause="so it goes")])


def values(stored):
    return {record.params["x"]: record.value for record in stored.records if record.outcome == "complete"}


def objective(metric):
    return {"metric": metric, "goal": "maximize"}


def test_a_first_trial_that_skipped_its_test_phase_does_not_settle_the_series(drive):
    script = printing(lambda order: "train auc: 0.99\n" + ("test auc: 0.7\n" if order.number else ""))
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
    script = printing(lambda order: "train auc: 0.99\n" + ("auc: 0.7\n" if order.number else ""))
    with pytest.raises(SpecError, match="several series"):
        drive(script, objective=objective("auc"))
    stored = drive(script, objective=objective("auc"), accept=True)
    assert [record.value for record in stored.records] == [None, 0.7, 0.7, 0.7]


def test_a_stray_line_of_the_same_phase_stops_nothing(drive):
    usual = "epoch 1 val acc: 0.5\nepoch 2 val acc: 0.6\n"
    script = printing(lambda order: usual + ("[ema] val acc: 0.1, val f1: 0.2\n" if order.number == 2 else ""))
    stored = drive(script, objective=objective("acc"))
    assert len([name for name in stored.records[2].metrics if "acc" in name]) == 2
    assert [record.value for record in stored.records] == [0.6] * 4


def test_an_edited_pattern_scores_the_old_logs_again(drive):
    script = printing(lambda order: f"<{x_of(order)}|{10 * x_of(order)}>\n")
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
    script = printing(lambda order: "loss: 0.5\n")
    before = drive(script).records
    with pytest.raises(SpecError, match="No stored trial has the metric 'gain'"):
        drive(script, objective=objective("gain"), metrics={"patterns": ["gain (?P<gain>.+)"]}, accept=True)
    assert drive.stored().records == before


@pytest.mark.parametrize(("outcome", "cure"), [("timeout", {"timeout": "2h"}), ("oom", {"resources": {"cpus": 2}})])
def test_trials_that_all_failed_run_again_once_the_cause_is_edited(drive, outcome, cure):
    drive(failing(outcome))
    assert values(drive(pruner="median")) == {}
    assert values(drive(**cure)) == {1: 1, 2: 2, 3: 3, 4: 4}


def test_a_broken_start_is_mended_without_losing_imported_runs(drive, tmp_path):
    with pytest.raises(SweepError):
        drive(failing("crashed"))
    (tmp_path / "old.log").write_text("Namespace(x=9)\nepoch 1 loss: 0.25\n")
    loaded = Loaded(drive.stored().sweep, None, [], None)
    with open_writer(drive.folder, loaded.sweep) as writer:
        add_runs(loaded, writer, read_runs(loaded, [tmp_path / "old.log"]))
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
    assert f" /data/a:{tmp_path}/moved/trials/0000/b,/c/trials/0000 " in line
