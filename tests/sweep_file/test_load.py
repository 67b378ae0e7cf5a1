import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sweeps.core.errors import SpecError
from sweeps.definition.sweep import Disk
from sweeps.sweep_file.load import load_spec, read_scoring
from sweeps.sweep_file.schema import Spec
from tests.sweep_file.conftest import job_for

AS_DICT = {"name": "x", "command": "run ${args}", "objective": {"metric": "loss", "goal": "minimize"}}

FAULTS = [
    ("budgte", "{trials: 3}", "line 4: budgte: unknown key. Did you mean 'budget'?"),
    ("budget", "40", "budget: {trials: 40}"),
    ("budget", "{trials: 0}", "budget.trials: must be greater"),
    ("budget", "{trials: true}", "must be a number"),
    ("budget", "{time: 12}", "give it a unit"),
    ("timeout", "1:30:00", "give it a unit"),
    ("disk", "{min_free: 5}", "give it a unit"),
    ("objective", "{metric: loss}", "line 3: objective.goal: is required"),
    ("objective", "{metric: loss, goal: max}", "Did you mean 'maximize'?"),
    ("objective", "{metric: loss, goal: minimize, aggregate: mean_of_last_0}", "N from 1"),
    ("space", "{x: {low: 0, high: 1}}", "type: float"),
    ("space", "\n  x: [1]\n  y:\n    low: 1\n    hihg: 2", "line 6: space.y.hihg: unknown key. Did you mean 'high'?"),
    ("space", "{x: {low: 2, high: 1}}", "swap them"),
    ("space", "{x: {low: 0, high: 0.1, log: true}}", "above 0"),
    ("space", "{x: {low: 1, high: 2, choices: [1]}}", "exactly one of"),
    ("space", "{x: {low: 0.5, high: 2}}", "budget: a search over x never ends"),
    ("space", "{x: []}", "nothing to choose from"),
    ("space", "{x: [1.0, 1.00]}", "listed twice"),
    ("space", "{x: [1], x: [2]}", "duplicate key"),
    ("space", "{optimizer: {lr: [1]}}", "written with dots"),
    ("space", "{a: [1], b: {expr: min(a, 1)}}", "put quotes round"),
    ("space", "{a: [0, 2], b: {expr: 1 / a}}", "space.b.expr: cannot work out '1 / a' at a=0"),
    ("space", "{a: [sgd], b: {choices: [1], when: a == sgd}}", "Text goes in quotes"),
    ("space", "{a-b: [1], c: {expr: a-b}}", "${a-b}"),
    ("space", "{a: {expr: b}, b: {expr: a}}", "circle"),
    ("space", "{a: '${b}', b: '${a}'}", "circle"),
    ("constraints", "[lr > 5]", "no trial satisfies"),
    ("constraints", "[lr = 5]", "Compare with =="),
    ("resources", "{gpus: 1.5}", "resources.gpus"),
    ("resources", "{gpus: {expr: lr * 12}}", "gives at lr=0.1"),
    ("resources", "{nodes: 0}", "resources.nodes"),
    ("sampler", "tep", "Did you mean 'tpe'?"),
    ("metrics", "{patterns: [loss]}", "no named group"),
    ("name", "../up", "cannot name a folder"),
    ("workdir", "nowhere", "not a folder"),
    ("command", "run ${lrr}", "line 1: command: unknown placeholder ${lrr}. Did you mean 'lr'?"),
    ("command", "run ${lr", "never closed"),
    ("command", "run '${lr}", "cannot be split"),
    ("command", "run ${lr} > log", "no shell"),
    ("command", "A=1 run ${lr}", "env: {A: 1}"),
    ("command", "run x${args}", "word of its own"),
    ("command", "run", "line 2: space.lr: is searched but reaches nothing"),
    ("command", "run ${sweep.config}", "add variants"),
    ("env", "{A: '${HOME}'}", "${envvar:HOME}"),
    ("compare", "[lrr]", "Did you mean 'lr'?"),
    ("roles", "{lr: rate}", "roles.lr"),
    ("base", "small", "add variants"),
    ("baseline", "\n  lr: 0.1\n  lrr: 1", "line 6: baseline.lrr: is not searched. Did you mean 'lr'?"),
    ("baseline", "{lr: [1, 2]}", "must be one value"),
    ("baseline", "0.1", "baseline: {lr: 0.001}"),
    ("require", "\n- seconds < 5\n- acc", "line 6: require[1]: 'acc' must compare"),
    ("require", "seconds < '2h'", "must compare"),
    ("require", "lr < 1", "use constraints"),
    ("objective", "[{metric: a, goal: minimize}, {metric: a, goal: maximize}]", "objective[1]: a is listed twice"),
    ("objective", "[{metric: a, goal: minimize}, {metric: b}]", "objective[1].goal: is required"),
    ("repeats", "{tops: 3}", "repeats.tops: unknown key. Did you mean 'top'?"),
    ("seeds", "0", "seeds: must be greater"),
    ("resume", "sometimes", "resume: true"),
    ("resume", "{args: '--from ${sweep.checkpoint}'}", "resume.args: ${sweep.checkpoint} needs a glob"),
    ("resume", "{args: '--from ${nothing}'}", "resume.args: unknown placeholder"),
    ("command", "run ${lr} ${sweep.checkpoint}", "first start"),
    ("outputs", "[out, ../up]", "outputs[1]: '../up' must be a file or folder inside"),
    ("outputs", ".", "inside"),
    ("outputs", "'*.pt'", "plain path"),
    ("outputs", "train.py", "would lack train.py"),
    ("notify", "mail ${lr}", "belongs to no trial"),
    ("notify", "cat > x", "no shell"),
    ("slurm", "{p: gpu}", "slurm.p: must be an sbatch option's long name"),
    ("slurm", '{comment: "a\\nb"}', "one line"),
    ("slurm", "{array: 1-3}", "one plain job"),
    ("encoding", "hex", "no text encoding"),
    ("space", "{x: {choices: [64, 64], spread: true}}", "needs lists"),
    ("variants", "nothing.yaml", "nothing.yaml"),
]


@pytest.mark.parametrize(("key", "text", "message"), FAULTS)
def test_a_fault_names_its_file_line_and_cause(load, key, text, message):
    with pytest.raises(SpecError, match=r"trial\.yaml") as raised:
        load(**{key: text})
    assert message in str(raised.value)


WORDS = ["lr", "auto", "grid", "${lr}", "${", "1h", "lr * 2", "", "\0", "choices", "low", "high", "step", "log", "expr"]
WORDS += ["when", "value", "kind", "trials", "gpus", "nodes", "files", "patterns", "values", "min", "max", "q", "type"]
ANYTHING = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, -1, 3, 0.5, math.nan, math.inf, 10**400]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*WORDS, 1]), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    "start",
    [
        {**AS_DICT, "space": {"lr": [1, 2]}},
        {"name": "x", "program": "a.py", "method": "random", "parameters": {"lr": {"values": [1]}}},
    ],
)
@settings(max_examples=400, suppress_health_check=list(HealthCheck))
@given(key=st.sampled_from([*Spec.model_fields, "method", "metric", "parameters", "early_terminate"]), value=ANYTHING)
@pytest.mark.slow
def test_any_input_loads_or_is_refused_in_words(start, key, value):
    try:
        assert load_spec({**start, key: value}).sweep.command
    except SpecError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"space": "{amp: [false, true]}"}, "--amp=False"),
        ({"space": "{lr: [1, 2], big: {expr: lr > 1}}"}, "--big=False"),
        ({"command": "run --output_dir out ${args}"}, "out (--output_dir)"),
        ({"command": "run --save-dir=out/${lr} ${args}", "space": "{lr: [1], wd: [1, 2]}"}, "would share"),
        ({"space": "{lr: [1], log_dir: logs}"}, "logs (log_dir)"),
        ({"metrics": "{files: log.csv}"}, "each other's numbers"),
        ({"command": "run ${lr}", "space": "{lr: [1], epochs: 3}"}, "epochs never reaches"),
        ({"command": "run $HOME/x ${lr}"}, "${envvar:HOME}"),
        ({"space": "{x: [null, 1]}"}, "omit_null"),
        ({"command": "run --amp=${amp}", "space": "{amp: [false, true]}"}, "--amp=False"),
        ({"command": "run --amp ${amp}", "space": "{amp: {choices: [false, true], flag: --amp}}"}, "--amp=False"),
        ({"command": "deepspeed --num_gpus ${sweep.gpus} a.py ${args}"}, "deepspeed --num_gpus replaces"),
        ({"command": "deepspeed --include=localhost:0 a.py ${args}"}, "deepspeed --include replaces"),
        ({"command": "accelerate launch --gpu_ids 0,1 a.py ${args}"}, "--gpu_ids replaces"),
        ({"command": "run --device cuda:1 ${args}"}, "counts them from 0"),
        ({"env": "{CUDA_VISIBLE_DEVICES: 0}"}, "all would share 0"),
        ({"command": "run hydra.job.chdir=true ${args_no_hyphens}"}, "hydra.run.dir"),
        ({"command": "python -m app -m hydra.run.dir=${sweep.trial_dir} ${args_no_hyphens}"}, "whole Hydra sweep"),
        ({"seeds": 3}, "no seed reaches"),
        ({"command": "run ${args} ${sweep.seed}", "repeats": "{}", "budget": "{trials: 11}"}, "would take 12"),
        ({"space": "{lr: [1, 2], wd: [3]}", "baseline": "{lr: 1}"}, "runs with wd=3"),
        ({"resume": "true"}, "resume has no effect"),
        ({"disk": "{bulky: 5MB}"}, "disk.bulky has no effect"),
        ({"sampler": "grid", "warm_start": "old"}, "warm_start has no effect"),
        ({"timeout": "1m", "stall_timeout": "2m"}, "stall_timeout has no effect"),
        ({"space": "{a: [sgd], b: {choices: [1], when: a == 'SGD'}}"}, "never true"),
        ({"compare": "lr", "repeats": 2, "budget": "{trials: 5}"}, "would take 6"),
        ({"sampler": "random"}, "ends after 2 trials"),
        ({"lr_rule": "linear"}, "no effect"),
    ],
)
def test_warnings(load, keys, warning):
    assert [warning in text for text in load(**keys).warnings] == [True]


def test_a_seed_drawn_from_a_range_reaches_the_trainer(load):
    space = "{lr: [1, 2], seed: {low: 0, high: 10000}}"
    assert load(space=space, seeds=3, budget="{trials: 6}").warnings == []


def test_a_sound_sweep_has_no_warning(load):
    loaded = load(
        command="run --data_dir data --output-dim 10 --resume_checkpoint_dir old --log_dir ${sweep.trial_dir} ${args} "
        "--device cuda:0 --gpus 2 --save_dir runs/a",
        outputs="runs",
        space="{amp: {choices: [false, true], flag: --amp}}",
    )
    assert loaded.warnings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_any_encoding_gives_the_same_sweep(write, encoding):
    path = write(space="\n  name: [é]", command="|\n  run \\\n  ${args}")
    expected = load_spec(path).sweep
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_spec(path).sweep == expected


def test_defaults_and_overrides(write, tmp_path):
    path = write(budget="{trials: 9, time: 1h}", disk="{keep_best: 2, bulky: 5MB}")
    sweep, changed = load_spec(path).sweep, load_spec(path, name="other", trials=3).sweep
    assert (sweep.name, sweep.workdir, sweep.disk) == ("trial", str(tmp_path), Disk(keep_best=2, bulky=5_000_000))
    assert (changed.name, changed.budget.trials, changed.budget.time) == ("other", 3, 3600)
    with pytest.raises(SpecError, match="cannot name a folder"):
        load_spec(path, name="a/b")


def test_python_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = {"a": np.array([1, 2]), "b": range(2), "c": (np.float32(0.5),), "d": Path("x")}
    spec = Spec(**AS_DICT, space=space, resources={"gpus": {"expr": "a"}})
    loaded = load_spec(spec, trials=2)
    assert job_for(loaded, **next(loaded.sweep.space.cells())).command[1:] == ("--a=1", "--b=0", "--c=0.5", "--d=x")
    assert (loaded.sweep.workdir, spec.budget.trials) == (str(tmp_path), None)
    assert load_spec(spec.model_dump(), trials=2).sweep == loaded.sweep
    with pytest.raises(SpecError, match="objective: is required"):
        Spec(command="run")
    with pytest.raises(SpecError, match="name"):
        load_spec({**AS_DICT, "name": None})


def test_scoring_needs_no_variants(write):
    objective, patterns, files = read_scoring(write(variants="gone", metrics="{patterns: '(?P<x>.)', files: a.csv}"))
    assert (objective.metric, patterns[0].regex, files) == ("loss", "(?P<x>.)", ("a.csv",))


def test_roles_of_a_plain_space(load):
    sweep = load(space="{min_lr: [1e-6, 1e-5], learning_rate: [0.1, 1], bs: 64}", compare="lr").sweep
    assert (sweep.roles, sweep.compare) == ({"lr": "learning_rate", "batch_size": "bs"}, ("learning_rate",))


def test_a_stated_range_is_searched_whole_unless_a_rule_is_stated(load_with_variants):
    space = "{lr: {low: 0.01, high: 10, log: true}}"
    whole, ruled = load_with_variants(space=space).sweep, load_with_variants(space=space, lr_rule="linear").sweep
    assert whole.lr_window(32) == whole.lr_window(512) == (0.01, 10)
    assert (ruled.lr_window(32), ruled.lr_window(512)) == ((0.01, 10 / 16), (0.16, 10))


def test_a_narrow_range_flattens_the_rule(load_with_variants):
    loaded = load_with_variants(space="{lr: {low: 0.1, high: 0.4, log: true}}", lr_rule="linear")
    small, large = loaded.sweep.lr_window(32), loaded.sweep.lr_window(512)
    assert 0.1 == small[0] < small[1] < large[0] < large[1] == 0.4
    assert "too narrow" in loaded.warnings[0]


def test_a_derived_range_follows_the_stated_batch_sizes(load_with_variants):
    low, high = load_with_variants(space="{batch_size: [32, 8192]}").sweep.lr_window(8192)
    assert low < 0.05 * 16 < 0.05 * 256 < high


def test_baselines_are_distinct_inside_the_space_and_allowed(load_with_variants):
    def baselines(**keys):
        return [tuple(baseline.params.values()) for baseline in load_with_variants(**keys).sweep.baselines]

    assert baselines() == [(0.05, 32), (0.1, 128), (0.2, 512)]
    assert baselines(space="{batch_size: [128, 512]}", constraints="batch_size < 50 * epochs") == [(0.1, 128)]
    assert repr(baselines(derive="[]", space="{epochs: [9.0, 20.0]}")) == "[(9.0,)]"
    assert baselines(space="{unheard_of: {choices: [1], new: true}}") == []


def test_a_base_that_never_reaches_the_trainer_gets_a_warning(load_with_variants):
    base = load_with_variants().sweep.base
    assert "does not get the base" in load_with_variants(base=base, command="python train.py ${args}").warnings[0]
    assert load_with_variants(base=base, command=f"python train.py experiment={base} ${{args}}").warnings == []


def test_a_key_that_the_base_lacks(load_with_variants):
    with pytest.raises(SpecError, match=r"Did you mean 'model\.width'"):
        load_with_variants(space="{width: [1, 2]}")
    assert "Did you mean 'epochs'" in load_with_variants(space="{epoch: 3}").warnings[0]


def test_dry_run_shows_commands_and_differences(load_with_variants, cli, tmp_path):
    path = load_with_variants(command="${sweep.python} absent.py ${sweep.config} --port ${sweep.port}").path
    done = cli("run", path, "--dry-run")
    assert f"$ {sys.executable} absent.py " in done.stdout
    assert "lr: 0.05 -> 0.2\n    batch_size: 32 -> 512" in done.stdout
    assert "warning: the program absent.py does not exist" in done.stderr
    first = json.loads(cli("run", path, "--dry-run", "--json").stdout)["trials"][0]
    assert (first["params"], first["command"][-1]) == ({"lr": 0.05, "batch_size": 32}, "29500")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["configs.yaml", "trial.yaml"]
    assert "Traceback" not in cli("run", path, status=2).stderr


@pytest.mark.slow
def test_loading_imports_nothing_heavy(write):
    check = "import sys; from sweeps.sweep_file.load import load_spec; load_spec(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", check, write()], text=True).split()
    assert not {"ray", "optuna", "pandas"}.intersection(modules)


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        ("16, 32", "fixed at the text"),
        ("loguniform(1e-4, 1)", "fixed at the text"),
        ("[no, fp16]", "YAML reads no as False"),
        ("0,1", None),
        ("['no', fp16]", None),
    ],
)
def test_a_value_that_is_not_what_it_looks_like(load, entry, warning):
    warnings = load(space=f"\n  x: {entry}").warnings
    assert any(warning in given for given in warnings) if warning else not warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [("lr: 0.1\nepochs: 3", "no sweep file"), ("tune: {method: grid, parameters: {}}", "tune: holds a W&B sweep")],
)
def test_another_kind_of_file(tmp_path, text, cause):
    (tmp_path / "other.yaml").write_text(text)
    with pytest.raises(SpecError, match=cause):
        load_spec(tmp_path / "other.yaml")
