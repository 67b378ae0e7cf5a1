"""A trainer with no --lr flag, that logs to stderr, resumes from ./expts/SECTION and crashes if that exists empty."""

TRAINER = """
import argparse, logging, os, yaml
parser = argparse.ArgumentParser()
parser.add_argument("--yaml_config")
parser.add_argument("--config")
args = parser.parse_args()
logging.basicConfig(level=logging.INFO, format="%(asctime)s - root - %(levelname)s - %(message)s")
config = yaml.safe_load(open(args.yaml_config))[args.config]
folder = os.path.join("expts", args.config)
if not os.path.isdir(folder):
    os.makedirs(os.path.join(folder, "checkpoints"))
checkpoint = os.path.join(folder, "checkpoints", "last")
first = int(open(checkpoint).read()) + 2 if os.path.exists(checkpoint) else 0
for key, value in config.items():
    logging.info(f"{key} {value}")
for epoch in range(first, config["max_epochs"]):
    open(checkpoint, "w").write(str(epoch))
    logging.info(f"Epoch {epoch + 1}: train acc1={0.9}, valid acc1={epoch + config['lr']!r}")
"""

VARIANTS = """
default: &default
  lr: !!float 5e-2
  batch_size: 64
  max_epochs: 3
  profile: false
big:
  <<: *default
  lr: 0.1
  batch_size: 256
  max_epochs: 5
big-prof:
  <<: *default
  lr: 0.1
  batch_size: 256
  max_epochs: 1
  profile: true
"""


def test_no_trial_of_two_sweeps_inherits_a_checkpoint_and_no_file_is_written(project, cli):
    (project.folder / "variants.yaml").write_text(VARIANTS)
    project.write(
        TRAINER,
        command="python train.py --yaml_config ${sweep.config} --config ${sweep.variant}",
        variants="variants.yaml",
        space={},
        compare=["batch_size"],
        objective={"metric": "valid acc1", "goal": "maximize"},
        sampler="auto",
        budget={"trials": 6},
    )
    own = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in project.folder.iterdir()}
    cli("run", "s.yaml", "--results", "first")
    cli("run", "s.yaml")

    trials = project.trials()
    assert [trial["value"] for trial in trials] == [2 + trial["params"]["lr"] for trial in trials]
    assert sorted(trial["params"]["batch_size"] for trial in trials) == [64] * 3 + [256] * 3
    assert sorted(trial["params"]["lr"] for trial in trials[:2]) == [0.05, 0.1]
    assert len(list(project.folder.glob("expts/*"))) == 12
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in own} == own
    assert {path.name for path in project.folder.iterdir() if path not in own} == {"expts", "first", "results"}
