"""`sweep add`, `stop` and `reload`, as the controller takes them."""

import pytest

import sweeps
from sweeps import SpecError
from sweeps.history import opening
from sweeps.store.requests import Mailbox, Request
from tests.controller.conftest import cells, completing, outcomes, x_of
from tests.controller.test_edits import printing


@pytest.fixture
def asking(drive, monkeypatch):
    """Runs a sweep whose trial 1 posts the requests. Returns the sweep and the answers."""
    monkeypatch.setattr("sweeps.controller.loop.POLL_SECONDS", 1e-9)

    def run(*requests, edit=None, **keys):
        mailbox, names = Mailbox(drive.folder), []

        def script(job):
            if job.number == 1:
                drive.keys |= edit or {}
                names.extend(map(mailbox.post, requests))
            yield 10
            yield from completing(job, x_of(job))

        return drive(script, **keys), [mailbox.take_answer(name) for name in names]

    return run


def test_an_added_setting_runs_next_and_once(drive, asking):
    stored, answers = asking(Request("add", {"x": 9}))
    assert [record.params["x"] for record in stored.records][2] == 9
    assert (stored.records[2].kind, answers[0][0]) == ("added", True)
    assert cells(drive()) == [1, 2, 3, 4, 9]


def test_a_controller_killed_before_it_removed_the_request_does_not_add_twice(drive, monkeypatch):
    drive()
    sweeps.add(drive.folder, x=7)
    with monkeypatch.context() as patch:
        patch.setattr(Mailbox, "remove", lambda *_: None)
        drive()
    assert cells(drive()) == [1, 2, 3, 4, 7]
    assert Mailbox(drive.folder).names() == []


def test_a_cancelled_trial_does_not_run_again(drive, asking):
    stored, answers = asking(Request("cancel", trial=1), Request("cancel", trial=0), Request("cancel", trial=50))
    assert outcomes(stored) == outcomes(drive()) == ["complete", "cancelled", "complete", "complete"]
    assert [ok for ok, _ in answers] == [True, False, False]
    assert "ended already" in answers[1][1]


@pytest.mark.parametrize(("action", "second"), [("stop", "interrupted"), ("drain", "complete")])
def test_a_stopped_sweep_continues(drive, asking, action, second):
    stored, _ = asking(Request(action))
    assert (outcomes(stored), stored.ending) == (["complete", second], "stopped")
    assert cells(drive()) == [1, 2, 3, 4]


def test_a_stop_that_was_meant_for_an_earlier_run_is_refused(drive):
    drive(budget={"trials": 1})
    name = Mailbox(drive.folder).post(Request("stop"))
    assert cells(drive()) == [1, 2, 3, 4]
    assert Mailbox(drive.folder).take_answer(name)[0] is False


def test_a_reload_migrates_the_study_under_its_running_trials(drive, asking):
    stored, answers = asking(Request("reload", parallel=3), edit={"space": {"x": [1, 2, 3, 4, 5.5]}}, slots=2)
    assert (answers[0][0], outcomes(stored)) == (True, ["complete"] * 5)
    assert sorted(trial.value for trial in stored.study.trials) == [1, 2, 3, 4, 5.5]


def test_a_reload_changes_the_budget(asking):
    assert len(asking(Request("reload", trials=3))[0].records) == 3


@pytest.mark.parametrize(("edit", "cause"), [({"command": "echo -n ${x}"}, "command: echo"), ({"spaec": 1}, "spaec")])
def test_a_reload_that_cannot_be_taken_changes_nothing(asking, edit, cause):
    stored, [(ok, reason)] = asking(Request("reload"), edit=edit)
    assert (ok, cause in reason, cells(stored)) == (False, True, [1, 2, 3, 4])


SPACE = {"opt": ["sgd", "adam"], "beta": {"choices": [0.9, 0.99], "when": "opt == 'adam'"}, "n": [8, 16], "x": [1, 2]}


@pytest.fixture
def tuned(drive):
    keys = {"command": "echo ${opt} ${beta} ${n} ${x}", "space": SPACE, "compare": ["n"], "constraints": ["x < 50"]}

    def loss(job):
        return abs(x_of(job) - int(job.command[-2]) / 8) + (job.command[1] == "adam")

    drive(lambda job: completing(job, loss(job)), **keys)
    return drive.folder


@pytest.mark.parametrize(
    ("given", "queued"),
    [
        ({"n": "16"}, {"opt": "sgd", "n": 16, "x": 2}),
        ({"n": 8, "x": "3e0"}, {"opt": "sgd", "n": 8, "x": 3}),
        ({"n": 8, "opt": "adam", "beta": "0.990"}, {"opt": "adam", "beta": 0.99, "n": 8, "x": 1}),
    ],
)
def test_other_keys_are_those_of_the_groups_best_trial(tuned, given, queued):
    sweeps.add(tuned, given)
    assert repr([Mailbox(tuned).read(name).params for name in Mailbox(tuned).names()]) == repr([queued])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"op": "sgd"}, "Did you mean 'opt'"),
        ({"opt": "sdg"}, "one of sgd, adam"),
        ({"n": 12}, "one of 8, 16"),
        ({"x": "1.5"}, "x must be"),
        ({"x": 99}, "x < 50"),
        ({"opt": "adam"}, "give beta=VALUE"),
        ({"beta": 0.9}, "no effect"),
    ],
)
def test_a_setting_that_cannot_run_is_refused_with_the_reason(tuned, given, cause):
    with pytest.raises(SpecError, match=cause):
        sweeps.add(tuned, given)
    assert Mailbox(tuned).names() == []


@pytest.mark.parametrize("function", [sweeps.stop, sweeps.reload])
def test_only_a_running_sweep_can_be_stopped_or_reloaded(drive, function):
    drive()
    with pytest.raises(SpecError, match="is not running"):
        function(drive.folder)


def test_a_queued_setting_that_no_longer_fits_is_dropped_with_a_warning(drive):
    drive(command="echo ${wd} ${x}", space={"wd": 1, "x": [1]})
    sweeps.add(drive.folder, x=7)
    assert cells(drive(command="echo ${wd} ${x}", space={"wd": [1, 2], "x": [1]}, accept=True)) == [1, 1]
    assert any("no longer fits" in said for said in drive.listener.said)


def test_a_requirement_that_a_reload_adds_holds_for_the_running_trials(drive, monkeypatch):
    monkeypatch.setattr("sweeps.controller.loop.POLL_SECONDS", 1e-9)

    def text(job):
        if job.number == 1:
            drive.keys["require"] = ["acc > 0.5"]
            Mailbox(drive.folder).post(Request("reload"))
        return f"epoch 1 loss: {x_of(job)} acc: 0.9\n"

    assert [record.values for record in drive(printing(text), space={"x": [1, 2]}).records] == [{"acc": 0.9}] * 2


def test_a_request_that_comes_while_the_controller_starts_is_answered(drive):
    names = []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "_repair", lambda _: names.append(Mailbox(drive.folder).post(Request("drain"))))
        assert drive().records == []
    assert Mailbox(drive.folder).take_answer(names[0])[0] is True
