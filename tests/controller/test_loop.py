import math
from pathlib import Path

import pytest

from sweeps import SpecError, SweepError
from sweeps.core.events import Finished, Point, Progress
from tests.controller.conftest import completing, x_of


def outcomes(stored):
    return [record.outcome for record in stored.records]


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


def test_a_worker_that_goes_down_with_the_driver_uses_no_retry(drive):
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
    def script(job):
        Path(job.folder).mkdir(parents=True)
        Path(job.folder, "weights").write_bytes(bytes(5000))
        return completing(job, x_of(job) - (job.number >= 4))

    stored = drive(script, repeats=2, disk={"keep_best": 1, "bulky": "1 KB"})
    assert [record.kind for record in stored.records].count("repeat") == 2
    kept = [record for record in stored.records if (drive.folder / record.folder / "weights").exists()]
    assert [(record.kind, record.params) for record in kept] == [("search", {"x": 1})]


def test_an_ambiguous_metric_is_bad_input(drive):
    def script(job):
        yield Finished(job.number, "no_metric", matches=("train/loss", "valid/loss"))

    with pytest.raises(SpecError, match="train/loss, valid/loss"):
        drive(script)
    assert len(drive.stored().records) == 1
