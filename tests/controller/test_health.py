"""A machine's fault is never the setting's."""

import pytest

from sweeps import SweepError
from sweeps.controller.retries import retry_failed
from sweeps.core.events import Finished, Point, Progress
from sweeps.history.opening import open_writer
from tests.controller.conftest import cells, completing, outcomes, x_of

TWENTY = {"space": {"x": list(range(20))}}


def slowly(job):
    yield 60
    yield from completing(job, x_of(job))


def failing(job, outcome="crashed"):
    yield 1
    yield Finished(job.number, outcome, cause="so it goes")


@pytest.mark.parametrize("bad", range(4))
@pytest.mark.parametrize("outcome", ["crashed", "oom"])
def test_a_gpu_on_which_everything_fails_is_set_aside_and_costs_nothing(drive, bad, outcome):
    def script(job):
        return failing(job, outcome) if drive.backend.devices[job.number] == bad else slowly(job)

    stored = drive(script, slots=4, gpus=True, budget={"trials": 20}, **TWENTY)
    assert cells(stored) == list(range(20))
    assert not any(record.costs_budget for record in stored.records if record.outcome == outcome)
    assert any(f"GPU {bad} of replay" in said and "set aside" in said for said in drive.listener.said)


@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize("slots", [1, 3])
def test_an_outage_stops_the_sweep_and_its_trials_run_again(drive, slots, gpus):
    with pytest.raises(SweepError, match=r"which worked before: so it goes"):
        drive(lambda job: failing(job) if job.number >= 5 else slowly(job), slots=slots, gpus=gpus, **TWENTY)
    assert {record.outcome for record in drive.stored().records if record.costs_budget} == {"complete"}
    assert cells(drive(**TWENTY)) == list(range(20))


@pytest.mark.parametrize("slots", [1, 3])
def test_settings_that_fail_everywhere_stay_failed_and_cost_few_control_runs(drive, slots):
    stored = drive(lambda job: failing(job) if x_of(job) >= 4 else slowly(job), slots=slots, gpus=True, **TWENTY)
    assert sorted(outcomes(stored)) == ["complete"] * 4 + ["crashed"] * 16
    assert all(record.costs_budget for record in stored.records)
    assert 1 <= len(drive.backend.jobs) - 20 <= 4
    assert not list(drive.folder.glob("checks/*/*"))


def test_a_control_run_goes_only_a_little_further_than_the_failures_did(drive):
    epochs = []

    def script(job):
        for epoch in range(10):
            if epoch == 3 and x_of(job) > 1:
                yield from failing(job)
            yield 1
            epochs.append(job.number)
            yield Progress(job.number, "loss", (Point(epoch, 1.0),))
        yield Finished(job.number, "complete", value=1.0, matches=("loss",))

    drive(script)
    assert epochs.count(drive.backend.jobs[-1].number) == 4
    assert drive.backend.jobs[-1].command == drive.backend.jobs[0].command


def test_failed_trials_can_be_run_again(drive):
    kinds = {2: "crashed", 3: "diverged"}
    stored = drive(
        lambda job: failing(job, kinds[x_of(job)]) if x_of(job) in kinds else slowly(job), budget={"trials": 4}
    )
    with open_writer(drive.folder, stored.sweep) as writer:
        assert retry_failed(writer) == 1
    assert cells(drive(budget={"trials": 4})) == [1, 2, 4]


def test_an_outage_is_noticed_when_no_gpu_has_three_failures(drive):
    with pytest.raises(SweepError, match="which worked before"):
        drive(lambda job: failing(job) if job.number >= 12 else slowly(job), slots=12, gpus=True, **TWENTY)
    assert cells(drive(**TWENTY)) == list(range(20))
