import pytest
import yaml

from sweeps.sweep_file.init import draft_sweep_file
from sweeps.sweep_file.load import load_spec
from tests.sweep_file.conftest import SECTIONS, order_for

LOG = "".join(
    f"epoch {n} lr 0.1 train loss {3 / n:.3f} train acc {n / 8} valid loss {4 / n:.3f} valid acc {n / 10}\n"
    for n in range(1, 5)
)


@pytest.fixture
def draft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def draft(*words, variants=(), log=None):
        (tmp_path / "new.yaml").write_text(draft_sweep_file(words, variants, None, log, tmp_path))
        return load_spec("new.yaml")

    return draft


def test_from_configs_and_a_log(cli, tmp_path, load_with_variants):
    derived = load_with_variants(base="medium").sweep
    (tmp_path / "old.log").write_text(LOG)
    words = ["init", "--log", "old.log", "-o", "a/new.yaml", "--", "run", "--file=configs.yaml", "--config", "medium"]
    cli(*words)
    path = tmp_path / "a/new.yaml"
    sweep = load_spec(path).sweep
    assert sweep.command == ("run", "--file=${sweep.config}", "--config", "${sweep.variant}")
    assert (sweep.base, sweep.compare, sweep.workdir) == ("medium", ("batch_size",), str(tmp_path))
    assert (sweep.objective.metric, sweep.objective.goal) == ("valid/acc", "maximize")
    assert (sweep.space, sweep.baselines) == (derived.space, derived.baselines)
    assert sweep.lr_window(512) == derived.lr_window(512)

    path.write_text("mine")
    assert "exists already" in cli(*words, status=2).stderr
    assert path.read_text() == "mine"


def test_an_option_that_beats_the_config_follows_the_search(draft, tmp_path):
    (tmp_path / "c.yaml").write_text(SECTIONS)
    command = draft("run c.yaml small --learning-rate 0.3").sweep.command
    assert command == ("run", "${sweep.config}", "${sweep.variant}", "--learning-rate", "${lr}")


def test_a_folder_of_configs(draft, tmp_path):
    (tmp_path / "c").mkdir()
    for size in (16, 64):
        (tmp_path / f"c/b{size}.yaml").write_text(yaml.dump({"train": {"lr": size / 1000, "batch_size": size}}))
    sweep = draft("run --cfg c/b64.yaml", variants=["c"]).sweep
    assert (sweep.command[-1], sweep.base, sweep.compare) == ("${sweep.config}", "b64", ("train.batch_size",))


def test_from_the_command_alone(draft):
    loaded = draft("A='x y' run --lr 3e-4 --batch-size=64 --note \"it's: #1\" --min_lr 1e-6")
    order = order_for(loaded, lr=0.001, batch_size=32)
    assert order.command == ("run", "--lr", "0.001", "--batch-size=32", "--note", "it's: #1", "--min_lr", "1e-6")
    assert order.env == {"A": "x y"}
    assert loaded.sweep.space.searched["batch_size"].choices == (32, 64, 128)
    assert loaded.sweep.lr_window(64) == (3e-5, 3e-3)


def test_from_the_scripts_defaults(draft, tmp_path):
    (tmp_path / "t.py").write_text('p.add_argument("-b", "--batch-size", type=int, default=8)')
    assert draft("python", "t.py").sweep.command == ("python", "t.py", "--batch-size", "${batch_size}")


def test_hydra_gets_overrides(draft, tmp_path):
    (tmp_path / "t.py").write_text("@hydra.main(config_path='.')")
    (tmp_path / "c.yaml").write_text("optimizer: {lr: 0.1}")
    assert draft("python t.py", variants=["c.yaml"]).sweep.command[2:] == ("optimizer.lr=${optimizer.lr}",)


def test_with_nothing_to_go_on(draft, tmp_path):
    assert list(draft("./train.sh").sweep.space.searched) == ["lr"]
    assert (tmp_path / "new.yaml").read_text().lower().count("a guess") == 2


@pytest.mark.parametrize(("options", "key"), [((), "optim.lr"), (("--config-name", "other"), "learning_rate")])
def test_a_hydra_app_names_its_own_config(draft, tmp_path, options, key):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.py").write_text('@hydra.main(config_path="..", config_name="main")')
    (tmp_path / "main.yaml").write_text("optim: {lr: 0.1}")
    (tmp_path / "other.yaml").write_text("learning_rate: 0.1")
    assert draft("python", "src/app.py", *options).sweep.command[2:] == (*options, f"{key}=${{{key}}}")
