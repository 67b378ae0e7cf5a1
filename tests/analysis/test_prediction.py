"""Planted laws along any compared sizes, and predictions from them."""

import itertools
import math
import random

import numpy as np
import pytest

from sweeps.analysis.findings import Findings
from sweeps.analysis.laws import Design, central
from sweeps.analysis.prediction import predict
from sweeps.core.errors import SpecError, SweepError
from sweeps.definition.space import Range
from tests.analysis.planted import Trials, make_sweep

WIDTHS = [64, 128, 256, 512, 1024]
STEP = Range(low=1e-4, high=1.0, log=True)


def best_step(width):
    return 0.1 * (width / 64) ** -0.75


def best_loss(width):
    return 1.5 + 8 * width**-0.4


def widths(step=best_step, loss=best_loss, sizes=WIDTHS):
    rng, records = random.Random(0), Trials()
    for width, i in itertools.product(sizes, range(9)):
        value = 10 ** (-i / 2)
        result = loss(width) + 0.02 * math.log(value / step(width)) ** 2 + rng.gauss(0, 0.001)
        records.add({"width": width, "step": value}, result)
    return Findings(make_sweep(["width"], "minimize", width=sizes, step=STEP), records)


def holds(estimate, truth, rel):
    return estimate.interval[0] < truth < estimate.interval[1] and estimate.value == pytest.approx(truth, rel=rel)


def test_any_tuned_key_scales_with_any_size():
    report = widths().to_json()
    assert report["lr_scaling"] is None
    low, high = report["scaling"]["step"]["width"]["interval"]
    assert -0.8 < low < -0.75 < high < -0.7


def test_predictions_hold_the_truth_and_widen_with_distance():
    findings, spans = widths(), []
    for width in (300, 2048, 8192, 65536):
        found = predict(findings, {"width": width})
        assert holds(found.params["step"], best_step(width), 0.1) and holds(found.objective, best_loss(width), 0.02)
        assert found.warnings == []
        step, loss = found.params["step"].interval, found.objective.interval
        spans.append((step[1] / step[0], loss[1] - loss[0]))
    assert all(list(column) == sorted(set(column)) for column in zip(*spans, strict=True))
    assert spans[2][0] < 2


def test_a_law_that_does_not_fit_draws_a_warning():
    found = predict(widths(step=lambda width: best_step(min(width, 256))), {"width": 8192})
    assert "does not fit the best step from width=512" in found.warnings[0]
    assert found.params["step"].interval[0] < best_step(256) < found.params["step"].interval[1]

    zigzag = dict(zip(WIDTHS, [1, 4, 1, 4, 1], strict=True))
    found = predict(widths(step=lambda width: 0.01 * zigzag[width], loss=zigzag.get), {"width": 8192})
    assert ["does not fit" in warning for warning in found.warnings] == [True, True]
    assert "so few sizes" in predict(widths(sizes=[64, 256]), {"width": 512}).warnings[0]


def test_many_runs_of_one_model_do_not_count_as_many_models():
    cells = [{"width": width, "tokens": tokens} for width in WIDTHS[:4] for tokens in (1, 2, 4, 8, 16, 32)]
    rng, held = np.random.default_rng(0), 0
    for _ in range(30):
        quirks = dict(zip(WIDTHS, rng.normal(0, 0.2, 5), strict=True))
        logs = [[math.log(best_step(cell["width"])) + quirks[cell["width"]] + rng.normal(0, 0.03)] for cell in cells]
        low, high = central(Design(cells, ["width", "tokens"]).slope("width", rng.normal(logs, 0.03, (24, 300))).values)
        held += low < -0.75 < high
    assert held >= 26


def test_two_values_of_a_size_draw_a_warning_however_many_the_groups():
    records = Trials()
    for width, tokens in itertools.product([64, 128], [1, 2, 4, 8]):
        records.add({"width": width, "tokens": tokens}, best_loss(width) + tokens**-0.3)
    findings = Findings(make_sweep(["width", "tokens"], "minimize", width=[64, 128], tokens=[1, 2, 4, 8]), records)
    assert "so few sizes" in predict(findings, {"width": 256, "tokens": 8}).warnings[0]
    assert predict(findings, {"width": 128, "tokens": 16}).warnings == []


def test_a_prediction_keeps_to_the_step_and_to_100_percent():
    records = Trials()
    for width, batch in itertools.product([1, 2, 4, 8], range(8, 257, 8)):
        records.add({"width": width, "batch": batch}, 80 + 6 * math.log2(width) - (batch / 100 - width**0.3) ** 2)
    sweep = make_sweep(["width"], width=[1, 2, 4, 8], batch=Range(low=8, high=256, step=8, integer=True))
    found = predict(Findings(sweep, records), {"width": 64})
    assert found.params["batch"].value in (344, 352)  # the truth is 348
    assert found.objective.interval[1] == 100


def two_sizes(cells):
    """The best step depends on the batch, so the two must be found together."""
    records = Trials()
    for (width, tokens), step, batch in itertools.product(cells, range(-7, 0), range(3, 10)):
        across = math.log(2**batch / (8 * tokens**0.5))
        along = math.log(2.5**step / (best_step(width) * tokens**0.25)) - 0.5 * across
        loss = best_loss(width) + 2 * tokens**-0.3 + 0.02 * along**2 + 0.01 * across**2
        records.add({"width": width, "tokens": tokens, "step": 2.5**step, "batch": 2**batch}, round(loss, 5))
    sizes = {key: sorted({cell[i] for cell in cells}) for i, key in enumerate(["width", "tokens"])}
    batch = Range(low=8, high=512, log=True, integer=True)
    return Findings(make_sweep(sizes, "minimize", **sizes, step=STEP, batch=batch), records)


@pytest.mark.slow
def test_two_keys_along_two_sizes():
    findings = two_sizes(list(itertools.product([128, 256, 512], [10, 30, 100])))
    exponents = {(one.axis.tuned_key, one.axis.key): one.exponent for one in findings.scalings}
    planted = {("step", "width"): -0.75, ("step", "tokens"): 0.25, ("batch", "width"): 0, ("batch", "tokens"): 0.5}
    assert exponents == pytest.approx(planted, abs=0.02)
    found = predict(findings, {"width": 2048, "tokens": "1e3"})
    assert holds(found.params["batch"], 8 * 1000**0.5, 0.05) and isinstance(found.params["batch"].value, int)
    assert holds(found.params["step"], best_step(2048) * 1000**0.25, 0.05)
    assert holds(found.objective, best_loss(2048) + 2 * 1000**-0.3, 0.01)


@pytest.mark.slow
def test_sizes_that_only_moved_together_predict_only_along_their_line():
    findings = two_sizes([(128, 10), (256, 20), (512, 40)])
    assert findings.scalings == []
    assert holds(predict(findings, {"width": 1024, "tokens": 80}).params["batch"], 8 * 80**0.5, 0.05)
    with pytest.raises(SweepError, match="say nothing about width=1024, tokens=10"):
        predict(findings, {"width": 1024, "tokens": 10})


def test_a_choice_is_carried_over_and_a_level_is_kept_apart():
    records = Trials()
    for width, kind, act in itertools.product(WIDTHS, ["dense", "sparse"], ["relu", "gelu"]):
        loss = best_loss(width) + (kind == "sparse") + 0.1 * (act == "relu")
        records.add({"width": width, "kind": kind, "act": act}, loss)
    sweep = make_sweep(["width", "kind"], "minimize", width=WIDTHS, kind=["dense", "sparse"], act=["relu", "gelu"])
    found = predict(Findings(sweep, records), {"width": 4096, "kind": "sparse"})
    assert found.to_json()["params"] == {"act": {"value": "gelu", "interval": None}}
    assert holds(found.objective, best_loss(4096) + 1, 0.01)
    with pytest.raises(SpecError, match="one of dense, sparse"):
        predict(Findings(sweep, records), {"width": 4096, "kind": "other"})


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "Give a value for width"),
        ({"widht": 1}, "Did you mean 'width'"),
        ({"width": 1, "step": 1}, "'step' is not compared"),
        *(({"width": value}, "positive number") for value in (0, -1, "big", "nan", "inf", True, None, 10**400)),
        ({"width": 1e300}, "times beyond"),
    ],
)
def test_bad_values_are_refused(values, words):
    with pytest.raises(SpecError, match=words):
        predict(widths(), values)
