"""A paused trial keeps its number, its folder and its curve."""

from optuna.trial import TrialState

from sweeps.core.trial import Proposal
from sweeps.execution.replay_backend import Recording, recorded
from sweeps.search import Search
from tests.controller.conftest import outcomes, x_of


class TakingUp(Search):
    """Runs one epoch of each cell, then the rest of x = 2."""

    def __init__(self, sweep, records):
        super().__init__(sweep, records)
        self.records = records

    def propose(self, affordable=None):
        if len(self.records) < 4:
            return Proposal({"x": len(self.records) + 1}, stop_at=1)
        return Proposal({"x": 2}, resumes=1) if self.records[1].outcome == "paused" else None

    def may_resume(self, record):
        return record.params["x"] != 4


def trainer():
    return recorded(lambda job: Recording([x_of(job) + 2, x_of(job) + 1, x_of(job)], seconds=10, startup=3))


def test_users_see_one_trial_with_one_curve(drive):
    stored = drive(trainer(), scheduler=TakingUp, resume=True)
    assert outcomes(stored) == ["pruned", "complete", "pruned", "pruned"]
    record, trial = stored.records[1], stored.study.trials[1]
    assert (record.pauses, record.seconds, [point.epoch for point in record.curve]) == (1, 36, [1, 2, 3])
    assert (trial.state, trial.intermediate_values) == (TrialState.COMPLETE, {0: 4, 1: 3, 2: 2})
    first, second = (job for job in drive.backend.jobs if job.number == 1)
    assert (first.folder, first.resume, second.resume, second.stop_at) == (second.folder, False, True, None)


def test_paused_trials_wait_for_the_next_run(drive):
    script = trainer()

    def stop():
        return "enough" if drive.backend.clock() >= 4 * 13 and not drive.backend.devices else None

    stored = drive(script, scheduler=TakingUp, resume=True, stop=stop)
    assert outcomes(stored) == ["paused"] * 3 + ["pruned"]
    assert stored.study.trials[1].state == TrialState.WAITING
    assert [point.value for point in drive(script, scheduler=TakingUp, resume=True).records[1].curve] == [4, 3, 2]


def test_each_stretch_counts_once_towards_the_gpu_hours(drive):
    keys = {"scheduler": TakingUp, "resume": True, "gpus": True, "budget": {"gpu_hours": (4 * 13 + 24) / 3600}}
    assert outcomes(drive(trainer(), **keys))[1] == "complete"
