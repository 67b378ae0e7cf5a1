"""What the model-free samplers and TPE do, and the habits of Optuna that they guard against."""

import statistics
import warnings

import optuna
import pytest

from sweeps.definition.space import Choice, Range
from sweeps.definition.sweep import LrRule
from sweeps.search.samplers import tpe
from tests.search.harness import LR, ROLES, SIZES, UNIT, bowl, counts, miss, run, settings, sweep_of

pytestmark = pytest.mark.slow

SLIDING = {"roles": ROLES, "lr_slide": 1, "lr_rule": LrRule(exponent=1, base_lr=3e-3, base_batch_size=128)}


def spy_on_tpe(monkeypatch):
    """Collects the trials that TPE is shown at each proposal."""
    shown, original = [], optuna.samplers.TPESampler.before_trial

    def before_trial(self, study, trial):
        shown.append(study.get_trials(deepcopy=False)[:-1])
        original(self, study, trial)

    monkeypatch.setattr(optuna.samplers.TPESampler, "before_trial", before_trial)
    return shown


@pytest.mark.parametrize("sampler", ["random", "qmc"])
def test_a_continued_sequence_is_the_uninterrupted_one(sampler):
    def sweep(trials):
        return sweep_of({"x": UNIT, "bs": (1, 2)}, trials, sampler, compare=("bs",), constraints=("x < 0.3",))

    assert settings(run(sweep(90), history=run(sweep(77)))) == settings(run(sweep(90)))


@pytest.mark.parametrize("sampler", ["random", "qmc", "tpe", "auto"])
def test_another_seed_gives_other_trials(sampler):
    one, other = (run(sweep_of({"lr": LR}, 3, sampler, seed, roles=ROLES)) for seed in (1, 2))
    assert settings(one) != settings(other)


def test_qmc_covers_the_whole_range_in_every_group():
    records = run(sweep_of({"x": UNIT, "bs": SIZES}, 32, "qmc", compare=("bs",)))
    for size in SIZES:
        assert sorted(int(8 * r.params["x"]) for r in records if r.params["bs"] == size) == list(range(8))


def test_random_follows_weights():
    drawn = counts(run(sweep_of({"x": Choice(choices=("a", "b"), weights=(0.9, 0.1))}, 400, "random")), "x")
    assert 340 < drawn["a"] < 380


@pytest.mark.parametrize("sampler", ["random", "qmc", "tpe"])
@pytest.mark.parametrize("compare", [(), ("bs",)])
def test_the_learning_rate_stays_in_the_window_of_its_batch_size(sampler, compare):
    sweep = sweep_of({"lr": LR, "bs": (16, 1024)}, 30, sampler, compare=compare, **SLIDING)
    for record in run(sweep, bowl):
        low, high = sweep.lr_window(record.params["bs"])
        assert low * 0.999 <= record.params["lr"] <= high * 1.001


def test_tpe_sees_one_fixed_range_while_the_window_moves(monkeypatch):
    shown = spy_on_tpe(monkeypatch)
    run(sweep_of({"lr": LR, "bs": SIZES}, 20, "tpe", **SLIDING), bowl)
    assert len({trial.params["bs"] for trial in shown[-1]}) > 1
    assert len({trial.distributions["lr"] for trial in shown[-1]}) == 1


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_tpe_closes_in_on_each_groups_own_optimum(goal, sign):
    sweep = sweep_of({"x": UNIT, "best": (0.2, 0.8)}, 80, "tpe", goal=goal, compare=("best",))
    records = run(sweep, lambda record: sign * abs(record.params["x"] - record.params["best"]))
    assert statistics.median(abs(record.value) for record in records[50:]) < 0.12


def test_tpe_learns_from_an_earlier_invocation():
    history = run(sweep_of({"lr": LR}, 60, "random"), bowl)
    records = run(sweep_of({"lr": LR}, 70, "tpe"), bowl, history)
    assert statistics.median(abs(miss(record.params)) for record in records[60:]) < 1


def test_what_tpe_is_shown_is_bounded_and_includes_the_best(monkeypatch):
    history = run(sweep_of({"x": UNIT}, 400, "random"), lambda record: record.params["x"])
    shown = spy_on_tpe(monkeypatch)
    run(sweep_of({"x": UNIT}, 400 + tpe.LARGEST_VIEW, "tpe"), lambda record: 2.0, history)
    assert max(map(len, shown)) <= tpe.LARGEST_VIEW
    assert min(trial.value for trial in shown[-1]) == min(record.value for record in history)


FAILING = {
    "an edge beside the optimum": ({"x": UNIT, "y": UNIT}, lambda p: "diverged" if p["x"] > 0.5 else -p["x"]),
    "too high a rate": ({"lr": LR}, lambda p: "diverged" if p["lr"] > 3e-3 else miss(p, at_128=3e-3) ** 2),
    "too big a batch": ({"lr": LR, "bs": SIZES}, lambda p: "oom" if p["bs"] > 64 else miss(p) ** 2 - p["bs"] / 50),
    "a broken choice": ({"lr": LR, "o": ("a", "b")}, lambda p: "crashed" if p["o"] == "a" else miss(p) ** 2),
}


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
@pytest.mark.parametrize("problem", FAILING)
def test_what_fails_is_avoided(sampler, problem):
    """Half of each space fails."""
    space, train = FAILING[problem]
    sweeps = [run(sweep_of(space, 70, sampler, seed, roles=ROLES), lambda r: train(r.params)) for seed in range(3)]
    assert statistics.median(sum(record.outcome != "complete" for record in records[20:]) for records in sweeps) <= 10


def test_a_choice_is_not_blamed_for_a_rate_that_was_too_high():
    def train(record):
        excess = miss(record.params, at_128=1e-4 if record.params["o"] == "adam" else 0.03)
        return "diverged" if excess > 1.5 else excess**2 + (record.params["o"] == "sgd")

    for seed in range(3):
        records = run(sweep_of({"lr": LR, "o": ("sgd", "adam")}, 35, seed=seed, roles=ROLES), train)
        assert min(record.value for record in records if record.value is not None) < 1


@pytest.mark.parametrize(
    "factory",
    [lambda: optuna.samplers.GridSampler({"a": [1, 2, 3], "b": ["p", "q"]}, seed=0), optuna.samplers.BruteForceSampler],
    ids=["grid", "brute force"],
)
def test_optunas_exhaustive_samplers_end_cleanly_and_survive_an_interruption(factory):
    sweep = sweep_of({"a": (1, 2, 3), "b": ("p", "q")}, 50)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        history = run(sweep, slots=2, stop_after=2, sampler_factory=factory)
        records = run(sweep, history=history, sampler_factory=factory)
    assert len(settings(records)) == len(set(settings(records))) == 6


def test_a_users_sampler_sees_real_names_values_and_failures_as_worst():
    studies = []

    class Watcher(optuna.samplers.RandomSampler):
        def before_trial(self, study, trial):
            studies.append(study)

    sweep = sweep_of({"lr": LR, "n": Range(low=2, high=9, integer=True)}, 3, goal="maximize")
    records = run(sweep, lambda record: "oom" if record.number == 0 else 1.0, sampler_factory=Watcher)
    assert [trial.params for trial in studies[-1].trials] == [record.params for record in records]
    assert [trial.value for trial in studies[-1].trials[:2]] == [float("-inf"), 1]
