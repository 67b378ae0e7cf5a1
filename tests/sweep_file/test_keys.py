"""What the keys mean once they are resolved."""

import itertools
import random

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.job import CHECKPOINT
from sweeps.definition import grid
from sweeps.jobs.build import make_job
from sweeps.sweep_file.units import parse_size

SPACE = "{lr: {low: 0.01, high: 1, log: true}, size: [32, 64], beta: {choices: [0.9], when: size == 64}}"


def baselines(loaded):
    return [baseline.params for baseline in loaded.sweep.baselines]


def test_a_baseline_may_lie_outside_the_space(load):
    loaded = load(space=SPACE, baseline="{lr: 0, size: 48, beta: 0.9}", budget="{trials: 9}")
    assert (repr(baselines(loaded)), loaded.warnings) == ("[{'lr': 0.0, 'size': 48}]", [])


def test_a_baseline_runs_in_each_group_that_it_leaves_open(load):
    keys = {"space": SPACE, "compare": "size", "budget": "{trials: 9}"}
    assert baselines(load(baseline="{lr: 2, beta: 0.9}", **keys)) == [
        {"lr": 2, "size": 32},
        {"lr": 2, "size": 64, "beta": 0.9},
    ]
    assert baselines(load(baseline="{lr: 2, size: 32}", **keys)) == [{"lr": 2, "size": 32}]
    with pytest.raises(SpecError, match="none of the compared values"):
        load(baseline="{lr: 2, size: 48}", **keys)
    with pytest.raises(SpecError, match="no trial that the constraints"):
        load(baseline="{lr: 2, size: 32}", constraints="lr < 1", **keys)


def test_a_baseline_replaces_the_variants_and_is_completed_by_the_base(load_with_variants):
    assert baselines(load_with_variants(baseline="{lr: 0.07}")) == [{"lr": 0.07, "batch_size": 32}]


def test_a_required_metric_may_have_a_slash(load):
    sweep = load(require="[val/acc >= 0.9, tokens/seconds > 5, a / b < 1]").sweep
    assert [one.metric for one in sweep.other_metrics] == ["val/acc", "tokens", "a", "b"]


def test_resume_adds_its_words_only_when_continuing(load, tmp_path):
    loaded = load(
        command="run ${lr} ${sweep.trial_dir}",
        resume="{args: [--from, '${sweep.checkpoint}', 1.10], checkpoint: 'c-${lr}-*', grace: 2m}",
    )
    first, later = (make_job(loaded, 0, {"lr": 1}, 0, tmp_path, "v", False, resume) for resume in (False, True))
    assert later.command == (*first.command, "--from", CHECKPOINT, "1.10")
    assert (later.fresh_command, first.checkpoint, first.grace) == (first.command, "c-1-*", 120)


def test_outputs_and_slurm_options_are_normalised(load, tmp_path):
    sweep = load(
        outputs=f"[./out/, out/last.pt, {tmp_path}/a/../logs]",
        slurm="{time: 1:30:00, --cpus_per_task: 4, exclusive: true, requeue: false}",
    ).sweep
    assert sweep.outputs == ("out", "logs")
    assert sweep.slurm == {"time": "1:30:00", "cpus-per-task": "4", "exclusive": True}


@pytest.mark.parametrize(
    ("text", "size"), [("7b", 7), ("8.2MB", 8_200_000), ("500M", 5 * 10**8), (".5 kib", 512), ("2.P", 2 * 10**15)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


DIGITS = "{" + ", ".join(f"p{index}: {list(range(10))}" for index in range(9)) + "}"


@pytest.mark.parametrize("rule", ["p0 > p1", "p0 > p8 + 8"])
def test_a_huge_grid_skips_what_a_constraint_forbids(load, monkeypatch, rule):
    monkeypatch.setattr(grid, "MAX_FORBIDDEN", 100)
    assert next(load(space=DIGITS, constraints=rule, sampler="grid").sweep.space.cells())["p0"] > 0


def test_a_grid_that_is_nearly_all_forbidden_is_refused(load, monkeypatch):
    monkeypatch.setattr(grid, "MAX_FORBIDDEN", 100)
    with pytest.raises(SpecError, match=r"line 4: constraints: .* sampler: random"):
        load(space=DIGITS, constraints=" + ".join(f"p{index}" for index in range(9)) + " > 50", sampler="grid")


def test_skipping_loses_no_cell(load):
    rules = ["a < b", "c != a", "half > 0", "d > 0 or a == 0", "b + c < 4", "d < c"]
    entries = [
        "a: [0, 1, 2]",
        "b: [0, 1, 2]",
        "c: [0, 1, 2]",
        "d: {choices: [0, 1], when: b > 0}",
        "half: {expr: c / 2}",
    ]
    generator = random.Random(0)
    for _ in range(15):
        written = f"{{{', '.join(generator.sample(entries, 5))}}}"
        space = load(space=written, constraints=generator.sample(rules, 2)).sweep.space
        drawn = (dict(zip("abcd", cell, strict=True)) for cell in itertools.product(*[range(3)] * 3, range(2)))
        allowed = {tuple(space.active(cell).items()) for cell in drawn if space.allows(cell)}
        assert sorted(tuple(cell.items()) for cell in space.cells()) == sorted(allowed)
