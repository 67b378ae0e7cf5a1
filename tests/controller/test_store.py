import shutil
from pathlib import Path

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

import sweeps
from sweeps import SpecError
from sweeps.core.job import METRICS_FILE
from sweeps.metrics import Observation, append_observations
from tests.controller.conftest import cells, completing, x_of


def stock_study(folder):
    return optuna.load_study(study_name="s", storage=JournalStorage(JournalFileBackend(str(folder / "study.log"))))


def test_stock_optuna_reads_the_study_wherever_it_is_moved(drive, tmp_path):
    drive()
    moved = Path(shutil.move(drive.folder, tmp_path / "elsewhere"))
    best = stock_study(moved).best_trial
    assert (best.params, best.value, best.intermediate_values) == ({"x": 1}, 1.0, {0: 2.0, 1: 1.0})
    assert best.user_attrs.items() >= {"outcome": "complete", "command": "echo 1", "duration": 0.5, "loss": 1}.items()
    assert len(sweeps.load(moved).trials()) == 4


def test_a_controller_that_died_at_any_byte_of_the_journal_loses_nothing(drive):
    drive()
    journal = drive.folder / "study.log"
    whole = journal.read_bytes()
    (drive.folder / "study.log.lock").symlink_to(journal)
    for size in range(0, len(whole), len(whole) // 40):
        journal.write_bytes(whole[:size])
        finished = [record.number for record in drive.stored().records if record.outcome == "complete"]
        stored = drive()
        assert cells(stored) == [1, 2, 3, 4]
        assert len(drive.backend.jobs) == 4 - len(finished)
        assert not stock_study(drive.folder).get_trials(states=[TrialState.RUNNING])


@pytest.mark.parametrize("edited", [[4, 3, 9], [2.5, 1], {"low": 3, "high": 6}])
def test_an_edited_space_migrates_with_a_backup(drive, edited):
    before = drive().records
    original = (drive.folder / "study.log").read_bytes()
    stored = drive(space={"x": edited})
    wanted = edited if isinstance(edited, list) else [3, 4, 5, 6]
    assert stored.records[:4] == before
    assert cells(stored) == sorted({1, 2, 3, 4, *wanted})
    assert [path.read_bytes() for path in drive.folder.glob("backups/*/study.log")] == [original]
    assert len({str(trial.distributions) for trial in stock_study(drive.folder).trials}) == 1


@pytest.mark.parametrize(
    ("edit", "difference"),
    [
        ({"objective": {"metric": "loss", "goal": "maximize"}}, "objective.goal: 'minimize' -> 'maximize'"),
        ({"command": "echo -n ${x}"}, "command: echo ${x} -> echo -n ${x}"),
        ({"metrics": {"patterns": ["=(?P<loss>.+)"]}}, "metrics.patterns: [] -> ['=(?P<loss>.+)']"),
        ({"metrics": {"files": ["log.csv"]}}, "metrics.files: [] -> ['log.csv']"),
        ({"env": {"A": "1"}}, "env.A: (absent) -> '1'"),
        ({"command": "echo ${y}", "space": {"y": [1]}}, "space.y: (absent) -> searched"),
    ],
)
def test_an_incomparable_change_is_refused_with_the_difference(drive, edit, difference):
    drive()
    files = {path: path.read_bytes() for path in (drive.folder / "study.log", drive.folder / "sweep.yaml")}
    with pytest.raises(SpecError) as refusal:
        drive(**edit)
    assert difference in str(refusal.value)
    assert {path: path.read_bytes() for path in files} == files


def test_free_changes_need_no_migration(drive):
    drive(budget={"trials": 2})
    stored = drive(budget={"trials": 3}, timeout="1h", pruner="median", resources={"cpus": 1})
    assert len(stored.records) == 3
    assert not (drive.folder / "backups").exists()


def test_an_accepted_objective_scores_the_old_trials_again(drive):
    def script(job):
        Path(job.folder).mkdir(parents=True)
        with Path(job.folder, METRICS_FILE).open("w") as file:
            append_observations(file, [Observation("loss", x_of(job) + extra, None, None, None) for extra in (1, 0)])
        return completing(job, x_of(job))

    drive(script)
    drive(objective={"metric": "loss", "goal": "maximize", "aggregate": "best"}, accept=True)
    best = stock_study(drive.folder).best_trial
    assert (best.params, best.value) == ({"x": 4}, 5.0)


def test_a_newly_searched_key_had_its_fixed_value(drive):
    command = "echo ${y} ${x}"
    drive(command=command, space={"x": [1, 2], "y": 5})
    stored = drive(command=command, space={"x": [1, 2], "y": [5, 6]}, accept=True)
    assert [record.params["y"] for record in stored.records] == [5, 5, 6, 6]


def test_a_newer_format_is_refused(drive):
    drive()
    definition = drive.folder / "sweep.yaml"
    definition.write_text(definition.read_text().replace("format_version: 2", "format_version: 3"))
    for attempt in (drive, drive.stored):
        with pytest.raises(SpecError, match=r"format version 3.*Upgrade"):
            attempt()


def test_a_users_own_sweep_yaml_is_never_overwritten(drive):
    drive.folder.mkdir()
    (drive.folder / "sweep.yaml").write_text("mine: 1\n")
    with pytest.raises(SpecError, match="no format_version"):
        drive()
    assert [path.name for path in drive.folder.iterdir()] == ["sweep.yaml"]


def test_a_users_own_artifacts_are_never_taken_over(drive):
    (drive.folder / "artifacts").mkdir(parents=True)
    with pytest.raises(SpecError, match="artifacts is not a sweep's"):
        drive()
    assert [path.name for path in drive.folder.iterdir()] == ["artifacts"]


def test_a_choice_with_numbers_for_keys_runs_once(drive):
    for expected in (2, 0):
        stored = drive(lambda job: completing(job, 1.0), space={"x": [{0: 1.0, 1: 1.0}, {0: 1.0, 1: 5.0}]})
        assert len(drive.backend.jobs) == expected
    assert {0: 1.0, 1: 5.0} in [record.params["x"] for record in stored.records]


def test_a_stock_writer_cannot_derail_a_running_sweep(drive):
    def script(job):
        if job.number == 0:
            study = stock_study(drive.folder)
            study.tell(0, -100.0)
            study.enqueue_trial({"x": 1})
        return completing(job, x_of(job))

    drive(script)
    stored = drive()
    assert cells(stored) == [1, 2, 3, 4]
    assert min(record.value for record in stored.records if record.value is not None) == 1.0


def test_choices_that_optuna_cannot_hold_keep_their_values(drive):
    choices = [[64, 64], None, "a", 0.5]
    stored = drive(lambda job: completing(job, 1.0), space={"x": choices})
    assert sorted((record.params["x"] for record in stored.records), key=choices.index) == choices
    assert "[64, 64]" in [trial.params["x"] for trial in stock_study(drive.folder).trials]
