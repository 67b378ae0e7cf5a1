import pytest
from scipy import stats

from sweeps.analysis.best import best_per_group
from sweeps.analysis.intervals import sum_of_means, t_quantile
from sweeps.result.frames import best_frame, trials_frame
from tests.analysis.planted import LR, Trials, make_sweep


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 4.5, 30, 5000])
def test_t_quantile_is_scipys(freedom):
    assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


def test_a_difference_of_means_has_welchs_interval():
    first, last = [0.71, 0.74, 0.69], [0.80, 0.77, 0.86, 0.79]
    expected = stats.ttest_ind(last, first, equal_var=False).confidence_interval()
    assert sum_of_means([first, last], [-1, 1])[1] == pytest.approx(tuple(expected), rel=1e-3)


@pytest.mark.parametrize(("goal", "trials"), [("maximize", [3, 1]), ("minimize", [2, 0])])
def test_each_group_has_a_winner_in_the_sweeps_order(goal, trials):
    sweep = make_sweep(["layers"], goal, layers=[[8, 8], [4]], lr=LR)
    records = Trials()
    for layers, value in [([4], 0.1), ([4], 0.2), ([8, 8], 0.3), ([8, 8], 0.4)]:
        records.add({"layers": layers, "lr": value}, value)
    winners = best_per_group(sweep, records)
    assert [best.trial for best in winners] == trials
    assert [(best.group, best.n, best.interval) for best in winners] == [
        ({"layers": [8, 8]}, 1, None),
        ({"layers": [4]}, 1, None),
    ]


def test_only_a_complete_matching_trial_wins():
    records = Trials()
    for outcome in ("pruned", "crashed", "timeout", None):
        records.add({"lr": 1.0}, 0.99, outcome=outcome)
    records.add({"lr": 1.0}, 0.99, kind="imported", mismatch="epochs is 300, not 30")
    assert best_per_group(make_sweep(lr=LR), records) == []
    records.add({"lr": 0.1}, 0.5)
    assert [best.value for best in best_per_group(make_sweep(lr=LR), records)] == [0.5]


def contest():
    records = Trials()
    records.add({"lr": 0.1}, 0.6)
    return records, records.add({"lr": 0.2}, 0.9)


def test_the_lucky_run_that_won_is_not_among_its_repeats():
    records, won = contest()
    records.repeat(won, 0.70, 0.72, 0.95)
    (best,) = best_per_group(make_sweep(lr=LR), records)
    assert (best.trial, best.n, best.value) == (1, 3, pytest.approx(0.79))
    assert best.interval == pytest.approx(stats.t.interval(0.95, 2, 0.79, stats.sem([0.70, 0.72, 0.95])), rel=1e-3)


def test_a_run_that_had_no_rival_counts():
    records = Trials()
    records.repeat(records.add({"lr": 0.2}, 0.9), 0.7, 0.8)
    (best,) = best_per_group(make_sweep(lr=LR), records)
    assert (best.n, best.value) == (3, pytest.approx(0.8))


def test_a_former_winners_repeats_do_not_count():
    records, won = contest()
    records.repeat(won, 0.70, 0.72)
    records.add({"lr": 0.3}, 0.91)
    (best,) = best_per_group(make_sweep(lr=LR), records)
    assert (best.trial, best.n, best.value) == (4, 1, 0.91)


def test_survivors_of_diverging_repeats_get_no_interval():
    records, won = contest()
    records.repeat(won, 0.89, 0.90, None)
    (best,) = best_per_group(make_sweep(lr=LR), records)
    assert (best.n, best.setting.failed_repeats, best.interval) == (2, 1, None)


def test_repeats_that_never_got_a_seed_prove_nothing():
    records, won = contest()
    records.repeat(won, 0.9, 0.9)
    (best,) = best_per_group(make_sweep(command=("train", "${args}"), lr=LR), records)
    assert best.seed_ignored and best.interval is None


def test_frames_keep_the_users_keys_and_survive_a_clash():
    sweep = make_sweep(value=[1, 2], n=[3, 4], lr=LR)
    records = Trials()
    records.add({"value": 2, "n": 4, "lr": 0.1}, 0.5, metrics={"lr": 0.001})
    row = trials_frame(sweep, records).iloc[0]
    assert [row[name] for name in ("value", "params.value", "n", "lr", "metrics.lr")] == [0.5, 2, 4, 0.1, 0.001]
    row = best_frame(sweep, records).iloc[0]
    assert [row[name] for name in ("value", "params.value", "n", "params.n")] == [0.5, 2, 1, 4]


def test_empty_frames_have_their_columns():
    assert {"trial", "outcome", "value", "lr"} <= set(trials_frame(make_sweep(lr=LR), []))
    assert {"trial", "value", "lr"} <= set(best_frame(make_sweep(lr=LR), []))
