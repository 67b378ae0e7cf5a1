import random

import pytest

from sweeps.preflight.probe_resume import checkpoint_glob
from sweeps.sweep_file.init import launchers
from sweeps.sweep_file.init.options import options_in_help
from sweeps.sweep_file.load import load_spec
from tests.init.conftest import loaded
from tests.sweep_file.conftest import SECTIONS, job_for

LOG = "".join(
    f"epoch {n} lr 0.1 train loss {3 / n:.3f} train acc {n / 8} valid loss {4 / n:.3f} valid acc {n / 10}\n"
    for n in range(1, 5)
)
HYDRA = {
    "app.py": '@hydra.main(config_path="conf", config_name="main")\ndef go(cfg): ...',
    "conf/main.yaml": "defaults: [_self_, experiment: null, search: null]\noptim: {lr: 0.001}\nwidth: 16\nout_dir: o",
    "conf/other.yaml": "learning_rate: 0.3",
    "conf/experiment/wide.yaml": "# @package _global_\noptim: {lr: 0.05}\nwidth: 512",
    "conf/search/tpe.yaml": "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n"
    "      width: choice(8, 32)",
}


def test_from_configs_and_a_log(cli, tmp_path):
    (tmp_path / "configs.yaml").write_text(SECTIONS)
    (tmp_path / "old.log").write_text(LOG)
    words = ["init", "--log", "old.log", "--variants", "configs.yaml", "-o", "a/new.yaml", "--"]
    words += ["run", "--file=configs.yaml", "--config", "medium"]
    cli(*words)
    path = tmp_path / "a/new.yaml"
    sweep = load_spec(path).sweep
    assert sweep.command == ("run", "--file=${sweep.config}", "--config", "${sweep.variant}")
    assert (sweep.base, sweep.compare, sweep.workdir) == ("medium", (), str(tmp_path))
    assert (sweep.objective.metric, sweep.objective.goal) == ("valid/acc", "maximize")
    assert (sweep.pruner.kind, sweep.on_doubt, sweep.resume) == ("auto", "stop", None)
    assert [one.params for one in sweep.baselines] == [{key: sweep.base_settings[key] for key in sweep.space.searched}]
    assert sweep.lr_slide == 0.5

    path.write_text("mine")
    assert "exists already" in cli(*words, status=2).stderr
    assert path.read_text() == "mine"


def test_from_the_command_alone(drafted):
    sweep = loaded(drafted("A='x y' run --lr 3e-4 --batch-size=64 --note \"it's: #1\" --min_lr 1e-6"))
    job = job_for(sweep, lr=0.001, batch_size=32)
    assert job.command == ("run", "--lr", "0.001", "--batch-size=32", "--note", "it's: #1", "--min_lr", "1e-6")
    assert job.env == {"A": "x y"}
    assert sweep.sweep.baselines[0].params == {"lr": 3e-4, "batch_size": 64}
    assert sweep.sweep.lr_window(64) == (3e-5, 3e-3)
    assert sweep.sweep.pruner.kind == "none"  # no curve has been seen


@pytest.mark.parametrize(
    ("source", "added"),
    [
        ('p.add_argument("-l", "--base-lr", type=float, default=2e-3)', "--base-lr ${base_lr}"),
        ('p.add_argument("--lr")\np.add_argument("--blr", default=2e-3)', "--blr ${blr}"),
        ('p.add_argument("-l", dest="lr", default="2e-3")', "-l ${lr}"),
        ('@click.option("--lr", default=0.002)\ndef f(): ...', "--lr ${lr}"),
        ('flags.DEFINE_float("learning_rate", 2e-3, "")', "--learning_rate ${learning_rate}"),
        (
            "class A:\n  learning_rate: float = 2e-3\n  batch_size: int = 0\ntyro.cli(A)",
            "--learning-rate ${learning_rate}",
        ),
        ("def main(data, base_lr=2e-3): ...\nfire.Fire(main)", "--base_lr ${base_lr}"),
        ("def main(base_lr=typer.Option(2e-3)): ...\ntyper.run(main)", "--base-lr ${base_lr}"),
        ("lr = 2e-3\nmin_lr = 1e-5\nexec(open('configurator.py').read())", "--lr=${lr}"),
        ("from options import parse", "--init_lr ${init_lr}"),
    ],
)
def test_an_option_is_spelt_as_the_script_declares_it(drafted, source, added):
    options = (
        'p.add_argument("--init_lr", default=2e-3)\nif __name__ == "__main__":\n  p.add_argument("--lr", default=1)'
    )
    plan = drafted("python t.py", {"t.py": source, "options.py": options})
    assert plan.spec["command"] == f"python t.py {added}"
    assert list(plan.spec["baseline"].values()) == [2e-3]


def test_a_short_option_in_the_command_is_known_by_its_long_name(drafted):
    plan = drafted("python t.py -b 32", {"t.py": 'p.add_argument("-b", "--batch-size", default=8)'})
    assert (plan.spec["command"], plan.spec["baseline"]) == ("python t.py -b ${batch_size}", {"batch_size": 32})


def test_training_arguments(drafted):
    source = "class Own(transformers.TrainingArguments): ...\nHfArgumentParser((Data, Own))"
    plan = drafted("python t.py --output_dir=/models/x", {"t.py": source})
    assert plan.spec["command"].split()[2:4] == [
        "--output_dir=${sweep.trial_dir}/x",
        "--learning_rate=${learning_rate}",
    ]
    assert plan.spec["baseline"] == {"learning_rate": 5e-5, "per_device_train_batch_size": 8}


def test_no_flag_is_invented(drafted):
    for log in (None, "learning_rate = 0.01\nbatch_size = 8\nout_dir = 'mine'\n" + LOG):
        plan = drafted("python t.py", {"t.py": ""}, log=log)
        assert plan.spec["command"] == "python t.py"
        assert "nothing shows how the trainer takes" in plan.needs[0]
    assert (plan.spec["baseline"]["learning_rate"], plan.spec["outputs"]) == (0.01, ["mine"])


def test_a_log_that_names_the_commands_options_names_the_others(drafted):
    plan = drafted("python t.py --epochs=3", {"t.py": ""}, log="learning_rate = 0.01\nepochs = 3\n" + LOG)
    assert plan.spec["command"] == "python t.py --epochs=3 --learning_rate=${learning_rate}"


def test_options_go_before_a_list_that_would_swallow_them(drafted):
    plan = drafted("python t.py --opts MODEL.DEPTH 5", {"t.py": 'p.add_argument("--lr", default=0.1)'})
    assert plan.spec["command"] == "python t.py --lr ${lr} --opts MODEL.DEPTH 5"


def test_the_users_own_placeholders(drafted):
    plan = drafted("run --rate ${lr} --out ${sweep.trial_dir} --depth ${depth}")
    assert list(loaded(plan).sweep.space.searched) == ["lr", "depth"]


def test_a_run_of_so_many_steps_keeps_its_batch_size(drafted):
    plan = drafted("run --lr 0.1 --batch_size 8 --max_iters 100")
    assert list(plan.spec["space"]) == ["lr"] and "batch_size is not searched" in plan.comments["space"]
    assert list(drafted("run --lr 0.1 --batch_size 8 --epochs 9 --max_steps=-1").spec["space"]) == ["lr", "batch_size"]


def test_a_trainer_with_no_learning_rate(drafted):
    plan = drafted("run --max-depth 6 --subsample 0.5 --seed 3 --n-jobs 4 --data a.csv")
    assert plan.spec["baseline"] == {"subsample": 0.5, "max_depth": 6}


def test_an_option_that_beats_the_config_follows_the_search(drafted):
    plan = drafted("run c.yaml small --learning-rate 0.3", {"c.yaml": SECTIONS}, variants=["c.yaml"])
    assert loaded(plan).sweep.command == ("run", "${sweep.config}", "${sweep.variant}", "--learning-rate", "${lr}")
    assert plan.spec["baseline"]["lr"] == 0.3


def test_a_config_of_code_and_its_output_folder(drafted):
    files = {"t.py": "lr = 0.1\nexec(open('configurator.py').read())", "c/a.py": "lr = 0.02\nout_dir = 'mine'\n"}
    job = job_for(loaded(drafted("python t.py c/a.py", files)), lr=0.5)
    assert list(job.files.values()) == [f"lr = 0.5\nout_dir = '{job.folder}/mine'\n"]


def test_the_config_that_an_option_names_by_default(drafted):
    plan = drafted("python t.py", {"t.py": 'p.add_argument("--cfg", default="c.yaml")', "c.yaml": "opt: {lr: 0.1}"})
    assert loaded(plan).sweep.command == ("python", "t.py", "--cfg", "${sweep.config}")


@pytest.mark.parametrize(
    ("script", "command", "written", "present"),
    [
        ("python t.py --lr 0.3", "./go.sh", "bash ${sweep.config}", 0.3),
        ("python t.py --lr 0.3", "bash go.sh --lr 0.5", "bash ${sweep.config}", 0.3),
        ("#SBATCH -N 1\npython t.py --lr 0.3", "sbatch -p gpu go.sh", "bash ${sweep.config}", 0.3),
        ("python t.py --epochs 3", "bash go.sh", "bash ${sweep.config}", 0.1),
        ('python t.py "$@"', "bash go.sh", "bash go.sh --lr ${lr}", 0.1),
        ("lr=$1\npython t.py --lr $lr", "bash go.sh 0.2", "bash go.sh ${lr}", 0.2),
    ],
)
def test_shell_scripts(drafted, script, command, written, present):
    plan = drafted(command, {"go.sh": script, "t.py": 'p.add_argument("--lr", default=0.1)'})
    assert (plan.spec["command"], plan.spec["baseline"]) == (written, {"lr": present})
    job = job_for(loaded(plan), lr=0.125)
    assert "0.125" in job.command or "--lr 0.125" in "".join(job.files.values())


def test_a_scripts_own_log_and_folder(drafted):
    plan = drafted("bash go.sh", {"go.sh": "python t.py --lr 0.1 --save-dir ckpt > train.log 2>&1"})
    assert (plan.spec["outputs"], plan.spec["metrics"]) == (["train.log"], {"files": ["train.log"]})
    job = job_for(loaded(plan), lr=0.5)
    assert f"--save-dir {job.folder}/ckpt" in "".join(job.files.values())


def test_a_script_that_drops_its_arguments_gets_none(drafted):
    plan = drafted("bash go.sh", {"go.sh": "./trainer"})
    assert plan.spec["command"] == "bash go.sh"
    assert "drops its arguments" in plan.needs[0]


@pytest.mark.parametrize(
    ("words", "kept", "baseline"),
    [
        ("", "optim.lr=${optim.lr}", {"optim.lr": 0.001}),
        ("experiment=wide", "experiment=wide optim.lr=${optim.lr}", {"optim.lr": 0.05}),
        ("++optim.lr=0.2 hydra.run.dir=x", "++optim.lr=${optim.lr}", {"optim.lr": 0.2}),
        ("-m optim.lr=0.1,0.2 hydra/launcher=joblib", "optim.lr=${optim.lr}", {"optim.lr": 0.001}),
        ("-m search=tpe experiment=wide", "experiment=wide width=${width}", {"width": 512}),
    ],
)
def test_hydra(drafted, words, kept, baseline):
    plan = drafted(f"python app.py {words}", HYDRA)
    own = "out_dir=${sweep.trial_dir}/o hydra.run.dir=${sweep.trial_dir}"
    assert (plan.spec["command"], plan.spec["baseline"]) == (f"python app.py {kept} {own}", baseline)
    loaded(plan)


def test_hydras_other_primary_config(drafted):
    assert loaded(drafted("python app.py -cn other", HYDRA)).sweep.baselines[0].params == {"learning_rate": 0.3}


def test_hydras_own_interpolations_stay_its_own(drafted):
    job = job_for(loaded(drafted("python app.py '+a=${oc.env:HOME}' '+b=${width}'", HYDRA)), **{"optim.lr": 0.1})
    assert job.command[2:4] == ("+a=${oc.env:HOME}", "+b=${width}")


@pytest.mark.parametrize(
    ("given", "written", "gpus"),
    [
        ("deepspeed --num_gpus 4 t.py", "deepspeed --master_port ${sweep.port} t.py", 4),
        ("deepspeed --include=localhost:2,3 --master_port 1 t.py", "deepspeed --master_port ${sweep.port} t.py", 2),
        (
            "accelerate launch --gpu_ids 0,1 --num_processes 2 t.py",
            "accelerate launch --num_processes ${sweep.gpus} --main_process_port ${sweep.port} t.py",
            2,
        ),
        (
            "CUDA_VISIBLE_DEVICES=4,5 python -m torch.distributed.run --nproc-per-node=2 -m t",
            "python -m torch.distributed.run --nproc-per-node=${sweep.gpus} --master_port ${sweep.port} -m t",
            2,
        ),
        (
            "torchrun --standalone --nproc_per_node 8 t.py",
            "torchrun --standalone --nproc_per_node ${sweep.gpus} t.py",
            8,
        ),
        ("python t.py --gpu 3", "python t.py --gpu 0", None),
        ("python t.py --device cuda:1 --gpus 2", "python t.py --device cuda:0 --gpus 2", None),
    ],
)
def test_launchers(drafted, monkeypatch, given, written, gpus):
    monkeypatch.setattr(launchers.shutil, "which", lambda name: name)
    plan = drafted(f"{given} --lr 0.1", {"t.py": "pass"})
    assert (plan.spec["command"], plan.spec.get("resources", {}).get("gpus")) == (f"{written} --lr ${{lr}}", gpus)
    assert "env" not in plan.spec
    loaded(plan)


def test_processes_stay_as_they_are_where_there_is_no_gpu(drafted, monkeypatch):
    monkeypatch.setattr(launchers.shutil, "which", lambda name: None)
    command = "torchrun --standalone --nproc_per_node 2 t.py --lr 0.1"
    assert "resources" not in drafted(command).spec
    assert "--nproc_per_node ${sweep.gpus}" in drafted(f"CUDA_VISIBLE_DEVICES=0,1 {command}").spec["command"]


def test_a_secret_stays_out_of_the_file(drafted, tmp_path):
    secret = "hf_" + "a1" * 15
    plan = drafted(f"HF_TOKEN={secret} run --lr 0.1 --hub_token {secret} --tokenizer bert-base-uncased-tiny")
    assert secret not in plan.text(tmp_path)
    assert plan.spec["command"].endswith("--hub_token ${envvar:HUB_TOKEN} --tokenizer bert-base-uncased-tiny")


def test_paths_in_the_code_are_private_but_never_the_inputs(drafted):
    source = (
        'os.makedirs("data")\nw = SummaryWriter(f"runs/{name}")\nPATH = "./net.pth"\ntorch.save(net, PATH)\n'
        'torch.load("checkpoints/pretrained.pt")\ntorch.save(net, os.path.join("checkpoints", "last.pt"))'
    )
    plan = drafted("python t.py --lr 0.1", {"t.py": source, "checkpoints/pretrained.pt": ""})
    assert sorted(plan.spec["outputs"]) == ["checkpoints/last.pt", "net.pth", "runs"]


def test_an_option_that_the_code_writes_to(drafted):
    source = (
        'p.add_argument("--save", default="net.pt")\np.add_argument("--init", default="a.pt")\nopen(args.save, "wb")'
    )
    assert drafted("python t.py --lr 0.1", {"t.py": source}).spec["outputs"] == ["net.pt"]


def lines(template, values):
    return "".join(template.format(n=n + 1, value=value) + "\n" for n, value in enumerate(values))


NOISE = random.Random(0)


@pytest.mark.parametrize(
    ("log", "objective"),
    [
        (lines("epoch {n} val_loss {value:.4f}", [1 + 1 / n for n in range(1, 40)]), ("valid/loss", "minimize", None)),
        (
            lines("epoch {n} val_acc {value:.4f}", [0.5 + n / 400 + NOISE.gauss(0, 0.03) for n in range(40)]),
            ("valid/acc", "maximize", "mean_of_last_8"),
        ),
        (
            lines("step={n}, episodic_return={value}, value_loss=0.5", [NOISE.randint(9, 20 + n) for n in range(300)]),
            ("episodic_return", "maximize", "mean_of_last_60"),
        ),
        (
            lines("{{'eval_loss': {value}, 'epoch': {n}}}", [3, 2.5, 2.25]) + "{'eval_accuracy': 0.5, 'epoch': 3}\n",
            ("eval/loss", "minimize", None),
        ),
        (lines("epoch {n} train_loss {value}", [3, 2.5, 2.25]) + "val_loss: 2.5\n", ("valid/loss", "minimize", None)),
    ],
    ids=["smooth", "noisy", "episodes", "a curve before one value", "held out before a curve"],
)
def test_the_objective(drafted, log, objective):
    written = drafted("run --lr 0.1", log=log).spec["objective"]
    assert (written["metric"], written["goal"], written.get("aggregate")) == objective


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("  -l LR, --base-lr LR   the rate,\n     at first (default: 0.01)\n  --amp   mixed\n", "--base-lr"),
        ("  --base_lr BASE_LR, --base-lr BASE_LR\n      The rate. (default:\n    1e-02)\n  --amp\n", "--base_lr"),
        ("  --base-lr FLOAT  The rate.  [default: 0.01]\n  --amp / --no-amp  Mixed.\n", "--base-lr"),
        ("│ --base-lr FLOAT   rate (default: 0.01) │\n│ --amp, --no-amp   mixed (default: False) │\n", "--base-lr"),
        ("  --base_lr: Rate.\n    (default: '0.01')\n    (a number)\n  --[no]amp: Mixed.\n", "--base_lr"),
        ("    -b, --base_lr=BASE_LR\n        Default: 0.01\n    --amp\n", "--base_lr"),
        ("│ --base-lr    -l    FLOAT  [default: 0.01] │\n│ --amp    --no-amp     [default: no-amp] │\n", "--base-lr"),
    ],
    ids=["argparse", "transformers", "click", "tyro", "absl", "fire", "typer"],
)
def test_help(text, name):
    options = options_in_help("usage: t.py [-h] [--other OTHER]\n\n" + text)
    assert list(options) == ["base_lr", "amp"]
    assert (options["base_lr"].names[0], options["base_lr"].default) == (name, 0.01)
    assert (options["base_lr"].takes_value, options["amp"].takes_value) == (True, False)


@pytest.mark.parametrize(
    ("files", "glob"),
    [
        ("o/checkpoint-5/optimizer.pt o/model.safetensors o/trainer_state.json", "o/checkpoint-*"),
        ("checkpoints/last.ckpt checkpoints/epoch_003.ckpt train.log", "checkpoints/last.ckpt"),
        ("s/1225_0930/checkpoint-epoch7.pth s/1225_0930/model_best.pth", "s/*/checkpoint-epoch*.pth"),
        ("o/ckpt.pt o/model.pt", "o/ckpt.pt"),
        ("checkpoints/log.txt final.pt", None),
    ],
)
def test_which_files_are_the_checkpoint(files, glob):
    assert checkpoint_glob(files.split()) == glob
