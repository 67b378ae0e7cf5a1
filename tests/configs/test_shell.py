"""Shell scripts. Real bash runs each trial's script, with a trainer that prints its arguments."""

import itertools
import subprocess

import pytest

from sweeps.core.errors import SpecError

SCRIPTS = {
    "plain": "python fit.py \\\n  --lr 0.1 \\\n  --amp \\\n  --size 8",
    "equals": "A=1 python -m fit --lr=0.1 --amp --size='8' 2>&1 | cat  # --lr=3",
    "launcher": 'python -m torch.distributed.run --nnodes 2 fit.py --lr 0.1 --amp --size 8 "$@"',
    "variables": 'LR=${LR:-0.1}\nexport N=4\npython fit.py --lr "$LR" --amp --size $((N * 2))',
    "gathered": 'A=" \\\n --lr 0.1 \\\n --amp "\nA="$A --size 8"\nCMD="python fit.py $A"\nbash -c "$CMD"',
    "array": 'A=(\n  --lr 0.1  # peak\n  --amp\n)\nA+=(--size 8)\npython fit.py "${A[@]}"',
    "function": "go() {\n  python fit.py --lr $1 --amp --size 8\n}\ngo 0.1",
    "branches": "M=b\ncase $M in\n a|c) N=1;;\n b) N=8;;\nesac\nif [ $M = b ]; then L=0.1; else L=9; fi\n"
    "python fit.py --lr $L --amp --size $N",
    "heredoc": "cat <<EOF > /dev/null\npython fit.py --lr 7 it's\nEOF\npython fit.py --lr 0.1 --amp --size 8 &",
    "own folder": 'source "$(dirname "$0")/env.sh"\npython fit.py --lr 0.1 --amp --size $N',
}


def arguments(path, root):
    """Of each start of the trainer, with `--key=value` as two words."""
    (root / "python").write_text("#!/bin/sh\nprintf '%s\\037' \"$@\"; printf '\\036'")
    (root / "python").chmod(0o755)
    out = subprocess.check_output(["bash", path], cwd=root, env={"PATH": f"{root}:/usr/bin:/bin"}, text=True)
    runs = [run.split("\037")[:-1] for run in out.split("\036")[:-1]]
    words = [[part for word in run for part in (word.split("=", 1) if word[:2] == "--" else [word])] for run in runs]
    return [run[next(at for at, word in enumerate(run) if word in ("fit", "fit.py")) + 1 :] for run in words]


@pytest.mark.parametrize("style", SCRIPTS)
def test_the_trainer_gets_the_trials_values(load, trial, tmp_path, style):
    variants = load({"scripts/a.sh": SCRIPTS[style], "scripts/env.sh": "N=8"})
    assert variants.settings("a") == {"lr": 0.1, "amp": True, "size": 8}
    path = trial(variants, {"lr": 2e-05, "amp": False, "size": 16, "new": 3})
    assert arguments(path, tmp_path) == [["--lr", "2e-05", "--size", "16", "--new", "3"]]


@pytest.mark.parametrize("style", SCRIPTS)
@pytest.mark.parametrize("text", ["a b", "$(touch made)", "x'; touch made; '\"`touch made`", "*"])
def test_text_stays_text_or_is_refused(load, trial, tmp_path, style, text):
    variants = load({"scripts/a.sh": SCRIPTS[style], "scripts/env.sh": "N=8"})
    try:
        path = trial(variants, {"lr": text})
    except SpecError:
        assert style == "gathered"
        return
    (words,) = arguments(path, tmp_path)
    assert dict(itertools.pairwise(words))["--lr"] == text
    assert not (tmp_path / "made").exists()


def test_a_variable_changes_where_it_is_set_unless_another_flag_reads_it(load):
    text = "#SBATCH -N 1\nB=8\nL=0.1\necho $B > ds.json\npython fit.py --batch $B --lr $L --head_lr $L\n"
    written = load({"a.slurm": text}).render("a", {"batch": 4, "lr": 0.2}, "t").files["t.slurm"]
    assert written == text.replace("B=8", "B=4").replace("--lr $L", "--lr 0.2")


@pytest.mark.parametrize(
    "start", ["L=$(cat rate)", "L=1; if [ -f x ]; then L=2; fi", "L=$1", "R=(1 2); L=${R[$TASK]}", "L=1; read L"]
)
def test_what_depends_on_running_is_unknown_but_can_be_set(load, trial, tmp_path, start):
    variants = load({"a.sh": f"{start} </dev/null\npython fit.py --lr $L --size 8"})
    assert variants.settings("a")["lr"].startswith("${")
    assert arguments(trial(variants, {"lr": 0.5}), tmp_path) == [["--lr", "0.5", "--size", "8"]]


def test_the_command_that_trains_is_chosen(load):
    text = (
        "python prepare.py --a 1 --b 2 --c 3\npython fit.py optim.lr=0.1 SOLVER.STEPS 5\npython test.py --batch_size 2"
    )
    assert load({"a.sh": text}).settings("a") == {"optim.lr": 0.1, "SOLVER.STEPS": 5}


def test_each_start_of_the_trainer_is_a_variant_and_a_trial_makes_only_one(load, trial, tmp_path):
    text = "for lr in 0.1 0.2; do\n  python fit.py --lr $lr --size 8\ndone\npython fit.py --lr 0.3 --size 9"
    variants = load({"a.sh": text})
    assert [variants.settings(name)["lr"] for name in variants.names] == [0.1, 0.2, 0.3]
    assert arguments(trial(variants, {"size": 4}, "a-2"), tmp_path) == [["--lr", "0.2", "--size", "4"]]
    assert arguments(trial(variants, {"lr": 0.5}, "a-3"), tmp_path) == [["--lr", "0.5", "--size", "9"]]


def test_settings_in_the_environment(load):
    variants = load({"a.sh": "export LR=0.1 BATCH_SIZE=8\n./fit"})
    assert variants.render("a", {"LR": 0.2}, "t").files["t.sh"] == "export LR=0.2 BATCH_SIZE=8\n./fit"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x=1\npython fit.py --name 'a", "line 2: .*never closed"),
        ("if true; then\npython fit.py", "'fi' is missing"),
        ("a=xx\n" + "a=$a$a\n" * 60, "limit"),
        ("f() { f; }; f", "limit"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.slow
def test_faults(load, text, message):
    with pytest.raises(SpecError, match=message):
        load({"a.sh": text})


def test_a_variable_takes_no_text_that_the_shell_could_act_on(load):
    with pytest.raises(SpecError, match="LR cannot be set to 'a b'"):
        load({"a.sh": "export LR=0.1\n./fit"}).render("a", {"LR": "a b"}, "t")
