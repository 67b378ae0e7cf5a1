import json
import math
from pathlib import Path

import pytest

from sweeps import SpecError, SweepError
from sweeps.analysis.doubts import Doubt
from sweeps.api.options import Options
from sweeps.api.planning import estimate
from sweeps.controller.reporter import status_of
from sweeps.controller.status import Status
from sweeps.core.events import Finished, Point, Progress
from sweeps.sweep_file.load import load_spec
from tests.controller.conftest import completing, outcomes, x_of


def losing_worker(job):
    yield Finished(job.number, "interrupted", cause="the worker died", lost=True)


def crashing(job):
    yield Finished(job.number, "crashed", cause="exit status 1")


def endless(job):
    while True:
        yield 0.1


def test_a_lost_trial_runs_again_first_and_costs_no_budget(drive):
    stored = drive(lambda o: losing_worker(o) if o.number == 1 else completing(o, 1.0), budget={"trials": 3})
    assert outcomes(stored) == ["complete", "interrupted", "complete", "complete"]
    lost, rerun = stored.records[1:3]
    assert (rerun.retry_of, rerun.params) == (1, lost.params)
    assert rerun.folder != lost.folder
    assert rerun.variant != lost.variant


def test_retries_run_out(drive):
    stored = drive(lambda o: losing_worker(o) if x_of(o) == 2 else completing(o, 1.0), retries=1)
    unlucky = [record for record in stored.records if record.params["x"] == 2]
    assert [record.abandoned for record in unlucky] == [False, True]
    assert outcomes(stored).count("complete") == 3


def test_a_worker_that_goes_down_with_the_controller_uses_no_retry(drive):
    signals = []

    def script(job):
        signals.append("received SIGTERM")
        yield from losing_worker(job)

    (record,) = drive(script, stop=lambda: next(iter(signals), None), retries=0).records
    assert (record.outcome, record.losses, record.abandoned) == ("interrupted", 0, False)


def test_resuming_keeps_the_folder_and_the_variant(drive):
    stored = drive(lambda o: losing_worker(o) if o.number == 0 else completing(o, 1.0), on_retry="resume")
    lost, rerun = stored.records[:2]
    assert (rerun.folder, rerun.variant) == (lost.folder, lost.variant)
    assert [job.resume for job in drive.backend.jobs[:3]] == [False, True, False]


def test_later_trials_must_have_the_series_that_the_first_resolved_to(drive):
    stored = drive(lambda o: completing(o, 1.0, "train/loss" if o.number == 1 else "test/loss"), slots=2)
    assert stored.series == "test/loss"
    assert outcomes(stored) == ["complete", "no_metric", "complete", "complete"]
    assert stored.records[1].value is None
    assert all(map(math.isnan, stored.study.trials[1].intermediate_values.values()))
    assert drive.backend.jobs[-1].series == "test/loss"


def test_a_crash_does_not_decide_the_series(drive):
    def script(job):
        if job.number == 0:
            yield Progress(0, "train/loss", (Point(0, 0.1),))
            yield Finished(0, "crashed", value=0.1, matches=("train/loss",))
        yield from completing(job, 1.0, "test/loss")

    stored = drive(script)
    assert (stored.series, stored.records[0].value) == ("test/loss", None)


def test_a_sweep_whose_first_three_trials_crash_stops_and_later_starts_afresh(drive):
    with pytest.raises(SweepError, match="exit status 1"):
        drive(crashing)
    assert outcomes(drive.stored()) == ["crashed"] * 3
    assert outcomes(drive()) == ["complete"] * 4
    assert len(list(drive.folder.glob("backups/*/study.log"))) == 1


def test_quick_crashes_do_not_stop_a_sweep_whose_first_trial_is_still_running(drive):
    def script(job):
        if job.number == 0:
            yield 10
            yield from completing(job, 1.0)
        yield from crashing(job)

    assert outcomes(drive(script, slots=2)) == ["complete", "crashed", "crashed", "crashed"]


def test_the_time_budget_ends_running_trials_and_is_a_total(drive):
    def script(job):
        return endless(job) if job.number else completing(job, 1.0)

    keys = {"budget": {"time": "2s"}}
    stored = drive(script, **keys)
    assert (outcomes(stored), stored.ending) == (["complete", "interrupted"], "finished")
    assert len(drive(script, **keys).records) == 2
    assert outcomes(drive(budget={"time": "1h"})).count("complete") == 4


def test_no_trial_starts_that_the_gpu_hours_cannot_pay_for(drive):
    keys = {"gpus": True, "resources": {"gpus": 2}, "budget": {"gpu_hours": 2.5 / 3600}}
    assert outcomes(drive(**keys)) == ["complete"] * 2  # each takes 0.5 s on two GPUs
    assert len(drive(**keys).records) == 2


def test_gpu_hours_alone_cannot_limit_a_sweep_without_gpus(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "{command: 'echo ${x}', space: {x: {low: 0.1, high: 1.0}}, objective: {metric: loss, goal: minimize},"
        " budget: {gpu_hours: 1}}"
    )
    assert "never run out" in cli("run", "s.yaml", status=2, env={"CUDA_VISIBLE_DEVICES": ""}).stderr


def test_no_trial_starts_on_a_disk_that_is_too_full(drive):
    with pytest.raises(SweepError, match=r"disk\.min_free"):
        drive(disk={"min_free": "1000000 GB"})
    assert drive.stored().records == []


def test_bulky_files_stay_only_with_each_groups_best_and_nothing_outside_is_touched(drive, tmp_path):
    outside = tmp_path / "data"
    outside.mkdir()
    (outside / "big").write_bytes(bytes(5000))

    def script(job):
        folder = Path(job.folder)
        (folder / "deep").mkdir(parents=True)
        for name, size in (("deep/weights", 5000), ("output.txt", 5000), ("notes", 10)):
            (folder / name).write_bytes(bytes(size))
        (folder / "data").symlink_to(outside)
        (folder / "link").symlink_to(outside / "big")
        return completing(job, x_of(job))

    space = {"g": ["a", "b"], "x": [2, 1, 3]}
    disk = {"keep_best": 1, "bulky": "1 KB"}
    stored = drive(script, command="echo ${g} ${x}", space=space, compare=["g"], disk=disk)
    kept = [record.params for record in stored.records if (drive.folder / record.folder / "deep/weights").exists()]
    assert sorted(kept, key=str) == [{"g": "a", "x": 1}, {"g": "b", "x": 1}]
    for name in ("output.txt", "notes", "link", "data/big"):
        assert len(list(drive.folder.glob(f"trials/*/{name}"))) == 6


def test_a_lucky_repeat_does_not_cost_the_winner_its_files(drive):
    stored = drive(saving(lambda job: x_of(job) - (job.number >= 4)), repeats=2, disk={"keep_best": 1, "bulky": "1 KB"})
    assert [record.kind for record in stored.records].count("repeat") == 2
    kept = with_weights(drive)
    assert [(record.kind, record.params) for record in kept] == [("search", {"x": 1})]


def test_an_ambiguous_metric_is_bad_input(drive):
    def script(job):
        yield Finished(job.number, "no_metric", matches=("train/loss", "valid/loss"))

    with pytest.raises(SpecError, match="train/loss, valid/loss"):
        drive(script)
    assert len(drive.stored().records) == 1


def test_a_blameless_interruption_uses_no_retry(drive):
    def script(job):
        if job.number < 3:
            yield Finished(job.number, "interrupted", cause="pre-empted", lost=True, blameless=True)
        yield from completing(job, 1.0)

    assert outcomes(drive(script, retries=0)) == ["interrupted"] * 3 + ["complete"] * 4


def test_a_trial_that_died_at_once_does_not_shorten_the_time_left(drive, monkeypatch):
    monkeypatch.setattr("sweeps.controller.loop.POLL_SECONDS", 1e-9)

    def script(job):
        if job.number == 0:
            yield from crashing(job)
        yield 20
        yield Finished(job.number, "complete", value=job.number, matches=("loss",))

    drive(script)
    left = {status.done: status.seconds_left for status in reversed(drive.listener.statuses)}
    assert left == {0: None, 1: None, 2: 40, 3: 20, 4: 0}


def test_the_saved_status_is_what_the_journal_says_until_the_journal_changes(drive):
    stored = drive(lambda job: crashing(job) if job.number == 1 else completing(job, x_of(job)))
    saved, computed = Status.saved(drive.folder), status_of(stored)
    assert saved.to_json() == computed.to_json()
    assert (saved.state, saved.outcomes) == ("finished", {"complete": 3, "crashed": 1})
    assert [(record.params, value) for record, value in saved.best] == [({"x": 1}, 1.0)]
    assert saved.failures[0].cause == "exit status 1"
    journal = drive.folder / "study.log"
    journal.write_bytes(journal.read_bytes()[:-500])
    assert Status.saved(drive.folder) is None


@pytest.fixture
def doubting(monkeypatch):
    def find(sweep, records, finished):
        return [Doubt("planted", "It looks odd.")] * (sum(one.outcome == "complete" for one in records) >= 2)

    monkeypatch.setattr("sweeps.controller.reporter.find_doubts", find)


def test_a_doubt_stops_the_sweep_only_if_the_file_asks(drive, doubting):
    with pytest.raises(SweepError, match="It looks odd"):
        drive(on_doubt="stop")
    assert (outcomes(drive.stored()), drive.stored().ending) == (["complete"] * 2, "stopped")
    assert outcomes(drive()) == ["complete"] * 4
    assert drive.listener.said.count("It looks odd.") == 1


def test_notify_hears_of_the_first_doubt_and_of_the_end(drive, doubting, tmp_path):
    drive(notify=["sh", "-c", 'cat > "$(mktemp heard.XXXXXX)"'])
    heard = [json.loads(path.read_text()) for path in tmp_path.glob("heard.*")]
    assert sorted((one["done"], one["state"], len(one["doubts"])) for one in heard) == [
        (2, "running", 1),
        (4, "finished", 1),
    ]


def test_a_notify_that_fails_is_only_a_warning(drive):
    assert drive(notify=["sh", "-c", "echo no mail >&2; exit 3"]).ending == "finished"
    assert "notify exited with status 3: no mail" in drive.listener.said


def saving(value_of):
    def script(job):
        Path(job.folder).mkdir(parents=True)
        Path(job.folder, "weights").write_bytes(bytes(5000))
        return completing(job, value_of(job))

    return script


def with_weights(drive):
    return [record for record in drive.stored().records if (drive.folder / record.folder / "weights").exists()]


def test_no_result_loses_its_files_while_there_is_a_doubt(drive, doubting):
    drive(saving(x_of), disk={"keep_best": 1, "bulky": "1 KB"})
    assert len(with_weights(drive)) == 4


def test_the_setting_with_the_best_mean_keeps_its_files(drive):
    values = {(1, 0): 0.0, (1, 1): 9.0, (2, 0): 2.0, (2, 1): 2.5}
    keys = {"command": "echo ${sweep.seed} ${x}", "space": {"x": [1, 2]}, "seeds": 2}
    drive(saving(lambda job: values[x_of(job), int(job.command[1])]), disk={"keep_best": 1, "bulky": "1 KB"}, **keys)
    assert [record.params for record in with_weights(drive)] == [{"x": 2}]


def test_a_setting_with_a_failed_seed_does_not_cost_the_winner_its_files(drive):
    def script(job):
        return crashing(job) if job.command[1:] == ("0", "2") else saving(lambda _: x_of(job) % 2 * x_of(job))(job)

    space = {"seed": [0, 1, 2], "x": [1, 2, 3]}
    drive(script, command="echo ${seed} ${x}", space=space, disk={"keep_best": 1, "bulky": "1 KB"})
    assert {"x": 1, "seed": 0} in [record.params for record in with_weights(drive)]


def test_a_trial_that_continues_counts_the_time_of_its_earlier_run(drive):
    def script(job):
        yield 90 if job.number == 0 else 10
        yield from losing_worker(job) if job.number == 0 else ()
        yield Finished(job.number, "complete", value=1.0, matches=("loss",))

    assert drive(script, resume=True).records[1].seconds == 100


def test_no_checkpoint_goes_on_after_an_accepted_change(drive):
    def stop():
        return "enough" if len(drive.backend.jobs) == 2 else None

    keys = {"command": "echo ${wd} ${x}", "resume": True}
    drive(stop=stop, space={"wd": 0.1, "x": [1, 2]}, **keys)
    _, stopped, again = drive(space={"wd": 0.9, "x": [1, 2]}, accept=True, **keys).records
    assert (again.retry_of, again.folder == stopped.folder) == (1, False)


def test_no_result_loses_its_files_to_a_misspelt_requirement(drive):
    with pytest.raises(SpecError, match="No trial has a value"):
        drive(saving(x_of), require=["accc > 0.5"], disk={"keep_best": 1, "bulky": "1 KB"})
    assert len(with_weights(drive)) == 3


def test_a_sweep_that_is_out_of_patience_has_nothing_left_to_cost(drive):
    drive(budget={"patience": 1})
    options = Options(results=drive.folder.parent)
    assert len(drive.stored().records) < 4 and estimate(load_spec(drive.keys), options)["seconds"] == 0
