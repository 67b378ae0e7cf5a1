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


@pytest.mark.parametrize(("question", "useful_width"), [("exponent_interval", 0.4), ("effect_interval", 0.03)])
def test_intervals_cover_the_truth_and_are_narrow_enough_to_use(question, useful_width):
    tallies = (BENCHMARK["tally"](BENCHMARK[question], scenario, range(20)) for scenario in SCENARIOS)
    total = sum(tallies, BENCHMARK["Tally"]())
    assert len(total.widths) >= 90
    assert total.coverage >= 0.9
    assert statistics.median(total.widths) < useful_width
