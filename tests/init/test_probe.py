"""Small trainers in the styles of well-known ones. Each is probed for real."""

from pathlib import Path

import pytest
import yaml

from sweeps.core.errors import SpecError
from sweeps.preflight import check_guard
from sweeps.preflight.probe import probe_trainer
from sweeps.sweep_file.init import Trainer
from tests.init.conftest import loaded

pytestmark = pytest.mark.slow

LOOP = """
for epoch in range(1, 5):
    print(f"epoch {epoch} val_loss {1 / epoch + lr + 0.0123:.5f}")
"""
PAUSING = """
import argparse, json, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--out-dir", default="mine")
parser.add_argument("--resume")
args = parser.parse_args()
print({"log_dir": args.out_dir + "/logs", "work_dir": os.getcwd(), "lr": args.lr})
os.makedirs(args.out_dir, exist_ok=True)
done, loss = json.load(open(args.resume)) if args.resume else (0, 8.0)
loss = FORGETS or loss
for epoch in range(done + 1, 9):
    loss *= 0.6 + args.lr / 7
    with open(f"{args.out_dir}/epoch{epoch}.ckpt", "w") as file:
        json.dump([epoch, loss], file)
    print(f"Epoch {epoch}/8 val_loss {loss:.5f}", flush=True)
    time.sleep(0.12)
"""


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def probed(project):
    def probed(command, files):
        project(files)
        before = contents()
        plan, report = probe_trainer(Trainer([command], (), None, None), 600, lambda _: True, lambda _: None)
        assert contents() == before
        assert [check for check in report.checks if check.ok is False] == plan.needs == []
        loaded(plan)
        return plan.spec

    return probed


def test_options_that_only_help_shows(probed):
    source = (
        "import argparse\nparser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)\n"
        "for name, value in {'peak-lr': 0.02}.items():\n"
        "    parser.add_argument('--' + name, type=float, default=value, help='x')\n"
        "lr = parser.parse_args().peak_lr" + LOOP
    )
    spec = probed("python t.py", {"t.py": source})
    assert (spec["command"], spec["baseline"]) == ("python t.py --peak-lr ${peak_lr}", {"peak_lr": 0.02})
    assert (spec["objective"]["metric"], spec["pruner"]) == ("valid/loss", "auto")
    assert "resume" not in spec


def test_a_script_that_ignores_help_and_overwrites_files(probed):
    source = (
        "import os, sys\nlr = float(dict(word.split('=') for word in sys.argv if '=' in word).get('lr', 0.02))\n"
        "print(f'lr = {lr}')\nfolder, cache = 'mod' + 'els', 'data/' + 'cache.bin'\n"
        "open(folder + '/weights', 'w').write(open(folder + '/start').read() + str(lr))\n"
        "os.path.exists(cache) or open(cache, 'w').write('x')" + LOOP
    )
    spec = probed("python t.py", {"t.py": source, "models/weights": "mine", "models/start": "0", "data/a": ""})
    assert (spec["command"], spec["outputs"]) == ("python t.py lr=${lr}", ["models/weights"])


def test_a_config_value_that_the_trainer_ignores(probed):
    source = (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--config')\n"
        "parser.add_argument('--learning-rate', type=float, default=0.02)\nlr = parser.parse_args().learning_rate"
        + LOOP
    )
    spec = probed("python t.py --config c.yaml", {"t.py": source, "c.yaml": "lr: 0.5"})
    assert spec["command"] == "python t.py --config c.yaml --learning-rate ${learning_rate}"


def test_a_speed_that_varies_hides_no_effect(project):
    source = "import random, sys\nlr = float(sys.argv[2])" + LOOP + "    print('SPS:', random.randrange(10**6))"
    project({"t.py": source})
    _, report = probe_trainer(Trainer(["python t.py --lr 0.1"], (), None, None), 600, lambda _: True, lambda _: None)
    assert {check.name: check.ok for check in report.checks}["parameters"] is True


def test_a_default_that_the_script_replaces(probed):
    source = (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--lr', type=float, default=0.5)\n"
        "parser.set_defaults(lr=0.02)\nargs = parser.parse_args()\nprint(args)\nlr = args.lr" + LOOP
    )
    assert probed("python t.py", {"t.py": source})["baseline"] == {"lr": 0.02}


def test_a_trainer_that_takes_up_the_users_checkpoint(probed):
    source = (
        "import os, sys\nlr = float(sys.argv[2]) if len(sys.argv) < 4 else sys.exit()\n"
        "if os.listdir('checkpoints'):\n    sys.exit()" + LOOP + "open('check' + 'points/a', 'w')"
    )
    assert probed("python t.py --lr 0.1", {"t.py": source, "checkpoints/a": "mine"})["outputs"] == ["checkpoints"]


def test_a_curve_that_is_only_in_a_file(probed):
    source = (
        "import os, sys\nos.makedirs('logs/version_0')\nwith open('logs/version_0/metrics.csv', 'w') as file:\n"
        "    print('epoch,val_loss', *(f'{n},{1 / n + float(sys.argv[2])}' for n in (1, 2, 3)), sep='\\n', file=file)"
    )
    spec = probed("python t.py --lr 0.1", {"t.py": source})
    assert (spec["metrics"], spec["outputs"], spec["pruner"]) == ({"files": ["logs/*/metrics.csv"]}, ["logs"], "auto")


def test_hydra_with_a_config_made_in_code(probed):
    source = (
        "import hydra\nfrom hydra.core.config_store import ConfigStore\n"
        "ConfigStore.instance().store(name='c', node={'optim': {'lr': 0.02}})\n"
        "@hydra.main(version_base=None, config_name='c')\ndef main(cfg):\n    lr = cfg.optim.lr"
        + LOOP.replace("\n", "\n    ")
        + "\nmain()"
    )
    spec = probed("python t.py", {"t.py": source})
    assert spec["command"] == "python t.py optim.lr=${optim.lr} hydra.run.dir=${sweep.trial_dir}"


@pytest.mark.parametrize(
    ("forgets", "resume"),
    [("0", {"checkpoint": "mine/epoch*.ckpt", "args": "--resume ${sweep.checkpoint}"}), ("8.0", None)],
)
def test_resume_only_where_it_works(probed, forgets, resume):
    spec = probed("python t.py", {"t.py": PAUSING.replace("FORGETS", forgets), "mine/epoch8.ckpt": "mine"})
    assert spec.get("resume") == resume


@pytest.mark.skipif(not check_guard.is_available(), reason="needs Landlock")
def test_a_file_of_the_users_elsewhere_is_never_written(project, tmp_path_factory):
    (theirs := tmp_path_factory.mktemp("elsewhere") / "model.pt").write_text("mine")
    project({"t.py": f"open({str(theirs)!r}, 'w').write('lost')"})
    with pytest.raises(SpecError, match=r"writes .*model\.pt"):
        probe_trainer(Trainer(["python t.py --lr 0.1"], (), None, None), 600, lambda _: True, lambda _: None)
    assert theirs.read_text() == "mine"


@pytest.mark.skipif(not check_guard.is_available(), reason="needs Landlock")
def test_a_cache_elsewhere_is_asked_about_once(project, tmp_path_factory):
    cache, asked = tmp_path_factory.mktemp("cache") / "tokens.bin", []
    source = f"import os, sys\nos.path.exists({str(cache)!r}) or open({str(cache)!r}, 'w')\nlr = float(sys.argv[2])"
    project({"t.py": source + LOOP})
    trainer = Trainer(["python t.py --lr 0.1"], (), None, None)
    _, report = probe_trainer(trainer, 600, lambda risk: not asked.append(risk), lambda _: None)
    assert (report.ok, len(asked)) == (True, 1)


def test_exit_statuses(cli, project):
    project({"broken.py": "raise OSError('no such data')", "deaf.py": "lr = 0.1" + LOOP})
    assert "no such data" in cli("init", "--probe", "--yes", "--", "python", "broken.py", status=2).stderr
    assert not Path("sweep.yaml").exists()
    said = cli("init", "--probe", "--yes", "--", "python", "deaf.py", "--lr", "0.1", status=1).stderr
    assert "identical results" in said
    assert yaml.safe_load(Path("sweep.yaml").read_text())["objective"]["metric"] == "valid/loss"
