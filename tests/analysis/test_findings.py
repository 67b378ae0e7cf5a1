import json
import math
import random
import re

import pytest

from sweeps.analysis.findings import Findings
from sweeps.core import strict_json
from sweeps.definition.space import Range
from sweeps.ui.report.printed import print_full
from tests.analysis.planted import LR, Trials, make_sweep, ridge

SIZES = (32, 64, 128, 256, 512, 1024)


@pytest.mark.parametrize(("exponent", "rules"), [(0.5, ["square-root"]), (1, ["linear"]), (0, [])])
@pytest.mark.slow
def test_a_planted_exponent_is_found_and_its_rivals_ruled_out(exponent, rules):
    found = Findings(*ridge({size: 0.02 * (size / 32) ** exponent for size in SIZES})).to_json()["lr_scaling"]
    assert exponent - 0.1 < found["interval"][0] < exponent < found["interval"][1] < exponent + 0.1
    assert (found["consistent_with"], found["breaks_at"]) == (rules, None)


def test_the_law_is_fitted_only_where_it_holds():
    scaling = Findings(*ridge({size: 0.02 * min(size, 256) / 32 for size in SIZES})).lr_scaling
    assert (scaling.breaks_at, scaling.fitted) == (512, [32, 64, 128, 256])
    assert scaling.exponent == pytest.approx(1, abs=0.05)


def test_a_best_beyond_the_trials_is_flagged_and_left_out_of_the_law():
    sweep, records = ridge({32: 0.05, 64: 0.1, 128: 0.2, 256: 500})
    sweep = make_sweep(["batch_size"], batch_size=[32, 64, 128, 256], lr=Range(low=0.002, high=4.0, log=True))
    findings = Findings(sweep, records)
    assert findings.lr_scaling.fitted == [32, 64, 128]
    assert [text for text in findings.warnings if "upper edge" in text and "256" in text and "128" not in text]
    assert [text for text in findings.warnings if "leaves out batch_size=256" in text]


def test_the_users_own_rule_is_not_reported_as_a_finding():
    records = Trials()
    for size in SIZES:
        records.add({"batch_size": size, "lr": 0.01 * size**0.5}, 0.9 - size / 1e4, baseline=f"bs{size}")
    assert Findings(make_sweep(["batch_size"], batch_size=list(SIZES), lr=LR), records).lr_scaling is None


def test_a_flat_objective_has_no_exponent():
    sweep, records = ridge(dict.fromkeys(SIZES, 0.1))
    for record in records:
        record.value = 0.1
    assert Findings(sweep, records).lr_scaling is None


@pytest.mark.parametrize(("goal", "verdict"), [("maximize", "better"), ("minimize", "worse")])
def test_repeats_give_a_verdict_by_the_goal(goal, verdict):
    records = Trials()
    records.repeat(records.add({"amp": True}, 0.81), 0.80, 0.82)
    records.repeat(records.add({"amp": False}, 0.71), 0.70, 0.72)
    effect = Findings(make_sweep(["amp"], goal, amp=[False, True]), records).to_json()["effects"]["amp"]
    assert (effect["difference"], effect["verdict"]) == (pytest.approx(0.1), verdict)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_each_value_is_taken_at_its_own_best_learning_rate(goal):
    sign, rng, records = (1 if goal == "maximize" else -1), random.Random(1), Trials()
    for warmup, best_lr, top in [(0, 0.03, 0.80), (4, 0.1, 0.95), (8, 0.3, 0.83)]:
        for _ in range(9):
            lr = 10 ** rng.uniform(-2.5, 0.5)
            records.add(
                {"warmup": warmup, "lr": lr}, sign * (top - 0.02 * math.log(lr / best_lr) ** 2 + rng.gauss(0, 0.001))
            )
    overall = Findings(make_sweep([], goal, warmup=[0, 4, 8], lr=LR), records).effects["warmup"].overall
    assert (overall.difference, overall.verdict) == (pytest.approx(sign * 0.03, abs=0.004), "better")


def test_a_winner_that_was_only_better_tuned_gets_no_verdict():
    records = Trials()
    for amp, offsets in [(False, (-3, -1.5, -1, 2, 3)), (True, (-3, -2, 0, 1.5, 3))]:
        runs = [records.add({"amp": amp, "lr": 0.1 * math.exp(x)}, 0.9 - 0.02 * x * x) for x in offsets]
        won = runs[2]
        records.repeat(won, won.value - 0.0004, won.value + 0.0001, won.value + 0.0003)
    findings = Findings(make_sweep(["amp"], amp=[False, True], lr=LR), records)
    assert findings.best[1].interval[0] > findings.best[0].interval[1]
    assert findings.effects["amp"].overall.verdict == "inconclusive"


def test_a_best_learning_rate_between_two_grid_points_is_no_effect():
    lrs, records = [0.01, 0.02, 0.04, 0.08, 0.16], Trials()
    for amp, best_lr in [(False, 0.04), (True, 0.056)]:
        for lr in lrs:
            records.add({"amp": amp, "lr": lr}, round(0.9 - 0.1 * math.log(lr / best_lr) ** 2, 4))
    overall = Findings(make_sweep(["amp"], amp=[False, True], lr=lrs), records).effects["amp"].overall
    assert (overall.basis, overall.verdict) == ("fit", "inconclusive")


def test_a_plain_effect_on_a_small_grid_with_repeats_is_seen():
    lrs, verdicts = [0.01, 0.03, 0.1], []
    for seed in range(10):
        rng, records = random.Random(seed), Trials()
        for amp in (False, True):
            top = 0.8 + 0.03 * amp
            runs = [records.add({"amp": amp, "lr": lr}, rng.gauss(top - 0.012 * (lr != 0.03), 0.003)) for lr in lrs]
            records.repeat(runs[1], *(rng.gauss(top, 0.003) for _ in range(3)))
        verdicts.append(
            Findings(make_sweep(["amp"], amp=[False, True], lr=lrs), records).effects["amp"].overall.verdict
        )
    assert verdicts == ["better"] * 10


def test_single_runs_are_called_that_and_only_like_contrasts_are_averaged():
    records = Trials()
    for size, warmup, value in [(256, 0, 0.60), (256, 2, 0.61), (512, 0, 0.55), (512, 5, 0.58)]:
        records.add({"batch_size": size, "warmup": warmup, "amp": True}, value)
    findings = Findings(make_sweep(["batch_size"], batch_size=[256, 512], warmup=[0, 2, 5], amp=[False, True]), records)
    effect = findings.effects["warmup"]
    assert [one.difference for one in effect.groups] == pytest.approx([0.01, 0.03])
    assert (effect.overall.difference, effect.overall.interval) == (pytest.approx(0.03), None)
    assert effect.overall.verdict == "inconclusive" and "amp" not in findings.effects
    assert "single runs" in " ".join(findings.warnings) and "No verdict on amp" in " ".join(findings.warnings)


def test_a_fit_that_guesses_a_peak_far_from_any_trial_gives_no_figure():
    records = Trials()
    for lr, value in [(0.08, 0.8622), (0.0477, 0.8478), (0.187, 0.8745), (0.141, 0.8815), (0.117, 0.8745)]:
        records.add({"lr": lr, "warmup": 3}, value)
    records.add({"lr": 0.478, "warmup": 0}, 0.088)
    records.add({"lr": 0.129, "warmup": 0}, 0.8502)
    overall = Findings(make_sweep(["warmup"], lr=LR, warmup=[0, 3]), records).effects["warmup"].overall
    assert (overall.difference, overall.interval) == (pytest.approx(0.0313), None)


def test_a_value_that_never_finished_has_no_difference():
    records = Trials()
    records.add({"amp": False}, 0.8)
    records.add({"amp": True}, None)
    findings = Findings(make_sweep(["amp"], amp=[False, True]), records)
    assert findings.effects["amp"].overall.difference is None
    assert "No trial has a result for amp=true." in findings.warnings


def test_speed_and_cost():
    sweep, records = ridge({32: 0.1, 64: 0.1}, noise=0)
    records.add({"batch_size": 32, "lr": 9.0}, None, outcome="pruned", seconds=20, gpus=2)
    records.add({"batch_size": 32, "lr": 8.0}, 0.1, kind="imported", seconds=9999, gpus=2)
    records[0].metrics = {"train/images_per_sec": 410.0}
    findings = Findings(sweep, records)
    assert findings.costs.gpu_hours == pytest.approx((9 * 200 + 9 * 100 + 20) * 2 / 3600)
    assert findings.costs.gpu_hours_saved == pytest.approx(180 * 2 / 3600)
    speeds = [(one.epochs_per_second, one.seconds_to_target, one.throughput) for one in findings.speed.groups]
    assert speeds == [(0.02, 200, 410), (0.04, 100, None)]
    assert [record.number for record in findings.speed.front] == [findings.best[1].trial]


def test_importance_finds_the_key_that_matters_and_none_in_noise():
    rng, real, noise = random.Random(0), Trials(), Trials()
    for _ in range(60):
        params = {"lr": 10 ** rng.uniform(-3, 1), "decoy": rng.random(), "act": rng.choice("ab")}
        real.add(params, -abs(math.log(params["lr"] / 0.1)))
        noise.add(params, rng.random())
    sweep = make_sweep(lr=LR, decoy=Range(low=0.0, high=1.0), act=["a", "b"])
    assert Findings(sweep, real).importance["lr"] > 0.9
    assert Findings(sweep, noise).importance == {}


def test_losses_that_explode_but_stay_finite_only_mark_the_limit():
    sweep, records = ridge({size: 0.01 * (size / 32) ** 0.5 for size in SIZES})
    for record in records:
        if record.params["lr"] > 0.5:
            record.value = -(10.0 ** (10 * record.params["lr"]))
    low, high = Findings(sweep, records).lr_scaling.interval
    assert 0.4 < low < 0.5 < high < 0.6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
@pytest.mark.slow
def test_any_trials_give_a_report_with_finite_numbers(seed):
    rng, records = random.Random(seed), Trials()
    space = {"batch_size": [8, 16, 32], "amp": [False, True], "lr": [1e-9, 0.01, 0.1, 1], "warmup": [0, 1, 5, None]}
    odd_values = rng.sample([0.0, 0.5, 0.5000001, -3.0, 1e30, 1e-300, 1e300, -1e300], 2)
    plain_share = rng.choice([0, 0.9])
    for _ in range(rng.choice([0, 1, 3, 10, 40, 40])):
        params = {key: rng.choice(values) for key, values in space.items() if rng.random() < 0.95}
        outcome = rng.choice(["complete"] * 8 + ["diverged", "pruned", "interrupted", None])
        value = rng.random() if rng.random() < plain_share else rng.choice(odd_values)
        record = records.add(params, value if outcome == "complete" else None, outcome=outcome)
        if outcome == "complete" and rng.random() < 0.3:
            records.repeat(record, *odd_values)
    findings = Findings(make_sweep(rng.choice([[], ["batch_size"], ["warmup"]]), **space | {"lr": LR}), records)
    findings.importance = {}  # slow, and tested above
    print_full(findings)
    text = strict_json.dumps(findings.to_json())
    assert '"nan"' not in text and 'inf"' not in text
    for effect in json.loads(text)["effects"].values():
        assert effect["interval"] is None or effect["interval"][0] <= effect["difference"] <= effect["interval"][1]


def test_the_recommendation_settles_a_peak_that_is_not_the_winners():
    found = Findings(*ridge({32: 0.022, 64: 0.058}))
    text = " ".join(found.recommendation())
    assert text.startswith(f"Use batch_size={found.chosen.params['batch_size']}, lr=")
    assert re.search(r"0\.05\d* at batch_size=64", text) and "Use the winner's" in text


def amp_runs(collapse=False, choices=(False, True)):
    """AMP halves the time and changes nothing else. It happened to run mostly at the slow batch size."""
    rng, records = random.Random(0), Trials()
    for amp, size in [(False, 32), (False, 128), (False, 128), (True, 32), (True, 32), (True, 128)] * 4:
        lr = 10 ** rng.uniform(-1.5, -0.5)
        value = 0.88 - 0.005 * math.log(lr / 0.1) ** 2 + rng.gauss(0, 0.002)
        usage, seconds = {"peak_gpu_memory_mb": size * (6 if amp else 10)}, 6400 / size / (1 + amp)
        params = {"amp": amp, "batch_size": size, "lr": lr}
        records.add(params, value, seconds=seconds * rng.uniform(0.98, 1.02), usage=usage)
    if collapse:
        records.add({"amp": True, "batch_size": 32, "lr": 0.11}, 0.1, seconds=100)
    return Findings(make_sweep(amp=list(choices), batch_size=[32, 128], lr=LR), records)


def test_amp_that_is_not_compared_gets_a_verdict_with_time_and_memory():
    report = amp_runs().to_json()
    amp = report["effects"]["amp"]
    assert (amp["time"]["ratio"], amp["memory"]["ratio"]) == pytest.approx((0.5, 0.6), rel=0.03)
    assert "amp=true is worth it" in report["recommendation"]["text"]
    assert [one["group"] for one in report["speed"]["groups"]] == [{"amp": False}, {"amp": True}]


def test_the_verdict_is_on_amp_whichever_choice_is_written_first():
    verdict = amp_runs(choices=(True, False)).recommendation()[-1]
    assert verdict.startswith("amp=true is worth it: against false, it takes 0.50 times the time")


def test_a_compared_seed_is_no_size():
    _, records = ridge({1: 0.02, 2: 0.04, 3: 0.02})
    for record in records:
        record.params["seed"] = record.params.pop("batch_size")
    assert Findings(make_sweep(["seed"], seed=[1, 2, 3], lr=LR), records).scalings == []


def test_a_collapsed_run_is_named_and_leaves_the_effect_alone():
    found = amp_runs(collapse=True)
    assert found.effects["amp"].overall.interval == amp_runs().effects["amp"].overall.interval
    assert "24 (amp=true" in next(text for text in found.warnings if "collapsed" in text)

    records = Trials()
    records.repeat(records.add({"amp": False}, 0.81), 0.80, 0.82, 0.81)
    records.repeat(records.add({"amp": True}, 0.81), 0.80, 0.10, 0.82)
    low, high = Findings(make_sweep(["amp"], amp=[False, True]), records).effects["amp"].overall.interval
    assert -0.03 < low < 0 < high < 0.03


def test_an_effect_compares_the_values_that_have_results():
    records = Trials()
    for size, value in [(32, 0.8), (64, 0.7), (128, None)]:
        records.add({"batch_size": size}, value)
    overall = Findings(make_sweep(["batch_size"], batch_size=[32, 64, 128]), records).effects["batch_size"].overall
    assert (overall.last, overall.difference) == (64, pytest.approx(-0.1))


def test_failures_are_listed_by_cause_each_with_all_its_trials(capsys):
    records = Trials()
    causes = [f"exit status 1: ValueError: lr {i / 7} is too high" for i in range(12)]
    for cause in [*causes, "exit status 1: KeyError: 'x'", "exit status 3", "exit status 4", causes[0]]:
        records.add({"lr": 1.0}, None, outcome="crashed", cause=cause)
    records.add({"lr": 1.0}, None, outcome="cancelled")
    found = Findings(make_sweep(lr=LR), records)
    assert [one.trials for one in found.failures] == [[*range(12), 15], [12], [13], [14]]
    print_full(found)
    assert "0-11, 15" in capsys.readouterr().out


def test_amp_that_only_costs_time_is_not_recommended_for_a_lucky_lead():
    records = Trials()
    for amp, values in [(False, (0.80, 0.82, 0.81)), (True, (0.815, 0.80, 0.825))]:
        for seed, value in enumerate(values):
            records.add({"amp": amp}, value, seed=seed, seconds=10 + 10 * amp + seed / 10)
    lines = Findings(make_sweep(["amp"], amp=[False, True]), records).recommendation()
    assert lines[0].startswith("Use amp=false") and lines[-1].startswith("amp=true is not worth it")
