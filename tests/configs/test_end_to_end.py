import json

from tests.configs.samples import HYDRA

PARENT_TRAINER = """
    import json, pathlib, sys, yaml

    def read(path):
        config = yaml.safe_load(path.read_text())
        if "_BASE_" not in config:
            return config
        parent = read(path.parent / config.pop("_BASE_"))
        return parent | {key: parent.get(key, {}) | block for key, block in config.items()}

    config = read(pathlib.Path(sys.argv[1]))
    pathlib.Path(sys.argv[2], "seen.json").write_text(json.dumps(config))
    for epoch in range(config["SOLVER"]["EPOCHS"]):
        print(f"epoch {epoch} loss {1 + config['SOLVER']['BASE_LR']:.9f}")
    """
HYDRA_TRAINER = """
    import json, os, pathlib, hydra
    from omegaconf import OmegaConf

    @hydra.main(config_path="conf", config_name="config", version_base="1.3")
    def main(config):
        seen = OmegaConf.to_container(config, resolve=True)
        pathlib.Path(os.environ["SEEN"], "seen.json").write_text(json.dumps(seen))
        for epoch in range(config.epochs):
            print(f"epoch {epoch} loss {1 + config.optimizer.lr:.9f}")

    main()
    """
GOAL = "objective: {metric: loss, goal: minimize}\nbudget: {trials: 4}\n"


def run(cli, root):
    """Each trial's parameters, with the config that its trainer saw."""
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    cli("run", "tune.yaml", "--parallel", "1")
    assert {path: path.read_bytes() for path in before} == before
    trials = json.loads(cli("trials", "tune", "--json").stdout)
    assert [trial["outcome"] for trial in trials] == ["complete"] * 4
    folders = sorted((root / "results/tune/trials").iterdir())
    return [(t["params"], json.loads((f / "seen.json").read_text())) for t, f in zip(trials, folders, strict=True)]


def test_a_trainer_whose_config_has_a_parent(write, cli):
    root = write(
        {
            "train.py": PARENT_TRAINER,
            "base.yaml": "SOLVER: {BASE_LR: 1.0e-5, IMS_PER_BATCH: 4, EPOCHS: 2}\nTEST: {BATCH_SIZE: 3}",
            "configs/small.yaml": "_BASE_: ../base.yaml\nMODEL: {DEPTH: 18}",
            "configs/large.yaml": "_BASE_: ../base.yaml\nSOLVER: {BASE_LR: 4.0e-5, IMS_PER_BATCH: 16, EPOCHS: 9}",
            "tune.yaml": "command: python train.py ${sweep.config} ${sweep.trial_dir}\nvariants: configs\nbase: small\n"
            + GOAL,
        }
    )
    trials = run(cli, root)
    assert {tuple(params.values()) for params, _ in trials[:2]} in ({(1e-5, 4), (4e-5, 16)}, {(4, 1e-5), (16, 4e-5)})
    for params, seen in trials:
        solver = {"BASE_LR": params["SOLVER.BASE_LR"], "IMS_PER_BATCH": params["SOLVER.IMS_PER_BATCH"], "EPOCHS": 2}
        assert seen == {"SOLVER": solver, "TEST": {"BATCH_SIZE": 3}, "MODEL": {"DEPTH": 18}}


def test_a_hydra_app_whose_experiments_are_the_variants(write, cli):
    command = "command: python app.py --config-dir ${sweep.trial_dir} --config-name ${sweep.variant}\n"
    sweep = command + "env: {SEEN: '${sweep.trial_dir}'}\nvariants: conf/experiment\nbase: wide\n" + GOAL
    trials = run(cli, write(HYDRA | {"app.py": HYDRA_TRAINER, "tune.yaml": sweep}))
    assert {params["optimizer.lr"] for params, _ in trials[:2]} == {2e-3, 4e-3}
    for params, seen in trials:
        assert seen["optimizer"] == {"kind": "adam", "lr": params["optimizer.lr"]}
        assert (seen["shown_lr"], seen["loader"]["batch_size"]) == (params["optimizer.lr"], params["loader.batch_size"])
        assert seen["model"] == {"width": 64, "gate": {"act": "silu"}}


def test_scripts_as_variants(write, cli):
    trainer = """
        import json, os, pathlib, sys
        flags = dict(zip(sys.argv[1::2], map(float, sys.argv[2::2])))
        pathlib.Path(os.environ["SEEN"], "seen.json").write_text(json.dumps(flags))
        print("loss", 1 + flags["--lr"])
        """
    script = '#!/bin/bash\nLR={}\npython "$(dirname "$0")/../train.py" --lr $LR --batch_size {} --depth 3\n'
    sweep = "command: bash ${sweep.config}\nenv: {SEEN: '${sweep.trial_dir}'}\nvariants: runs\nbase: a\n" + GOAL
    files = {"runs/a.sh": script.format(0.1, 8), "runs/b.sh": script.format(0.2, 16)}
    for params, seen in run(cli, write(files | {"train.py": trainer, "tune.yaml": sweep})):
        assert seen == {"--lr": params["lr"], "--batch_size": params["batch_size"], "--depth": 3}
    assert "--depth 3" in cli("best", "tune").stdout
