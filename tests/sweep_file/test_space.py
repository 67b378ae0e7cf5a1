import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.core.errors import SpecError
from sweeps.definition.expressions import evaluate
from sweeps.definition.space import Choice, Distribution, Range
from sweeps.definition.sweep import Sweep
from sweeps.sweep_file.units import parse_duration, parse_size

PARAMETERS = [
    Choice(choices=(True, 1, "1", None, [1], {"a": 1})),
    Choice(choices=("a", "b"), weights=(0.9, 0.1)),
    Range(low=1e-5, high=0.3, log=True),
    Range(low=-1.0, high=1.0),
    Range(low=0.1, high=0.75, step=0.1),
    Range(low=1, high=1000, log=True, integer=True),
    Range(low=8, high=100, step=16, log=True, integer=True),
    Range(low=0, high=2**40, integer=True),
    Distribution(family="uniform", arguments=(3, 40), q=8),
    Distribution(family="log_uniform", arguments=(1, 100), q=4),
    Distribution(family="normal", arguments=(2, 0.5)),
    Distribution(family="log_normal", arguments=(0, 1), q=0.25),
    Distribution(family="beta", arguments=(2, 5)),
]


@pytest.mark.parametrize("parameter", PARAMETERS, ids=range(len(PARAMETERS)))
@given(unit=st.floats(0, 1, exclude_max=True))
def test_a_draw_is_in_the_space_and_maps_back(parameter, unit):
    value = parameter.from_unit(unit)
    again = parameter.from_unit(parameter.to_unit(value))
    assert parameter.contains(value)
    assert type(again) is type(value)
    assert again == (pytest.approx(value, rel=1e-4, abs=1e-9) if isinstance(value, float) else value)
    assert parameter.grid() is None or value in parameter.grid()


def test_steps_are_exact_and_equally_likely():
    steps = Range(low=0.0, high=0.3, step=0.1)
    assert steps.grid() == (0.0, 0.1, 0.2, 0.3)
    assert set(Counter(steps.from_unit((n + 0.5) / 400) for n in range(400)).values()) == {100}
    assert not steps.contains(0.15)


@pytest.mark.parametrize(
    ("entry", "grid"),
    [
        ("{low: 1, high: 3}", (1, 2, 3)),
        ("{low: 0, high: 1, type: int}", (0, 1)),
        ("{low: 0, high: 1, step: 0.5}", (0.0, 0.5, 1.0)),
        ("{low: 1e1, high: 3e1, step: 1e1, type: int}", (10, 20, 30)),
        ("{low: 1, high: 3, type: float}", None),
        ("{low: 1e-5, high: 1}", None),
        ("[1e-5, '1e-5', 2024-01-02]", (1e-5, "1e-5", "2024-01-02")),
    ],
)
def test_types(load, entry, grid):
    space = load(space=f"{{x: {entry}}}", budget="{trials: 3}").sweep.space
    assert repr(space.searched["x"].grid()) == repr(grid)


def test_cells_are_distinct_active_and_allowed(load):
    space = load(
        space="{scale: {choices: [8, 64], when: amp}, amp: [false, true], size: [1, 2], twice: {expr: scale * 2}}",
        constraints="[twice < 100 or size == 2]",
    ).sweep.space
    assert list(space.cells()) == [
        {"amp": False, "size": 1},
        {"amp": False, "size": 2},
        {"scale": 8, "amp": True, "size": 1},
        {"scale": 8, "amp": True, "size": 2},
        {"scale": 64, "amp": True, "size": 2},
    ]
    assert space.values({"amp": False, "size": 1, "scale": 8}) == {"amp": False, "size": 1}


def test_cells_are_lazy(load):
    space = load(space=json.dumps({f"p{n}": {"low": 1, "high": 100} for n in range(10)})).sweep.space
    assert set(next(space.cells()).values()) == {1}


def test_a_constraint_may_guard_arithmetic(load):
    space = load(space="{n: [0, 4], part: {expr: 1 / n}}", constraints="[8 / n > 1, n > 0]").sweep.space
    assert list(space.cells()) == [{"n": 4}]


@pytest.mark.slow
def test_groups_follow_conditions_and_constraints(load):
    sweep = load(
        space="{amp: [false, true], scale: {choices: [8, 64], when: amp}, size: [[1], [2]], x: {low: 0.0, high: 1}}",
        constraints="['size == [1] or (scale == 8 and amp and x >= 1)']",
        compare="[size, scale]",
        budget="{trials: 9}",
    ).sweep
    assert {sweep.group_of(group) for group in sweep.groups()} == {((1,), None), ((1,), 8), ((1,), 64), ((2,), 8)}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("opt.lr / 1e-2", 50),
        ("lambda * ${batch-size}", 64),
        ("max(1, ${batch-size} // 64)", 1),
        ("name in ['opt.lr', 'sgd'] and true", True),
        ("1 if name == 'max' else sqrt(max)", 3),
        ("inactive or lambda == 2", True),
    ],
)
def test_expressions(text, value):
    assert evaluate(text, {"opt.lr": 0.5, "lambda": 2, "batch-size": 32, "name": "sgd", "max": 9}) == value


@pytest.mark.parametrize(
    "text", ["open('x')", "'a'.upper()", "[x for x in [1]]", "9 ** 9 ** 9", "'a' * 3", "(-1) ** 0.5", "2 ^ 3", ""]
)
def test_only_arithmetic_is_evaluated(text):
    with pytest.raises(SpecError):
        evaluate(text, {})


def test_a_sweep_survives_json(load):
    sweep = load(
        space="{a: [1, 1.5, true, null, x, [1, 2], {0: 1.0, 1: {2: 5}}, .inf], "
        "b: {low: 1.0, high: 2}, c: {low: 1, high: 2}}",
        metrics=r"{patterns: [{regex: 'x (?P<x>\d+)', after: test}]}",
        resources="{gpus: {expr: c}, cpus: 2, custom: {disk: 1}}",
        budget="{time: 2h}",
    ).sweep
    again = Sweep.model_validate(json.loads(json.dumps(sweep.model_dump(mode="json"))))
    assert repr(again) == repr(sweep)
    assert again.space.searched["a"].choices[-2:] == ({0: 1.0, 1: {2: 5}}, math.inf)


def test_units():
    assert [parse_duration(text) for text in ("90s", "1.5h", "1h 30m", "2 days")] == [90, 5400, 5400, 172_800]
    assert [parse_size(text) for text in ("0B", "5MB", "1.5 GiB")] == [0, 5_000_000, 3 * 2**29]
