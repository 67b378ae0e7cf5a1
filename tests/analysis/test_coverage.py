"""A small, seeded part of benchmarks/interval_coverage.py."""

import runpy
import statistics
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "interval_coverage.py"))
Scenario = BENCHMARK["Scenario"]
SCENARIOS = [
    Scenario("grid", "lopsided"),
    Scenario("grid", "kink", noise=0),
    Scenario("random", "diverging"),
    Scenario("random", trials=5, repeats=3),
    Scenario("crowding", "split"),
]


USEFUL_WIDTHS = {"exponent": 0.5, "predicted lr": 2, "predicted objective": 0.08, "effect": 0.03}


@pytest.mark.slow
def test_intervals_cover_the_truth_and_are_narrow_enough_to_use():
    tally, scaling, effect = (BENCHMARK[name] for name in ("tally", "scaling_answers", "effect_answers"))
    rows = [tally(one, range(12), scaling) | tally(one, range(12), effect) for one in SCENARIOS]
    for question, useful_width in USEFUL_WIDTHS.items():
        total = sum((row[question] for row in rows), BENCHMARK["Tally"]())
        assert len(total.widths) >= 54, question
        assert total.coverage >= 0.9, question
        assert statistics.median(total.widths) < useful_width, question
