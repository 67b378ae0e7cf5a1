import json

import pytest
import yaml

from sweeps.core.errors import SpecError
from sweeps.core.job import LATE_VALUES, VARIABLE, Resources
from sweeps.jobs.build import check_program, echo_warnings, possible_needs
from tests.sweep_file.conftest import job_for

MIXED = """
  late: {expr: lr * 3}
  lr: [0.1]
  amp: {choices: [false, true], flag: --half}
  ema: {choices: [false, true], flag: --ema, false_flag: --no-ema}
  size: {value: 4, flag: -b}
  plain: false"""


@pytest.mark.parametrize(
    ("macro", "words"),
    [
        ("args", "--late=0.3 --lr=0.1 --half --no-ema -b 4 --plain=False"),
        ("args_no_equals", "--late 0.3 --lr 0.1 --half --no-ema -b 4 --plain False"),
        ("args_no_boolean_flags", "--late=0.3 --lr=0.1 --half --no-ema -b 4"),
        ("args_no_hyphens", "late=0.3 lr=0.1 amp=True ema=False size=4 plain=False"),
        ("args_append_hydra", "+late=0.3 +lr=0.1 +amp=True +ema=False +size=4 +plain=False"),
        ("args_override_hydra", "++late=0.3 ++lr=0.1 ++amp=True ++ema=False ++size=4 ++plain=False"),
    ],
)
def test_argument_lists_keep_the_written_order(load, macro, words):
    job = job_for(load(command=f"run ${{{macro}}}", space=MIXED), lr=0.1, amp=True, ema=False)
    assert job.command == ("run", *words.split())


def test_json_macros(load):
    job = job_for(load(command="run --cfg=${args_json} ${args_json_file}", space="{a.b: [null]}"), **{"a.b": None})
    assert job.command == ("run", '--cfg={"a.b": null}', "/results/0007/sweep-args.json")
    assert json.loads(job.files["sweep-args.json"]) == {"a.b": None}


def test_a_value_stays_one_literal_argument(load):
    value = "a b; $(id) '${sweep.trial}' $${x}"
    loaded = load(command="""run "x ${text}" $${text} ${text}""", space=json.dumps({"text": [value]}))
    assert job_for(loaded, text=value).command == ("run", f"x {value}", "${text}", value)


def test_own_placeholders(load, monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    names = ["trial_dir", "trial", "seed", "variant", "gpus", "nodes", "port", "node_rank", "master_addr", "python"]
    loaded = load(
        command=" ".join(["run ${out}", *(f"${{sweep.{name}}}" for name in names)]),
        space="{lr: [1], out: '${root}/${lr}', root: '${sweep.trial_dir}'}",
        env="{SEED: '${sweep.seed}', DATA: '${envvar:DATA}/x'}",
        resources="{gpus: 0.5, nodes: 2}",
        metrics="{files: '${out}/*.csv'}",
    )
    job = job_for(loaded, lr=1)
    assert job.command[1:] == (
        "/results/0007/1",
        "/results/0007",
        "7",
        "42",
        "only-7",
        "1",
        "2",
        *LATE_VALUES.values(),
    )
    assert job.env == {"SEED": "42", "DATA": VARIABLE.format("DATA") + "/x"}
    assert job.metric_files == ("/results/0007/1/*.csv",)
    assert loaded.warnings == []


def test_a_launcher_gets_one_process_without_gpus(load):
    loaded = load(
        command="run --nproc_per_node=${sweep.gpus} --nproc-per-node ${sweep.gpus} --gpus ${sweep.gpus} ${lr}"
    )
    assert " ".join(job_for(loaded, lr=1).command) == "run --nproc_per_node=1 --nproc-per-node 1 --gpus 0 1"


def test_an_inactive_parameter_takes_its_option_along(load):
    loaded = load(
        command="run --scale ${scale} --again=${scale} -v ${amp} last ${scale}",
        space="{amp: {choices: [false, true], flag: --amp}, scale: {choices: [8], when: amp}}",
        env="{SCALE: '${scale}'}",
    )
    on, off = job_for(loaded, amp=True, scale=8), job_for(loaded, amp=False)
    assert (on.command, on.env) == (("run", "--scale", "8", "--again=8", "-v", "--amp", "last", "8"), {"SCALE": "8"})
    assert (off.command, off.env) == (("run", "-v", "last", ""), {})


def test_words_stay_as_they_were_spelt(load):
    loaded = load(command="[run, --epochs, 3, 1.10, no, 1e-5, ${lr}, --x=${lr}]", env="{A: 1, B: true, C: 0.10, D: }")
    job = job_for(loaded, lr=0.1)
    assert job.command == ("run", "--epochs", "3", "1.10", "no", "1e-5", "0.1", "--x=0.1")
    assert job.env == {"A": "1", "B": "true", "C": "0.10", "D": ""}


def test_a_pasted_space_separates_words(load):
    assert load(command="run --x\N{NO-BREAK SPACE}${lr} a#b").sweep.command == ("run", "--x", "${lr}", "a#b")


@pytest.mark.parametrize("style", ["|", ">", ""])
def test_continued_lines(load, style):
    assert load(command=f"{style}\n  run \\\n  --x ${{lr}}").sweep.command == ("run", "--x", "${lr}")


def test_the_config_gets_typed_values_and_is_not_substituted(load_with_variants):
    loaded = load_with_variants(
        command="run ${sweep.config} ${only_here} ${epochs}",
        space="{model.width: [16], only_here: [1], seed: {value: '${sweep.seed}', new: true}}",
    )
    job = job_for(loaded, lr=0.3, batch_size=128, only_here=1, **{"model.width": 16})
    config = yaml.safe_load(job.files[job.command[1].removeprefix("/results/0007/")])["only-7"]
    assert config == {"lr": 0.3, "batch_size": 128, "epochs": 9, "note": "${kept}", "model": {"width": 16}, "seed": 42}
    assert job.command[2:] == ("1", "9")


def test_a_parameter_may_hold_the_config(load_with_variants):
    job = job_for(load_with_variants(command="run ${file}", space="{file: '${sweep.config}'}"), lr=1, batch_size=32)
    assert job.command == ("run", f"/results/0007/{next(iter(job.files))}")


def test_needs(load):
    assert [job_for(load(), has_gpus, lr=0.1).resources.gpus for has_gpus in (False, True)] == [0, 1]
    sweep = load(
        space="{size: [128, 256, 1024]}",
        constraints="size < 1000",
        resources="{gpus: {expr: size // 128}, cpus: 3, custom: {disk: 1}, accelerator: A100}",
    ).sweep
    assert possible_needs(sweep, False) == [Resources(gpus, 3, 1, (("disk", 1),), "A100") for gpus in (1, 2)]


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("python train.py", None),
        ("python -m anything", None),
        ("python ${lr}.py", None),
        ("${env} ${sweep.python} -u trian.py", "Did you mean 'train.py'"),
        ("./train.py", "not executable"),
        ("train.py", "write ./train.py"),
        ("no-such-trainer", "not on PATH"),
    ],
)
def test_check_program(load, tmp_path, command, problem):
    (tmp_path / "train.py").touch()
    found = check_program(load(command=f"{command} ${{args}}").sweep)
    assert problem in found if problem else found is None


@pytest.mark.parametrize(
    ("key", "given", "name", "echoed", "warns"),
    [
        ("amp", False, "amp", True, True),
        ("amp", False, "amp", "False", False),
        ("amp", True, "amp", 1, False),
        ("lr", 0.0123456, "lr", 0.0123, False),
        ("lr", 0.12, "lr", 0.1, True),
        ("lr", 1e-5, "lr", "1e-05", False),
        ("lr", 1e-5, "lr", 0.001, True),
        ("optimizer.lr", 0.5, "lr", 0.1, True),
        ("batch-size", 64, "Batch_Size", 32, True),
        ("optimizer", "adam", "optimizer", "adamw", True),
        ("optimizer", "adam", "optimizer", "Optimizer.ADAM", False),
        ("layers", [1, 2], "layers", "(1, 2)", False),
        ("lr", 0.5, "min_lr", 0.1, False),
    ],
)
def test_echoes(load, key, given, name, echoed, warns):
    sweep = load(space=json.dumps({key: [given]})).sweep
    assert [key in warning for warning in echo_warnings(sweep, {key: given}, {name: echoed})] == [True] * warns


@pytest.mark.parametrize(
    ("words", "warns"),
    [
        ("--section medium", False),
        ("--section=medium --name ${sweep.variant}", False),
        ("--out runs/${sweep.variant}", True),
    ],
)
def test_a_command_that_reads_the_bases_own_section_gets_the_values_there(load_with_variants, words, warns):
    loaded = load_with_variants(command=f"run ${{sweep.config}} {words}", base="medium")
    config = yaml.safe_load(job_for(loaded, lr=0.3, batch_size=32).files["only-7.yaml"])
    assert (config["medium"]["lr"], config["large"]["lr"]) == (0.3, 0.2)
    assert any("selects no section" in warning for warning in loaded.warnings) == warns


def test_a_command_that_reads_another_section_is_refused(load_with_variants):
    with pytest.raises(SpecError, match="selects the section large"):
        load_with_variants(command="run ${sweep.config} --section large", base="medium")


@pytest.mark.parametrize(
    ("words", "warns"),
    [
        ("${sweep.config} --batch-size 8", True),
        ("${sweep.config} lr=0.5 --out ${sweep.trial_dir}", True),
        ("${args} --lr=0.5", True),
        ("--lr 0.5 ${args}", False),
        ("${sweep.config} --lr ${lr} --batch_size=${half}", False),
    ],
)
def test_an_option_that_overrides_a_searched_key(load_with_variants, words, warns):
    loaded = load_with_variants(command=f"run ${{sweep.variant}} {words}", space="{half: {expr: batch_size // 2}}")
    assert any("overrides the searched" in warning for warning in loaded.warnings) == warns
