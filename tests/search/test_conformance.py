"""What must hold for every sampler."""

import json
import math

import optuna
import pytest

from sweeps.core.errors import SpecError
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Computed, Distribution, Fixed, Range
from sweeps.definition.sweep import Baseline
from tests.search.harness import LR, ROLES, SIZES, UNIT, bowl, counts, run, settings, sweep_of

pytestmark = pytest.mark.slow

RATES = [10 ** (-n / 4) for n in range(2, 20)]


class Contender:
    def __init__(self, name):
        self.name = name
        self.lr = RATES if name == "grid" else LR
        self.fraction = Range(low=0, high=1, step=0.05) if name == "grid" else UNIT

    def run(self, parameters, trials, train=bowl, history=(), slots=1, stop_after=math.inf, **rest):
        kind = self.name if self.name in ("grid", "random", "qmc", "tpe") else "auto"
        roles = {} if self.name == "auto-without-roles" else ROLES
        factory = (lambda: optuna.samplers.RandomSampler(seed=5)) if self.name == "factory" else None
        self.sweep = sweep_of({"lr": self.lr, **parameters}, trials, kind, roles=roles, **rest)
        return run(self.sweep, train, history, slots, stop_after, sampler_factory=factory)


@pytest.fixture(params=["auto", "auto-without-roles", "tpe", "random", "qmc", "grid", "factory"])
def sampler(request):
    return Contender(request.param)


@pytest.mark.parametrize("slots", [1, 5])
def test_the_budget_is_spent_in_equal_shares(sampler, slots):
    records = sampler.run({"bs": SIZES}, 14, slots=slots, compare=("bs",))
    assert sorted(counts(records, "bs").values()) == [3, 3, 4, 4]
    assert len(set(settings(records))) == 14
    assert {record.seed for record in records} == {1}


def test_every_kind_of_parameter_gets_plain_values_from_its_own_range(sampler):
    parameters = {
        "layers": Range(low=1, high=6, integer=True),
        "drop": Range(low=0.1, high=0.5, step=0.1),
        "shape": [[1, 2], {"a": 1}, None, "wide"],
        "width": Distribution(family="log_uniform", arguments=(8, 64), q=8),
        "epochs": Fixed(value=3),
        "floor": Computed(expr="lr / 100"),
    }
    records = sampler.run(parameters, 16)
    searched = sampler.sweep.space.searched
    assert len(records) == 16
    for record in records:
        assert record.params.keys() == searched.keys()
        assert all(searched[key].contains(value) for key, value in record.params.items())
        assert json.loads(json.dumps(record.params)) == record.params
        assert (type(record.params["lr"]), type(record.params["layers"])) == (float, int)


def test_conditions_and_constraints_hold(sampler):
    parameters = {"amp": [False, True], "scale": Choice(choices=(128, 1024), when="amp"), "bs": SIZES}
    records = sampler.run(parameters, 24, constraints=("lr * bs < 0.5",))
    assert len(records) == 24
    for record in records:
        assert ("scale" in record.params) == record.params["amp"]
        assert record.params["lr"] * record.params["bs"] < 0.5


def test_a_conditional_key_can_be_compared(sampler):
    parameters = {"amp": [False, True], "scale": Choice(choices=(128, 1024), when="amp")}
    assert counts(sampler.run(parameters, 9, compare=("scale",)), "scale") == {None: 3, 128: 3, 1024: 3}


def test_constraints_that_nothing_satisfies_do_not_hang(sampler):
    if sampler.name == "grid":
        assert sampler.run({}, 3, constraints=("lr > 5",)) == []
    else:
        with pytest.raises(SpecError, match="lr > 5"):
            sampler.run({}, 3, constraints=("lr > 5",))


def test_a_seed_gives_the_same_trials(sampler):
    assert settings(sampler.run({"bs": SIZES}, 13)) == settings(sampler.run({"bs": SIZES}, 13))


@pytest.mark.parametrize("first", [3, 12])
def test_a_continued_sweep_reruns_what_was_interrupted_and_does_not_start_over(sampler, first):
    space, rules = {"x": sampler.fraction}, ("x < 0.6",)
    history = sampler.run(space, 20, slots=3, stop_after=first, constraints=rules)
    interrupted = [record for record in history if record.outcome == "interrupted"]
    records = sampler.run(space, 20, history=history, constraints=rules)
    reruns = records[len(history) :][:2]
    assert [(r.retry_of, r.params, r.seed) for r in reruns] == [(r.number, r.params, r.seed) for r in interrupted]
    assert len(settings(records)) == len(set(settings(records))) == 20
    assert len(sampler.run(space, 20, history=records, constraints=rules)) == len(records)


def test_history_may_hold_anything(sampler):
    def old(params, kind="search", outcome="complete", **rest):
        return dict(params=params, kind=kind, outcome=outcome, value=0.5 if outcome == "complete" else None, **rest)

    odd = [
        old({"lr": 50.0, "bs": 16, "opt": "sgd"}),
        old({"lr": 0, "bs": 16, "opt": "sgd"}),
        old({"lr": RATES[3], "bs": 7, "opt": "sgd"}),
        old({"lr": RATES[3], "bs": 16, "opt": "gone"}, outcome="interrupted"),
        old({"lr": RATES[3], "bs": 16, "opt": "sgd"}, outcome="pruned"),
        old({"bs": 16}, "imported"),
        old({}, "imported"),
        old({"lr": "cosine", "bs": 16, "opt": ["sgd"]}, "imported"),
        old({"lr": RATES[4], "bs": 64, "opt": "sgd"}, "imported", mismatch="epochs: 3, not 30"),
        old({"lr": RATES[5], "bs": 64, "opt": "sgd"}, "imported", outcome="interrupted"),
    ]
    history = [TrialRecord(number, **fields) for number, fields in enumerate(odd)]
    records = sampler.run({"bs": (16, 64), "opt": ["sgd", "adam"]}, 28, history=history, compare=("bs",))
    new = records[len(history) :]
    assert len(new) == 24
    assert all(record.retry_of is None and record.params["opt"] in ("sgd", "adam") for record in new)


@pytest.mark.parametrize("result", ["diverged", "oom", "crashed", 1.0])
def test_results_that_teach_nothing_do_not_stop_it(sampler, result):
    assert len(sampler.run({"bs": SIZES}, 14, lambda record: result if record.number else 1.0)) == 14


def test_baselines_come_first_and_repeats_last(sampler):
    baselines = (Baseline(variant="mine", params={"lr": RATES[5], "bs": 64}),)
    records = sampler.run({"bs": (16, 64)}, 12, slots=2, compare=("bs",), baselines=baselines, repeats=2)
    assert [record.kind for record in records] == ["baseline"] + ["search"] * 7 + ["repeat"] * 4
    assert counts(records, "bs") == {16: 6, 64: 6}
