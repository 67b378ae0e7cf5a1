"""`sampler: auto` on any space, and `pruner: auto`: what is tried, paused and taken up again."""

import math
import statistics
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import check_grad

from sweeps.core.errors import SpecError
from sweeps.core.objective import Objective
from sweeps.definition import ranking
from sweeps.definition.space import Choice
from sweeps.definition.sweep import Baseline, Budget, PrunerSettings, Resume
from sweeps.execution.replay_backend import Recording
from sweeps.search import Search
from sweeps.search.model import forecast, process, race
from tests.search.harness import UNIT, run, sweep_of

pytestmark = pytest.mark.slow

BEST = {"a": 0.15, "b": 0.8, "c": 0.25, "d": 0.9}
SPACE = dict.fromkeys(BEST, UNIT)
STOPS = {"pruner": PrunerSettings(kind="auto")}
PAUSES = {**STOPS, "resume": Resume()}
EPOCHS = 20


def loss(record, best=BEST):
    return sum((record.params[key] - value) ** 2 for key, value in best.items())


def curve(record, epochs=EPOCHS):
    return [loss(record) + 1 / epoch - 1 / epochs for epoch in range(1, epochs + 1)]


def lowest(records):
    return min(record.value for record in records if record.value is not None)


def epochs_spent(records):
    return sum(len(record.curve) for record in records)


def test_it_closes_in_on_a_space_with_choices_and_conditions():
    space = {**SPACE, "kind": ["p", "q", "r"], "depth": Choice(choices=(1, 2, 4, 8), when="kind == 'r'")}
    records = run(sweep_of(space, 45), lambda record: loss(record) + 0.3 * (record.params.get("depth", 0) < 4))
    assert lowest(records) < 0.04


@pytest.mark.parametrize("keys", [STOPS, PAUSES], ids=["stopping", "pausing"])
def test_partial_curves_find_in_ten_trainings_what_whole_ones_do_not(keys):
    pruned, whole = (
        [run(sweep_of(SPACE, 10**5, seed=seed, **some), curve, seconds=10 * EPOCHS) for seed in range(5)]
        for some in (keys, {})
    )
    assert statistics.median(map(lowest, pruned)) < min(0.04, statistics.median(map(lowest, whole)) / 2)
    assert any(record.pauses for record in pruned[0]) == (keys is PAUSES)


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("sampler", ["auto", "random"])
def test_the_best_paused_trial_is_finished_when_the_count_is_spent(sampler, slots):
    records = run(sweep_of(SPACE, 25, sampler, **PAUSES), curve, slots=slots)
    assert len(records) == 25 and epochs_spent(records) < 0.7 * 25 * EPOCHS
    assert min(records, key=loss).outcome == "complete"
    assert {record.outcome for record in records} == {"complete", "pruned"}


def test_a_trial_that_beats_the_winner_yields_to_a_better_one_that_is_running():
    assert epochs_spent(run(sweep_of(SPACE, 40, **PAUSES), curve, slots=4)) < 13 * EPOCHS


def test_a_time_budget_ends_with_the_best_paused_trial_finished():
    sweep = sweep_of(SPACE, None, "random", **PAUSES).model_copy(update={"budget": Budget(time=6 * EPOCHS)})
    records = run(sweep, curve)
    assert len(records) > 12 and min(records, key=loss).outcome == "complete"


def test_a_continued_sweep_takes_up_what_an_earlier_one_paused():
    sweep = sweep_of(SPACE, 12, "random", **PAUSES)
    history = run(sweep, curve, stop_after=8)
    paused = next(record for record in history if record.outcome == "paused")
    paused.curve = [point._replace(value=-9.0) for point in paused.curve]
    assert Search(sweep, history).propose().resumes == paused.number


@pytest.mark.parametrize("keys", [STOPS, PAUSES], ids=["stopping", "pausing"])
def test_a_winner_that_starts_slowly_is_not_lost(keys):
    def crossing(record):
        x = record.params["a"]
        return [1 / epoch + x * (0.3 if epoch < 7 else -1) for epoch in range(1, EPOCHS + 1)]

    records = run(sweep_of({"a": UNIT}, 30, "random", **keys), crossing)
    assert max(records, key=lambda record: record.params["a"]).outcome == "complete"


def test_a_long_schedule_is_compared_at_equal_fractions():
    def annealed(record):
        epochs = record.params["epochs"]
        return [record.params["a"] / 5 + 1 - epoch / epochs + 8 / epochs for epoch in range(1, epochs + 1)]

    records = run(sweep_of({"a": UNIT, "epochs": (10, 20, 40)}, 10**5, **PAUSES), annealed, seconds=250)
    assert lowest(records) < 0.22


def test_a_dear_start_means_fewer_pauses():
    def pauses(startup):
        records = run(sweep_of(SPACE, 30, **PAUSES), lambda record: Recording(curve(record), 10.0, startup))
        return sum(record.pauses for record in records)

    assert pauses(50.0) < pauses(0.0) / 2


def test_nothing_more_is_paused_once_a_trial_began_again_from_nothing():
    sweep = sweep_of(SPACE, 99, "random", **PAUSES)
    history = [record for record in run(sweep, curve, stop_after=10) if record.outcome]
    history[0].restarted = True
    new = run(sweep, curve, history, seconds=100)[len(history) :]
    assert "pruned" in {record.outcome for record in new}
    assert not any(record.outcome == "paused" or record.pauses for record in new)


def test_of_equally_good_settings_it_prefers_the_quick():
    def seconds(record):
        return math.exp(5 * record.params["size"])

    def size(timed):
        sweep = sweep_of({**SPACE, "size": UNIT}, 40, **PAUSES)
        records = run(sweep, lambda record: Recording(curve(record), timed(record)))
        return statistics.fmean(record.params["size"] for record in records[10:])

    assert size(seconds) < 0.3 and size(lambda record: 1 / seconds(record)) > 0.7


@pytest.mark.parametrize("own", [dict.fromkeys(BEST, 0.05), {key: 1 - value for key, value in BEST.items()}])
def test_it_starts_near_the_baseline_and_leaves_a_poor_one(own):
    baselines = (Baseline(variant="mine", params=own),)
    sweeps = [run(sweep_of(SPACE, 40, seed=seed, baselines=baselines), loss) for seed in range(3)]
    assert statistics.median(max(loss(record, own) for record in records[:3]) for records in sweeps) < 0.25
    assert statistics.median(map(lowest, sweeps)) < 0.04


def test_an_earlier_sweep_helps_if_it_agrees_and_is_overruled_if_not():
    sweep = sweep_of(SPACE, 30, seed=5)

    def earlier(best):
        return [(sweep, run(sweep, lambda record: 100 * loss(record, best) + 7))]

    alike, opposed = {key: value + 0.05 for key, value in BEST.items()}, {key: 1 - v for key, v in BEST.items()}
    cold, warm = (run(sweep_of(SPACE, 6), loss, earlier=some) for some in ((), earlier(alike)))
    assert lowest(warm) < 0.04 < lowest(cold)
    assert lowest(run(sweep_of(SPACE, 30), loss, earlier=earlier(opposed))) < 0.04


@pytest.mark.parametrize("keys", [{}, PAUSES], ids=["whole", "pausing"])
def test_it_aims_at_the_best_that_meets_require(keys):
    def train(record):
        a, b = record.params["a"], record.params["b"]
        return Recording([(b - 0.8) ** 2 - a + 1 / epoch - 0.1 for epoch in range(1, 11)], values={"size": 100 * a})

    sweep = sweep_of({"a": UNIT, "b": UNIT}, 35, require=("size < 20",), **keys)
    records = run(sweep, train)
    assert -0.2 < ranking.winner(sweep, records).value < -0.17


def test_it_spreads_along_the_front_of_two_objectives():
    def train(record):
        a, waste = record.params["a"], (record.params["b"] - 0.8) ** 2 + (record.params["c"] - 0.25) ** 2
        return Recording([a + 3 * waste], values={"speed": math.sqrt(a) - 3 * waste})

    sweep = sweep_of(dict.fromkeys("abc", UNIT), 40, other_objectives=(Objective("speed", "maximize"),))
    front = [setting.params["a"] for setting in ranking.best(sweep, run(sweep, train))]
    assert len(front) >= 12 and max(front) - min(front) > 0.4


@pytest.mark.parametrize(
    "keys",
    [
        {"other_objectives": (Objective("seconds"),), **STOPS},
        {"require": ("seconds < 99",), "pruner": PrunerSettings(kind="asha")},
    ],
)
def test_a_pruner_that_would_lose_the_answer_is_off_and_says_why(keys):
    sweep = sweep_of(SPACE, 10, "random", **keys)
    assert "No trial is pruned" in Search(sweep).notes[0]
    assert {record.outcome for record in run(sweep, curve)} == {"complete"}


def test_every_one_of_many_groups_finishes_its_best():
    sweep = sweep_of({"a": UNIT, "n": tuple(range(12))}, 72, "random", compare=("n",), **PAUSES)
    records = run(sweep, lambda record: [record.params["a"] + 1 / epoch for epoch in range(1, 9)], slots=3)
    for n in range(12):
        assert min((r for r in records if r.params["n"] == n), key=lambda r: r.params["a"]).outcome == "complete"


def test_the_model_holds_a_bounded_number_of_observations(monkeypatch):
    few, sizes, learn = run(sweep_of(SPACE, 1, "random"), loss)[0], [], process.Process.learn
    units = np.random.default_rng(0).random((3000, 4)).tolist()
    history = [replace(few, number=n, params=dict(zip(BEST, row, strict=True))) for n, row in enumerate(units)]
    for record in history:
        record.value = loss(record)

    def spy(self, seen, *rest):
        sizes.append(len(seen.score))
        learn(self, seen, *rest)

    monkeypatch.setattr(process.Process, "learn", spy)
    assert loss(Search(sweep_of(SPACE, 9999), history).propose()) < 0.05
    assert max(sizes) == forecast.MOST_OBSERVATIONS


def test_the_gradient_of_the_fit_is_right():
    generator, model = np.random.default_rng(0), process.Process(np.array([0, 1, 1]))
    trial, stage = np.array([*range(8), 0, 1, 0]), np.array([1] * 8 + [0.5, 0.5, 0])
    model.learn(
        process.Observations(generator.random((8, 3)), generator.random((8, 1)), trial, stage, generator.random(11)), 0
    )
    assert check_grad(lambda x: model._misfit(x)[0], lambda x: model._misfit(x)[1], generator.normal(size=6)) < 1e-4


def test_what_all_trials_gain_by_training_longer_changes_no_score():
    losses = np.array([[5, 3, 2], [4, 4, 4], [9, 5, np.nan], [7, np.nan, np.nan], [np.inf, np.inf, np.inf]])
    np.testing.assert_array_equal(race.scores(losses + np.array([300, 40, 0])), race.scores(losses))


def test_closing_the_gap_to_the_leader_is_a_gain_before_it_passes_anybody():
    leader, climber, idler = race.scores(np.array([[1.0, 1], [5, 2], [6, 6]]))
    assert climber[1] < climber[0] and idler[1] == idler[0] and leader[1] == leader[0]


@pytest.mark.parametrize("keys", [STOPS, PAUSES], ids=["stopping", "pausing"])
def test_later_settings_run_further_before_they_are_judged(keys):
    lengths = [len(record.curve) for record in run(sweep_of(SPACE, 110, "random", **keys), curve)]
    assert min(lengths[:40]) == 1 and min(lengths[50:65]) == 2 and min(lengths[95:]) >= 8


def test_a_required_metric_that_no_trial_reports_stops_the_sweep():
    def train(record):
        trained.append(record)
        return Recording([1.0], values={"size": 1} if record.number == reporter else {})

    sweep, trained, reporter = sweep_of(SPACE, 9, "random", require=("size < 20",)), [], None
    with pytest.raises(SpecError, match="'size'"):
        run(sweep, train)
    assert len(trained) == 3
    reporter = 1
    assert len(run(sweep, train)) == 9
