"""Each kind of doubt beside the sound sweep that is most like it."""

import math
import random

import pytest

from sweeps.analysis.doubts import find_doubts
from sweeps.core.events import Point
from sweeps.core.evidence import AS_LOADED, COMMIT, IMPORTS, Evidence
from sweeps.core.trial import TrialRecord
from sweeps.sweep_file.load import load_spec

RATES = [0.001, 0.01, 0.1, 1.0]


def sweep_of(**keys):
    spec = {
        "name": "s",
        "command": "echo ${args}",
        "space": {"lr": RATES},
        "objective": {"metric": "val_loss", "goal": "minimize"},
        "budget": {"trials": 50},
    }
    return load_spec(spec | keys).sweep


def falling(lr, epochs=10):
    return [round(0.05 * math.log(lr / 0.02) ** 2 + 1 / (epoch + 0.3), 4) for epoch in range(1, epochs + 1)]


def trial(number, values=None, params=None, seen=None, **fields):
    params = params or {"lr": RATES[number % 4]}
    values = values or falling(params["lr"])
    curve = [Point(at, value, epoch=at + 1) for at, value in enumerate(values)]
    fields = {"outcome": "complete", "value": values[-1], "curve": curve, "folder": f"trials/{number}"} | fields
    return TrialRecord(number, params, evidence=Evidence(**seen or {}), **fields)


def kinds(records, finished=False, **keys):
    return [doubt.kind for doubt in find_doubts(sweep_of(**keys), records, finished)]


def test_a_sound_sweep_without_evidence_has_none():
    assert kinds([], True) == kinds([trial(number) for number in range(4)], True) == []


def test_identical_curves_name_the_parameter():
    [doubt] = find_doubts(sweep_of(), [trial(number, falling(0.1)) for number in range(3)], False)
    assert (doubt.kind, doubt.trials) == ("same_curve", (0, 1, 2)) and "differ in lr" in doubt.message


def test_a_clock_does_not_tell_runs_apart_but_a_training_loss_does():
    assert kinds([trial(n, falling(0.1), metrics={"time": n}) for n in range(4)]) == ["same_curve"]
    assert kinds([trial(n, falling(0.1), metrics={"train/loss": n / 7}) for n in range(4)]) == []


def test_ties_are_no_doubt_where_the_parameter_acts_elsewhere():
    assert kinds([trial(0, falling(0.1)), trial(2, falling(0.1))]) == []
    assert kinds([*(trial(number, falling(0.1)) for number in range(3)), trial(3)]) == []


@pytest.mark.parametrize("digits, expected", [(4, ["same_curve"]), (2, [])])
def test_one_dead_parameter_of_two_takes_enough_digits(digits, expected):
    cells = [{"lr": lr, "wd": wd} for lr in RATES for wd in (0.0, 0.1)]
    records = [trial(n, [round(v, digits) for v in falling(cell["lr"])], cell) for n, cell in enumerate(cells)]
    assert kinds(records, space={"lr": RATES, "wd": [0.0, 0.1]}) == expected


def test_two_names_that_mean_the_same():
    cells = [{"lr": lr, "opt": opt} for lr in RATES[:3] for opt in ("adam", "adamw", "sgd")]
    records = [trial(n, falling(cell["lr"] * (3 if cell["opt"] == "sgd" else 1)), cell) for n, cell in enumerate(cells)]
    assert kinds(records, space={"lr": RATES, "opt": ["adam", "adamw", "sgd"]}) == ["same_curve"]


@pytest.mark.parametrize("fields", [{"kind": "imported"}, {"outcome": "pruned"}, {"outcome": None}])
def test_only_whole_runs_of_this_sweep_count(fields):
    assert kinds([trial(number, falling(0.1, 2), **fields) for number in range(4)]) == []


@pytest.mark.parametrize(
    "logged, expected",
    [
        (lambda lr: 0.003, ["logged_value"]),
        (lambda lr: min(lr, 0.1), ["logged_value"]),
        (lambda lr: 4 * lr, []),
        (lambda lr: round(lr, 1), []),
    ],
)
def test_a_logged_value_must_follow_the_given_one(logged, expected):
    assert kinds([trial(n, seen={"settings": {"lr": logged(lr)}}) for n, lr in enumerate(RATES)]) == expected


def writing(number, ran, **written):
    return trial(number, seen={"files": 0, "ran": ran, "written": {f"{name}.pt": at for name, at in written.items()}})


def test_a_file_is_shared_only_if_no_one_trial_accounts_for_it():
    assert kinds([writing(0, [0, 10], last=9), writing(1, [10, 20], last=19)]) == ["shared_file"]
    long_one = [writing(0, [0, 10], a0=9, a2=8), writing(1, [10, 20], a1=19, a2=18), writing(2, [0, 30], a2=29)]
    assert kinds(long_one) == []
    assert kinds([*long_one[:2], TrialRecord(2, {"lr": 0.1}, started_at=0)]) == []


def test_trials_that_all_ran_at_once_share_the_only_file():
    assert kinds([writing(number, [0, 10 + number], last=9 + number) for number in range(3)]) == ["shared_file"]


def test_a_file_that_changed_in_few_trials_is_not_the_trainers():
    quiet = [trial(number, seen={"files": 0}) for number in range(2, 8)]
    assert kinds([writing(0, [0, 10], notes=9), writing(1, [10, 20], notes=19), *quiet]) == []


@pytest.mark.parametrize(
    "before, after, named",
    [
        ({"t.py": "a"}, {"t.py": "b"}, "t.py"),
        ({IMPORTS: "a x.py"}, {IMPORTS: "b net.py"}, "net.py"),
        ({"t.py": "a"}, {"t.py": "a > b"}, "t.py"),
        ({COMMIT: "a"}, {COMMIT: "b"}, None),
        ({IMPORTS: "a x.py"}, {IMPORTS: "a y.py"}, None),
        ({"c.yaml": f"a {AS_LOADED}"}, {"c.yaml": f"b {AS_LOADED}"}, None),
    ],
)
def test_changed_code(before, after, named):
    records = [trial(0, seen={"code": before}), trial(1, seen={"code": after})]
    assert [doubt.message.split()[0] for doubt in find_doubts(sweep_of(), records, False)] == [named] * bool(named)
    records[0].outcome = "crashed"
    assert kinds(records) == [] or " > " in after["t.py"]


def counting(first, stride=1, unit="epoch", **more):
    return {"unit": unit, "first": first, "stride": stride, "reached": 20, **more}


def test_starting_midway():
    assert kinds([trial(0, seen=counting(6))]) == ["starts_midway"]
    assert kinds([trial(0, seen=counting(1)), trial(1, seen=counting(2))]) == ["starts_midway"]
    assert kinds([trial(0, seen=counting(5, stride=5)), trial(1, seen=counting(1, resumed="Restored vocab"))]) == []
    assert kinds([trial(0, seen=counting(1000, 10, "step"))]) == []
    assert kinds([trial(0, seen=counting(1000, 10, "step", resumed="Resuming"))]) == ["starts_midway"]
    assert kinds([trial(1, seen=counting(6), retry_of=0)], resume=True) == []


def test_a_later_stretch_keeps_how_the_trial_began():
    first = Evidence(files=1, **counting(1) | {"reached": 2}, announced=[2, 20, "epoch"], code={"t.py": "a"})
    later = Evidence(files=1, **counting(3), resumed="Resuming", announced=[20, 20, "epoch"], code={"t.py": "a"})
    record = trial(0, pauses=1)
    record.evidence = first.followed_by(later)
    assert kinds([record]) == [] and record.evidence.reached == 20
    assert first.followed_by(Evidence(code={"t.py": "b"})).code == {"t.py": "a > b"}


def test_a_short_run_needs_a_reason():
    peers, announced = [trial(number) for number in range(3)], {"announced": [4, 10, "epoch"]}
    assert kinds([*peers, trial(3, falling(1, 4))]) == kinds([trial(0, falling(1, 4), seen=announced)]) == ["short_run"]
    assert kinds([trial(0, falling(1, 4), seen=announced | {"stopped_early": True})]) == []
    assert kinds([*peers, trial(3, [3.0, 2.0, 2.1, 2.2])]) == []
    worsening = [trial(n, [n + epoch / 9 for epoch in range(4 if n == 3 else 12)]) for n in range(4)]
    assert kinds(worsening) == ["short_run"]  # the others show that the trainer does not stop for that
    assert kinds([trial(0, [2.0, 1.0], seen={"announced": [500, 1000, "step"], "stride": 500})]) == []
    assert kinds([*peers, trial(3, falling(1, 4), outcome="pruned")]) == []


@pytest.mark.parametrize("key", ["epochs", "T"])
def test_a_parameter_may_set_the_length(key):
    records = [trial(n, falling(RATES[n], size), {"lr": RATES[n], key: size}) for n, size in enumerate((10, 10, 10, 2))]
    assert kinds(records, space={"lr": RATES, key: [2, 10]}) == []


def test_an_objective_that_does_not_move():
    flat = [trial(n, [0.5] * 5, metrics={"train/x": n}) for n in range(4)]
    assert kinds(flat) == ["constant_objective"] and kinds([*flat[:3], trial(3, falling(1, 5))]) == []
    assert kinds([trial(n, [n + 1.0], seen={"namesake": "test/loss", "scored_first": True}) for n in range(3)]) == [
        "namesake"
    ]
    assert kinds([trial(n, [n + 1.0], seen={"namesake": "train/loss"}) for n in range(3)]) == []


def test_a_loss_may_reach_zero_but_not_jump_there():
    assert kinds([trial(0, [0.9, 0.7, 0.0, 0.0])]) == ["impossible_value"]
    assert kinds([trial(0, [0.9, 0.01, 0.0, 0.0])]) == []


@pytest.mark.parametrize("steps, expected", [(lambda size: 100, ["unequal_work"]), (lambda size: 6400 // size, [])])
def test_batch_sizes_at_equal_steps(steps, expected):
    records = [
        trial(n, [2.0 - n], {"batch_size": size}, {"unit": "step", "reached": steps(size)})
        for n, size in enumerate((16, 64))
    ]
    assert kinds(records, space={"batch_size": [16, 64]}) == expected


def test_keys_without_effect():
    once = [trial(number, [number + 1.0], seen={"files": 0}) for number in range(2)]
    assert kinds(once) == []
    assert kinds(once, pruner="auto") == kinds(once, disk={"keep_best": 1}) == ["no_effect"]
    assert kinds([trial(0), trial(1)], pruner="auto", disk={"keep_best": 1}) == []
    assert kinds([trial(0, seed=0), trial(4, seed=1)], seeds=2) == ["no_effect"]


@pytest.mark.parametrize("sigma, expected", [(0.5, True), (0.005, False)])
def test_noise(sigma, expected):
    draw = random.Random(1)
    records = [trial(n, [2 + value + draw.gauss(0, sigma) for value in falling(RATES[n % 4], 30)]) for n in range(4)]
    assert ("noise" in kinds(records, True)) == expected and kinds(records) == []


def test_other_readings():
    overfit = [trial(0), trial(1), trial(2, [0.9, 0.3, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]), trial(3)]
    assert kinds(overfit, True) == ["other_reading"]
    folds = [trial(n, values, seen={"folds": 3}) for n, values in enumerate(([3, 3, 3], [2, 2, 0.9], [1, 1.1, 1.2]))]
    assert "folds" in find_doubts(sweep_of(), folds, True)[0].message


def test_an_unbracketed_winner():
    rising = [trial(number, falling(lr / 100)) for number, lr in enumerate(RATES[:3])]
    assert kinds(rising, True) == ["unbracketed"] and kinds(rising) == []
    assert kinds([trial(n, falling(lr / 100), kind="imported") for n, lr in enumerate(RATES[:3])]) == ["unbracketed"]
    assert kinds([*rising, trial(3, outcome="diverged", value=None)], True) == []
    none = [trial(n, [1.0 + n], {"dropout": n / 10}) for n in range(3)]
    assert kinds(none, True, space={"dropout": [0.0, 0.1, 0.2]}) == []


def test_trials_without_a_curve_have_no_length():
    assert kinds([trial(number, curve=[]) for number in range(4)]) == []


def test_an_unknown_gauge_does_not_tell_equal_curves_apart():
    assert kinds([trial(n, falling(0.1), metrics={"mfu": n, "throughput": n}) for n in range(4)]) == ["same_curve"]


@pytest.mark.parametrize("effect, expected", [(0, ["same_curve"]), (0.01, [])])
def test_curves_that_differ_only_by_noise(effect, expected):
    draw = random.Random(0)
    curves = [[value + effect * n + draw.gauss(0, 0.003) for value in falling(0.1)] for n in range(4)]
    assert kinds([trial(n, curve) for n, curve in enumerate(curves)]) == expected
    others = [trial(n, curve, {"wd": RATES[n]}) for n, curve in enumerate(curves)]
    assert kinds(others, space={"wd": RATES}) == []


@pytest.mark.parametrize(
    "key, printed, expected",
    [
        ("lr", lambda lr: [0.001, 0.05], ["logged_value"]),
        ("lr", lambda lr: [lr / 50, 2.0], []),
        ("lr", lambda lr: [0.0, round(lr, 1)], []),
        ("backbone_lr", lambda lr: [0.001, 0.05], []),
    ],
)
def test_a_schedule_must_follow_the_given_rate(key, printed, expected):
    records = [trial(n, falling(lr), {key: lr}, {"rates": printed(lr)}) for n, lr in enumerate(RATES)]
    assert kinds(records, space={key: RATES}) == expected


def test_a_run_that_broke_off_is_short_however_late():
    late = {"announced": [9, 10, "epoch"]}
    assert kinds([trial(0, falling(1, 5), seen=late)]) == []
    assert kinds([trial(0, falling(1, 5), seen=late | {"broke_off": "OSError: stale"})]) == ["short_run"]
    assert kinds([trial(0, seen={"announced": [10, 10, "epoch"], "broke_off": "OSError: stale"})]) == []


@pytest.mark.parametrize("longest, expected", [(2, []), (7, ["short_run"])])
def test_early_stopping_may_watch_another_metric_in_silence(longest, expected):
    short = trial(0, seen={"announced": [10, 40, "epoch"], "waits": {"valid/acc": [3, 1]}})
    assert kinds([short, trial(1, seen={"waits": {"valid/acc": [0, longest]}})]) == expected


def test_a_file_that_the_trainer_names_is_its_own_however_seldom_it_changes():
    records = [writing(0, [0, 10], best=9), writing(1, [10, 20], best=19)]
    for record in records:
        record.evidence.named.append("best.pt")
    assert kinds([*records, *(trial(number, seen={"files": 0}) for number in range(2, 8))]) == ["shared_file"]


@pytest.mark.parametrize(
    "key, epochs, expected",
    [
        ("batch_size", (1.562, 3.125), ["unequal_work"]),
        ("batch_size", (0.3906, 0.7812), ["unequal_work"]),
        ("grad_accum", (1.562, 3.125), ["unequal_work"]),
        ("grad_accum", (3, 3), []),
        ("batch_size", (0.5, 0.5), []),
    ],
)
def test_equal_steps_show_in_rounded_epochs(key, epochs, expected):
    records = [trial(n, [2.0 - n], {key: 8 << n}, {"unit": "epoch", "reached": epochs[n]}) for n in range(2)]
    assert kinds(records, space={"grad_accum": 2, key: [8, 16]}) == expected


def test_accumulation_may_make_up_for_the_batch_size():
    records = [trial(n, [2.0 - n], {"batch_size": 8 << n}, {"unit": "step", "reached": 100}) for n in range(2)]
    assert kinds(records, space={"batch_size": [8, 16], "grad_accum": {"expr": "32 // batch_size"}}) == []


@pytest.mark.parametrize(
    "join, expected",
    [
        ([4, 0.9, 0.5, 0.88], ["unequal_work"]),
        ([1, 0.9123, 0.9123, 0.9123], ["unequal_work"]),
        ([4, 0.9, 0.5, 0.55], []),
        ([1, 0.9, 0.9, 0.9], []),
        ([4, 0.9, 0.89, 0.9], []),
    ],
)
def test_a_pause_must_not_undo_the_training(join, expected):
    assert kinds([trial(n, seen={"joins": [join]}, pauses=1) for n in range(2)]) == expected


@pytest.mark.parametrize("length, expected", [(14, ["unequal_work"]), (10, [])])
def test_a_pause_must_not_lengthen_the_training(length, expected):
    paused = [trial(n, falling(RATES[n], length), seen={"joins": [[4, 0.9, 0.5, 0.4]]}, pauses=1) for n in (1, 2)]
    assert kinds([trial(0), *paused]) == expected


def test_a_trial_of_another_sweep_keeps_its_doubt():
    seen = {"announced": [4, 10, "epoch"], "files": 0}
    records = [trial(0, falling(1, 4), seen=seen, kind="imported"), trial(1, seen={"files": 0}, kind="imported")]
    assert kinds(records, disk={"keep_best": 1}) == ["short_run"]


def test_the_noise_of_trials_far_behind_decides_nothing():
    draw = random.Random(1)
    wild = [trial(n, [*(1 + draw.gauss(0, 0.4) for _ in range(29)), 1.0], {"lr": 1.0 + n}) for n in range(4, 9)]
    calm = [trial(n, falling(0.02 + n / 100, 30), {"lr": 0.02 + n / 100}) for n in range(4)]
    assert "noise" not in kinds([*calm, *wild], True, space={"lr": {"low": 0.001, "high": 10.0}})
