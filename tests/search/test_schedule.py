"""The order of trials, and how the budget is divided."""

import statistics

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Range
from sweeps.definition.sweep import Baseline, PrunerSettings
from sweeps.search import Search
from tests.search.harness import UNIT, begin, counts, end, run, settings, sweep_of

SPACE = {"x": UNIT, "bs": (16, 64, 256)}
BY_SIZE = {"sampler": "random", "compare": ("bs",)}


def value_of_x(record):
    return record.params["x"]


def baselines(*sizes):
    return tuple(Baseline(variant=f"v{n}", params={"x": n / 100, "bs": size}) for n, size in enumerate(sizes))


def of_kind(records, kind):
    return [record for record in records if record.kind == kind and record.costs_budget]


def winner_of(records, size):
    own = [r for r in records if r.params["bs"] == size and r.kind != "repeat" and r.value is not None]
    return min(own, key=lambda record: record.value)


def test_baselines_run_first_and_count_towards_their_groups_share():
    records = run(sweep_of(SPACE, 9, baselines=baselines(16, 16, 64), **BY_SIZE))
    assert [record.baseline for record in records[:4]] == ["v0", "v2", "v1", None]
    assert counts(records, "bs") == {16: 3, 64: 3, 256: 3}


def test_baselines_that_did_not_fit_run_once_the_budget_is_raised():
    own = baselines(16, 16, 16, 16)
    history = run(sweep_of(SPACE, 3, baselines=own, **BY_SIZE))
    assert counts(history, "bs") == {16: 1, 64: 1, 256: 1}
    records = run(sweep_of(SPACE, 12, baselines=own, **BY_SIZE), history=history)
    assert [record.baseline for record in of_kind(records, "baseline")] == ["v0", "v1", "v2", "v3"]


@pytest.mark.slow
@hypothesis.settings(max_examples=25)
@given(
    trials=st.integers(1, 30),
    sizes=st.lists(st.sampled_from(SPACE["bs"]), max_size=9),
    repeats=st.integers(0, 3),
    slots=st.integers(1, 6),
    stop=st.integers(0, 30),
)
def test_any_budget_is_spent_exactly_and_equally_however_it_is_interrupted(trials, sizes, repeats, slots, stop):
    sweep = sweep_of(SPACE, trials, baselines=baselines(*sizes), repeats=repeats, **BY_SIZE)
    records = run(sweep, value_of_x, run(sweep, value_of_x, slots=slots, stop_after=stop), slots)
    shares = [counts(records, "bs")[size] for size in SPACE["bs"]]
    assert sum(shares) == trials == Search(sweep).planned()
    assert max(shares) - min(shares) <= 1
    if trials >= 3 * (repeats + 1):
        expected = sorted([winner_of(records, size).number for size in SPACE["bs"]] * repeats)
        assert sorted(record.repeat_of for record in of_kind(records, "repeat")) == expected


def test_repeats_have_the_winners_parameters_and_seeds_of_their_own():
    records = run(sweep_of({"x": UNIT}, 9, "random", goal="maximize", repeats=3), value_of_x, slots=4)
    winner = max(records[:6], key=value_of_x)
    assert [(record.params, record.repeat_of) for record in records[6:]] == [(winner.params, winner.number)] * 3
    assert len({record.seed for record in records}) == 4


def test_repeats_wait_for_the_last_search_trial():
    search, records = Search(sweep_of({"x": UNIT}, 4, "random", repeats=2)), []
    first, second = begin(search, records), begin(search, records)
    end(search, first, 2.0)
    assert search.propose() is None
    end(search, second, 1.0)
    assert search.propose().repeat_of == second.number


@pytest.mark.parametrize("newcomer_wins", [False, True])
def test_a_raised_budget_keeps_room_to_repeat_a_new_winner(newcomer_wins):
    history = run(sweep_of({"x": UNIT}, 6, "random", repeats=2), value_of_x)
    records = run(sweep_of({"x": UNIT}, 12, "random", repeats=2), lambda r: -1.0 if newcomer_wins else 9.0, history)
    winner = min(of_kind(records, "search"), key=lambda record: record.value)
    seeds = [record.seed for record in records if record.repeat_of == winner.number]
    assert (len(records), len(of_kind(records, "search"))) == (12, 8)
    assert len(set(seeds)) == len(seeds) >= 2


def test_a_group_without_a_result_has_no_repeats():
    def train(record):
        return "oom" if record.params["bs"] == 256 else record.params["x"]

    records = run(sweep_of(SPACE, 15, repeats=2, **BY_SIZE), train)
    assert counts(of_kind(records, "repeat"), "bs") == {16: 2, 64: 2}
    assert counts(of_kind(records, "search"), "bs") == {16: 4, 64: 4, 256: 3}


def test_a_sweep_that_opens_with_a_crash_tries_a_distant_group_next():
    sweep = sweep_of({"x": UNIT, "bs": tuple(range(1, 11))}, 3, **BY_SIZE)
    records = run(sweep, lambda record: "crashed" if record.params["bs"] <= 3 else 1.0)
    assert [record.outcome for record in records[:2]] == ["crashed", "complete"]


def test_a_time_budget_keeps_room_for_repeats():
    search, records = Search(sweep_of(SPACE, repeats=2, **BY_SIZE)), []
    while record := begin(search, records, affordable=20 - len(records)):
        end(search, record, value_of_x(record))
    assert [record.kind for record in records] == ["search"] * 13 + ["repeat"] * 6


def test_a_grid_without_a_budget_is_followed_by_its_repeats():
    sweep = sweep_of({"x": (1, 2), "bs": (16, 64)}, sampler="grid", compare=("bs",), repeats=2)
    assert len(run(sweep, value_of_x, slots=3)) == Search(sweep).planned() == 8


def test_an_imported_run_costs_nothing_and_wins_only_if_it_matches():
    history = [
        TrialRecord(0, {"x": 0.5}, "imported", outcome="complete", value=-9, mismatch="epochs"),
        TrialRecord(1, {"x": 0.6}, "imported", outcome="complete", value=-5),
    ]
    records = run(sweep_of({"x": UNIT}, 3, "random", repeats=1), value_of_x, history)
    assert [(record.kind, record.repeat_of) for record in records[2:]] == [("search", None)] * 2 + [("repeat", 1)]


def test_a_lost_trial_runs_again_as_what_it_was_until_it_is_abandoned():
    search, records = Search(sweep_of(SPACE, 3, baselines=baselines(64), **BY_SIZE)), []
    end(search, begin(search, records), "interrupted")
    retry = begin(search, records)
    assert (retry.kind, retry.baseline, retry.retry_of) == ("baseline", "v0", 0)
    retry.abandoned = True
    end(search, retry, "interrupted")
    rest = run(sweep_of(SPACE, 3, baselines=baselines(64), **BY_SIZE), history=records)[2:]
    assert sorted((record.params["bs"], record.retry_of) for record in rest) == [(16, None), (256, None)]


def test_a_reached_target_ends_the_search():
    objective = Objective(metric="acc", goal="maximize", target=3)
    assert len(run(sweep_of({"x": (1, 2, 3, 4, 5)}, sampler="grid", objective=objective), value_of_x)) == 3


def test_the_trials_seed_outlives_a_change_of_sampler():
    history = run(sweep_of({"x": UNIT}, 2, "random", seed=7))
    assert {record.seed for record in run(sweep_of({"x": UNIT}, 4, "qmc", seed=8), history=history)} == {7}


def test_a_new_compared_value_catches_up():
    history = run(sweep_of({"x": UNIT, "bs": (16, 64)}, 6, **BY_SIZE))
    records = run(sweep_of(SPACE, 9, **BY_SIZE), history=history)
    assert counts(records[6:], "bs") == {256: 3}


def test_a_grid_runs_each_cell_once_across_edits_and_raised_budgets():
    history = run(sweep_of({"a": (1, 2, 3), "b": ("p", "q")}, 5, "grid"), slots=2, stop_after=3)
    edited = sweep_of({"b": ("q", "r", "p"), "a": (4, 3, 2.0, 1)}, 99, "grid")
    assert Search(edited, history).planned() == 12
    records = run(edited, history=history)
    cells = [(record.params["a"], record.params["b"]) for record in records if record.costs_budget]
    assert sorted(cells) == [(a, b) for a in (1, 2, 3, 4) for b in "pqr"]


def test_a_baseline_is_its_cell_of_the_grid():
    own = (Baseline(variant="mine", params={"x": 0.1 + 0.2}),)
    records = run(sweep_of({"x": Range(low=0.1, high=0.4, step=0.1)}, sampler="grid", baselines=own))
    assert [record.kind for record in records] == ["baseline", "search", "search", "search"]


def test_true_and_one_are_different_cells():
    assert len(run(sweep_of({"x": (True, 1, "1", 0, False, None)}, sampler="grid"))) == 6


def test_a_huge_grid_starts_at_once():
    digits = {key: range(10) for key in "abcdefghijkl"}
    sweep = sweep_of({"bs": (16, 64), **{key: tuple(v) for key, v in digits.items()}}, 4, "grid", compare=("bs",))
    assert counts(run(sweep), "bs") == {16: 2, 64: 2}
    assert Search(sweep).planned() == 4


@pytest.mark.slow
@pytest.mark.parametrize("roles", [{}, {"lr": "lr"}])
def test_auto_repeats_nothing_on_a_finite_space_and_ends_with_it(roles):
    sweep = sweep_of({"lr": (0.1, 0.01, 0.001, 1e-4), "n": Range(low=1, high=12, integer=True)}, 99, roles=roles)
    records = run(sweep, lambda record: record.params["n"] * record.params["lr"], slots=3)
    assert len(records) == len(set(settings(records))) == Search(sweep).planned() == 48


@pytest.mark.parametrize("sampler", ["random", "qmc", "tpe"])
def test_other_samplers_spend_their_budget_even_on_a_small_space(sampler):
    assert len(run(sweep_of({"x": (1, 2)}, 15, sampler), value_of_x)) == 15


def test_a_baseline_outside_the_range_still_runs_first():
    own = (Baseline(variant="mine", params={"x": -3}),)
    records = run(sweep_of({"x": UNIT}, 8, baselines=own, repeats=1), value_of_x)
    assert [record.params["x"] for record in (records[0], records[-1])] == [-3, -3]


@pytest.mark.parametrize("sampler", ["auto", "tpe", "random"])
@pytest.mark.parametrize("slots", [1, 4])
def test_every_setting_gets_the_same_seeds_and_folds_however_it_is_interrupted(sampler, slots):
    sweep = sweep_of({"x": UNIT, "fold": (0, 1)}, 30, sampler, seeds=2)
    records = run(sweep, value_of_x, run(sweep, value_of_x, slots=slots, stop_after=6), slots)
    runs = {
        x: sorted((r.params["fold"], r.seed) for r in of_kind(records, "search") if r.params["x"] == x)
        for x in counts(records, "x")
    }
    assert list(runs.values()) == [[(0, 1), (0, 2), (1, 1), (1, 2)]] * 7


def test_the_search_follows_the_mean_and_not_the_luckiest_seed():
    def train(record):
        x = record.params["x"]
        return (x - 0.2) ** 2 + (-5 * x if record.seed == 1 else 5 * x)

    assert abs(statistics.median(map(value_of_x, run(sweep_of({"x": UNIT}, 40, seeds=2), train)[20:])) - 0.2) < 0.1


def test_a_setting_is_pruned_on_its_first_seed_or_not_at_all():
    sweep = sweep_of({"x": UNIT}, 30, "random", seeds=3, pruner=PrunerSettings(kind="asha"))
    records = run(sweep, lambda record: [record.params["x"] + record.seed] * 5, slots=2)
    runs = {tuple(r.outcome for r in records if r.params["x"] == x) for x in counts(records, "x")}
    assert runs == {("pruned",), ("complete",) * 3}


def test_the_finalists_run_off_on_the_same_fresh_seeds():
    records = run(sweep_of({"x": UNIT}, 14, "random", repeats=2, finalists=3), value_of_x, slots=3)
    top = [record.number for record in sorted(records[:8], key=value_of_x)[:3]]
    assert [(record.repeat_of, record.seed) for record in records[8:]] == [(n, seed) for seed in (2, 3) for n in top]


def test_patience_ends_each_group_after_its_own_last_gain():
    def train(record):
        return -min(record.number, 8) if record.params["bs"] == 16 else 0.0

    sweep = sweep_of({"x": UNIT, "bs": (16, 64)}, 99, patience=3, **BY_SIZE)
    records = run(sweep, train)
    assert counts(records, "bs") == {16: 8, 64: 4}
    assert "budget.patience" in Search(sweep, records).ending


def test_a_gain_within_the_noise_renews_no_patience():
    def train(step):
        return lambda record: [-step * record.number + 0.1 * (-1) ** epoch for epoch in range(12)]

    assert [len(run(sweep_of({"x": UNIT}, 12, "random", patience=4), train(step))) for step in (0.01, 1)] == [5, 12]


@pytest.mark.parametrize(("last_gain", "verdict"), [(3, "are unlikely"), (17, "are likely")])
def test_the_outlook_goes_by_the_last_gain(last_gain, verdict):
    sweep = sweep_of({"x": UNIT}, 20, "random")
    records = run(sweep, lambda record: -min(record.number, last_gain))
    assert Search(sweep, records[:4]).outlook() is None
    assert verdict in Search(sweep, records).outlook()


def test_added_and_excused_trials_run_again_and_cancelled_ones_do_not():
    history = [
        TrialRecord(0, {"x": 0.1}, outcome="cancelled"),
        TrialRecord(1, {"x": 0.2}, outcome="crashed", superseded=True),
        TrialRecord(2, {"x": 0.3}),
        TrialRecord(3, {"x": 7}, "added", outcome="interrupted"),
        TrialRecord(4, {"x": 8}, "added", outcome="complete", value=1),
    ]
    search = Search(sweep_of({"x": UNIT}, 3, "random"), history)
    assert [begin(search, history).retry_of for _ in range(2)] == [1, 3]
    assert search.propose() is None and search.planned() == 5
