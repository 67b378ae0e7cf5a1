"""Planted answers for seeds, the run-off, `require` and fronts."""

import itertools
import random

import pytest

from sweeps.analysis.findings import Findings
from sweeps.core.objective import Objective
from sweeps.definition import ranking
from sweeps.result.frames import best_frame
from tests.analysis.planted import LR, Trials, make_sweep


def seeded(records, lr, *values, **fields):
    return [records.add({"lr": lr}, value, seed=seed, **fields) for seed, value in enumerate(values)]


def findings(records, **keys):
    return Findings(make_sweep(lr=LR).model_copy(update=keys), records)


def said(found):
    return " ".join(found.recommendation())


def test_the_best_mean_wins_and_not_the_best_run():
    records = Trials()
    seeded(records, 0.1, 0.95, 0.50, 0.56)
    seeded(records, 0.2, 0.80, 0.82, 0.81)
    (best,) = findings(records, seeds=3).best
    assert (best.params, best.n, best.value) == ({"lr": 0.2}, 3, pytest.approx(0.81))
    assert best.interval[0] < 0.81 < best.interval[1]


@pytest.mark.parametrize("outcome", ["diverged", "crashed", "pruned", "paused", "cancelled", None])
def test_a_setting_whose_other_seeds_have_no_result_does_not_win(outcome):
    records = Trials()
    seeded(records, 0.1, 0.95, None, None)
    records[1].outcome = records[2].outcome = outcome
    seeded(records, 0.2, 0.80, 0.82, 0.81)
    found = findings(records, seeds=3)
    assert found.best[0].params == {"lr": 0.2}
    assert "Trial 0 looks better than trial 3" in " ".join(found.warnings)


def test_a_seed_that_failed_and_then_ran_is_no_failure():
    records = Trials()
    seeded(records, 0.1, None, outcome="crashed")
    seeded(records, 0.1, 0.9, 0.9)
    seeded(records, 0.2, 0.8, 0.8)
    assert findings(records, seeds=2).best[0].params == {"lr": 0.1}


def test_only_seeds_and_folds_are_seed_keys():
    seeds = ["seed", "data.seed", "randomState", "random-seed", "fold", "cv_fold", "fold_idx", "seed_everything"]
    others = ["n_folds", "k_fold", "folds", "num_seeds", "seed_steps", "manifold", "seed.lr", "speed"]
    sweep = make_sweep(["init_seed"], fix_seed=[True, False], **{key: [1, 2] for key in [*seeds, *others, "init_seed"]})
    assert ranking.seed_keys(sweep) == tuple(seeds)


def test_a_seed_in_the_space_is_averaged_over_and_its_luck_cancels():
    records = Trials()
    for lr, seed in itertools.product([0.01, 0.02], [1, 2, 3]):
        records.add({"lr": lr, "seed": seed}, round(lr + seed / 10, 3))
    records.add({"lr": 0.03, "seed": 1}, 0.13)  # only its luckiest seed ran
    sweep = make_sweep(goal="minimize", lr=LR, seed=[1, 2, 3])
    found = Findings(sweep, records)
    (best,) = found.best
    assert (best.params, best.n, best.value) == ({"lr": 0.01}, 3, pytest.approx(0.21))
    assert best.leads[0].verdict == "better"
    assert "best seed" not in " ".join(found.warnings) and "seed" not in best_frame(sweep, records)


def run_off(*fresh):
    records = Trials()
    firsts = [records.add({"lr": lr}, value) for lr, value in [(0.1, 132), (0.2, 120), (0.3, 118), (0.4, 60)]]
    for first, values in zip(firsts, fresh, strict=False):
        records.repeat(first, *values)
    return findings(records, finalists=3, repeats=3)


def test_fresh_runs_decide_the_run_off_and_leave_the_finalists_alone():
    found = run_off([95, 96, 94], [101, 99, 100], [117, 119, 118])
    assert [one.record.number for one in ranking.finalists(found.sweep, found.records)] == [0, 1, 2]
    assert (found.best[0].trial, found.best[0].value) == (2, 118)
    assert "It beats the runner-up, trial 1, by 18 " in said(found)


def test_a_finalist_with_a_failed_repeat_loses():
    assert run_off([130, 131, None], [101, 99, 100]).best[0].trial == 1


def test_leaders_within_the_noise_are_said_to_be_so():
    report = run_off([100, 110, 90], [104, 95, 99], [50, 51, 52]).to_json()
    assert report["best"][0]["tied_with"][0] == 1 and 2 not in report["best"][0]["tied_with"]
    assert "cannot be told apart" in report["recommendation"]["text"]
    assert "cannot be told apart" in " ".join(report["warnings"])


def test_only_the_finalists_are_the_leaders():
    assert run_off([100, 140, 60], [104, 95, 99], [90, 91, 92]).to_json()["best"][0]["tied_with"] == [1, 2]


def lucky_seeds(seed, gain):
    """A seed moves all settings alike, by ten times the noise. The user's own setting is not in the run-off."""
    rng, records = random.Random(seed), Trials()
    luck = [rng.gauss(0, 10) for _ in range(4)]
    records.add({"lr": 9}, rng.gauss(luck[0], 1), baseline="mine")
    firsts = [records.add({"lr": i + 10}, rng.gauss(luck[0] + gain, 1)) for i in range(15)]
    for first in sorted(firsts, key=lambda record: record.value)[-3:]:
        records.repeat(first, *(rng.gauss(one + gain, 1) for one in luck[1:]))
    return findings(records, finalists=3, repeats=3).best[0].gain


def test_the_luck_of_the_fresh_seeds_neither_hides_a_gain_nor_makes_one():
    assert sum(lucky_seeds(seed, 15).verdict == "better" for seed in range(40)) >= 32
    assert sum(bool(gain and gain.verdict == "better") for gain in map(lucky_seeds, range(40), [0] * 40)) <= 3


@pytest.mark.parametrize(
    ("own", "verdict", "words"),
    [
        ((0.70, 0.72, 0.71), "better", "It beats your own setting (mine) by 0.1 "),
        ((0.76, 0.85, 0.79), "inconclusive", "not shown to beat your own"),
        ((0.90, 0.92, 0.91), None, "That is your own setting"),
    ],
)
def test_the_winner_is_set_against_the_users_own_setting(own, verdict, words):
    records = Trials()
    seeded(records, 0.1, *own, baseline="mine", kind="baseline")
    seeded(records, 0.2, 0.82, 0.80, 0.81)
    found = findings(records, seeds=3)
    assert found.best[0].to_json()["baseline"]["verdict"] == verdict
    assert words in said(found)


def test_the_luckiest_of_many_equal_settings_seldom_beats_the_users():
    claims = 0
    for seed in range(60):
        rng, records = random.Random(seed), Trials()
        for i in range(15):
            seeded(records, i + 1, *(rng.gauss(0, 1) for _ in range(4)), baseline=None if i else "mine")
        gain = findings(records, seeds=4).best[0].gain
        claims += bool(gain and gain.verdict == "better")
    assert claims <= 3


def test_the_winner_meets_require_and_a_missing_metric_does_not():
    records = Trials()
    records.add({"lr": 0.1}, 0.9, seconds=50, values={"size": 1})
    records.add({"lr": 0.2}, 0.8, seconds=5)
    records.add({"lr": 0.3}, 0.7, seconds=5, values={"size": 2})
    found = findings(records, require=("seconds < 10", "size <= 2"))
    assert found.best[0].values == {"acc": 0.7, "seconds": 5, "size": 2}
    assert "Trial 0 reached 0.9, but does not meet" in said(found)

    report = findings(records, require=("peak_gpu_memory_mb < 10",)).to_json()
    assert (report["best"], report["recommendation"]) == ([], None)
    assert "No trial meets `require` (peak_gpu_memory_mb < 10)" in report["warnings"][-1]


@pytest.mark.parametrize("count", [2, 3])
def test_the_front_is_what_nothing_dominates(count):
    rng, records, names = random.Random(count), Trials(), ["size", "delay"][: count - 1]
    for i in range(80):
        records.add({"lr": i + 1}, rng.randrange(12), values={name: rng.randrange(12) for name in names})
    points = [(-record.value, *record.values.values()) for record in records]
    beaten = [any(other != point and all(map(int.__le__, other, point)) for other in points) for point in points]
    found = findings(records, other_objectives=tuple(map(Objective, names)))
    assert sorted(best.trial for best in found.best) == [i for i, lost in enumerate(beaten) if not lost]


def test_a_front_has_one_recommendation_and_each_objectives_value():
    records = Trials()
    for lr, value, seconds in [(1, 0.90, 100), (2, 0.88, 20), (3, 0.60, 10), (4, 0.85, 30)]:
        records.add({"lr": lr}, value, seconds=seconds)
    found = findings(records, other_objectives=(Objective("seconds"),))
    report = found.to_json()
    assert [best["values"]["seconds"] for best in report["best"]] == [100, 20, 10]
    assert report["recommendation"]["trial"] == 1
    assert list(best_frame(found.sweep, records)["values.seconds"]) == [100, 20, 10]


@pytest.mark.parametrize(
    ("own", "words"), [(3, "Trial 1 matches or beats your own setting"), (2, "Trial 2, your own setting (mine), is on")]
)
def test_the_users_own_setting_is_set_against_the_front(own, words):
    records = Trials()
    for lr, value, seconds in [(1, 0.90, 100), (2, 0.88, 20), (3, 0.60, 10), (4, 0.85, 30)]:
        records.add({"lr": lr}, value, seconds=seconds)
    records[own].baseline = "mine"
    assert words in said(findings(records, other_objectives=(Objective("seconds"),)))
