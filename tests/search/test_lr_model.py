"""`sampler: auto` with a learning rate."""

import itertools
import math
import random

import hypothesis
import pytest
from hypothesis import strategies as st

from sweeps.core.events import Point
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Computed, Distribution, Fixed, Range
from sweeps.definition.sweep import LrRule
from sweeps.search import Search
from sweeps.search.samplers.lr_model import evidence, posterior
from tests.search.harness import LR, ROLES, SIZES, begin, bowl, miss, run, settings, sweep_of

pytestmark = pytest.mark.slow

RULE = {"lr_rule": LrRule(exponent=0.5, base_lr=3e-3, base_batch_size=128), "lr_slide": 0.5}
RATES = [2.0**-n for n in range(2, 16)]


def compared(trials, lr=LR, sizes=SIZES, **rest):
    return sweep_of({"lr": lr, "bs": sizes}, trials, roles=ROLES, compare=("bs",), **rest)


def worst_miss(records, **truth):
    """Of the batch sizes' closest trials."""
    sizes = {record.params["bs"] for record in records}
    return max(min(abs(miss(r.params, **truth)) for r in records if r.params["bs"] == size) for size in sizes)


def test_three_trials_a_batch_size_suffice_when_they_learn_from_each_other():
    sizes = [2**n for n in range(4, 12)]
    shared, apart = (run(compared(24, sizes=sizes, sampler=sampler), bowl) for sampler in ("auto", "tpe"))
    assert worst_miss(shared) < 0.6 < 1 < worst_miss(apart)


@pytest.mark.parametrize(("goal", "scale", "offset"), [("minimize", 2**-30, 0), ("maximize", -(2**20), 2**22)])
def test_the_metrics_scale_offset_and_direction_do_not_matter(goal, scale, offset):
    scaled = run(compared(16, RATES, goal=goal), lambda record: offset + scale * bowl(record))
    assert settings(scaled) == settings(run(compared(16, RATES), bowl))


def test_each_batch_size_may_have_any_level():
    levels = dict(zip(SIZES, (50, 0, 90, 20), strict=True))
    assert worst_miss(run(compared(44), lambda record: levels[record.params["bs"]] + bowl(record))) < 0.5


def test_it_starts_in_the_window_and_leaves_it_when_the_rule_is_wrong():
    sweep = compared(28, Range(low=2e-4, high=5e-2, log=True), **RULE)
    truth = {"exponent": -0.9, "at_128": 3e-3}
    records = run(sweep, lambda record: miss(record.params, **truth) ** 2, slots=4)

    def inside(record):
        low, high = sweep.lr_window(record.params["bs"])
        return low <= record.params["lr"] <= high

    assert all(map(inside, records[:4])) and not all(map(inside, records))
    assert worst_miss(records, **truth) < 0.3


@pytest.mark.parametrize("blow_up", ["diverged", 1e6])
def test_a_run_that_blows_up_means_too_high(blow_up):
    def train(record):
        excess = miss(record.params, at_128=1e-4)
        return blow_up if excess > 1 else excess**2

    assert worst_miss(run(compared(28), train), at_128=1e-4) < 0.4


@pytest.mark.filterwarnings("error")
@hypothesis.settings(max_examples=15)
@hypothesis.given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.just("diverged"), min_size=7, max_size=7)
)
def test_no_result_breaks_the_arithmetic(results):
    assert (
        len(
            set(
                settings(
                    run(compared(7, sizes=(16, 64)), lambda record: results[record.number] if record.number else 1.0)
                )
            )
        )
        == 7
    )


def test_cells_that_crash_are_not_taken_for_too_high():
    def train(record):
        return "crashed" if record.params["lr"] == 2**-10 else bowl(record)

    records = run(compared(24, RATES), train)
    assert worst_miss([record for record in records if record.value is not None]) < 0.7


def test_trials_fall_on_both_sides_of_each_optimum():
    noise = random.Random(0)
    records = run(compared(32, **RULE), lambda record: bowl(record) + noise.gauss(0, 0.05))
    for size in SIZES:
        misses = [miss(record.params) for record in records if record.params["bs"] == size]
        assert min(misses) < -0.15 and max(misses) > 0.15


def test_trials_that_run_together_are_spread_out():
    history = run(sweep_of({"lr": LR}, 4, roles=ROLES), bowl)
    search, records = Search(sweep_of({"lr": LR}, 99, roles=ROLES), history), list(history)
    rates = sorted(math.log(begin(search, records).params["lr"]) for _ in range(4))
    assert min(b - a for a, b in itertools.pairwise(rates)) > 0.1


def test_a_searched_batch_size_and_a_warmup_are_tuned_too():
    def train(record):
        params = record.params
        return bowl(record) + 0.3 * math.log(params["bs"] / 256) ** 2 + (params["warmup"] - 6) ** 2 / 20

    space = {"lr": LR, "bs": SIZES, "warmup": Range(low=0, high=10, integer=True)}
    best = min(run(sweep_of(space, 30, roles=ROLES), train), key=lambda record: record.value)
    assert best.params["bs"] == 256 and best.value < 0.1


def test_compared_optimisers_may_want_very_different_rates():
    best = {"sgd": 0.1, "adam": 3e-4}
    sweep = sweep_of({"lr": LR, "o": tuple(best)}, 20, roles=ROLES, compare=("o",))
    records = run(sweep, lambda record: miss(record.params, at_128=best[record.params["o"]]) ** 2)
    assert all(min(r.value for r in records if r.params["o"] == name) < 0.05 for name in best)


@pytest.mark.parametrize(
    "space",
    [
        {"lr": RATES},
        {"lr": Range(low=1e-4, high=0.05)},
        {"lr": Range(low=0.0002, high=0.02, step=0.0002)},
        {"lr": Distribution(family="log_normal", arguments=(-5, 2))},
        {"lr": LR, "bs": Fixed(value=128)},
        {"lr": LR, "gpus": (1, 2), "bs": Computed(expr="64 * gpus")},
    ],
)
def test_any_way_of_writing_the_space_will_do(space):
    records = run(sweep_of(space, 14, roles=ROLES, lr_rule=RULE["lr_rule"]), bowl)
    assert min(record.value for record in records) < 0.1 < records[0].value


def test_an_optimum_beyond_the_range_gives_its_end():
    records = run(sweep_of({"lr": LR}, 10, roles=ROLES), lambda record: -math.log(record.params["lr"]))
    assert max(record.params["lr"] for record in records) == 1


def test_pruned_trials_teach_it_too():
    def trial(number, lr):
        loss = miss({"lr": lr}, at_128=0.05) ** 2
        curve = [Point(n, loss + 50 / (n + 1), n + 1) for n in range(2 + number if number else 12)]
        outcome, value = ("pruned", None) if number else ("complete", curve[-1].value)
        return TrialRecord(number, {"lr": lr}, outcome=outcome, value=value, curve=curve)

    history = [trial(number, lr) for number, lr in enumerate([0.015, 0.9, 3e-5, 0.3, 1e-3, 5e-3])]
    proposal = Search(sweep_of({"lr": LR}, 9, roles=ROLES), history).propose()
    assert 0.025 < proposal.params["lr"] < 0.12


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_its_way_off_a_plateau_at_chance(seed):
    noise = random.Random(seed)

    def train(record):
        excess = miss(record.params, at_128=1e-4)
        return noise.gauss(0, 0.3) + (10 if excess > 1 else 10 + 85 * math.exp(-0.06 * excess**2))

    records = run(compared(32, goal="maximize", seed=seed), train)
    assert all(max(r.value for r in records if r.params["bs"] == size) > 90 for size in SIZES)


def test_the_model_is_shown_a_bounded_number_of_trials(monkeypatch):
    sizes, shown, update = list(range(8, 248, 8)), [], posterior.Posterior.update
    history = run(compared(600, sizes=sizes, sampler="random"), bowl)

    def spy(self, seen, news):
        shown.append(seen.scored.size + seen.diverged.size)
        update(self, seen, news)

    monkeypatch.setattr(posterior.Posterior, "update", spy)
    run(compared(602, sizes=sizes), bowl, history)
    assert set(shown) == {evidence.MOST_TRIALS}


def test_a_stated_rule_of_no_scaling_is_where_it_starts():
    def slope(**rule):
        search, records = Search(compared(200, sizes=(16, 1024), **rule)), []
        while len(records) < 8:
            begin(search, records)
        return sum(math.log(r.params["lr"], 64) * (1 if r.params["bs"] == 1024 else -1) for r in records) / 4

    flat = {"lr_rule": LrRule(exponent=0, base_lr=3e-3, base_batch_size=128)}
    assert 0.3 < slope() - slope(**flat) < 0.7


def test_groups_along_any_compared_number_learn_from_each_other():
    def off(params):
        return math.log(params["lr"] * params["width"] / 0.05)

    sweep = sweep_of({"lr": LR, "width": [2**n for n in range(4, 11)]}, 21, roles=ROLES, compare=("width",))
    records = run(sweep, lambda record: off(record.params) ** 2 + 100 / record.params["width"])
    assert max(abs(off(record.params)) for record in records[14:]) < 0.7
