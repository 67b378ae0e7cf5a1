"""Python configs. Where the test can, it runs the trial's file to see what a trainer would."""

import runpy
import subprocess
import sys

import pytest

from sweeps.configs import derive
from sweeps.core.errors import SpecError

MMENGINE = {
    "configs/net/small.py": """
        _base_ = ['../_base_/schedule.py']
        loader = dict(batch_size=8, crop={{_base_.crop}})
        head = dict(_delete_=True, kind='linear')
        """,
    "configs/_base_/schedule.py": """
        base_lr = 1e-2  # for 8 images
        crop = (32, 32)
        head = dict(kind='mlp', width=4)
        optimizer = dict(lr=base_lr, floor=base_lr / 100)
        stages = [dict(end=5), dict(end=20)]
        """,
}
COLLECTIONS = {
    "configs/wide.py": """
        from configs import default


        def get_config():
            config = default.get_config()
            model = config.model
            model.width *= 2
            return config
        """,
    "configs/default.py": """
        from types import SimpleNamespace


        def block(**settings):
            return SimpleNamespace(**settings)


        def get_config(size='small'):
            config = SimpleNamespace()
            config.optim = optim = block(lr=3e-4)
            optim.betas = (0.9, 0.99)
            if size == 'small':
                config.model = block(width=16)
            else:
                config.model = block(width=99)
            return config
        """,
}


def test_only_the_searched_values_change(load):
    text = "import time\nname = 'é' + str(time.time()); lr = 6e-4  # peak\nsteps = 5 * 8\ndecay = steps\n"
    variants = load({"a.py": text})
    assert variants.settings("a") == {"name": "${'é' + str(time.time())}", "lr": 6e-4, "steps": 40, "decay": 40}
    written = variants.render("a", {"lr": 0.01, "steps": 40, "note": "it's\n"}, "t").files["t.py"]
    assert written == text.replace("6e-4", "0.01") + 'note = "it\'s\\n"\n'


def test_nothing_is_run(load, tmp_path):
    variants = load({"a.py": f"import os\nos.mkdir('{tmp_path}/x')\nlr = os.mkdir('{tmp_path}/y')\nbatch_size = 4"})
    assert [path.name for path in tmp_path.iterdir()] == ["a.py"]
    assert "lr (os.mkdir" in derive(variants).notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "lr = 1\nif os.environ['BIG']:\n    lr = 2",
        "lr = 1\nfor _ in gpus():\n    lr *= 2",
        "lr = 1\nwhile more():\n    lr = 2",
        "lr = 9 ** 9 ** 9",
        "lr, other = rates()",
    ],
)
def test_what_depends_on_running_is_unknown(load, text):
    assert load({"a.py": text}).settings("a")["lr"].startswith("${")


def test_a_value_that_is_searched_does_not_follow_another(load, trial):
    variants = load({"a.py": "batch_size = 8\nlr = 0.5 * batch_size\nwarmup = 80 // batch_size"})
    seen = runpy.run_path(trial(variants, {"lr": 4.0, "batch_size": 16}))
    assert (seen["lr"], seen["batch_size"], seen["warmup"]) == (4.0, 16, 5)


def test_mmengine_parents(load):
    assert load(MMENGINE).settings("small") == {
        "base_lr": 0.01,
        "crop": [32, 32],
        "head.kind": "linear",
        "optimizer.lr": 0.01,
        "optimizer.floor": 1e-4,
        "stages.0.end": 5,
        "stages.1.end": 20,
        "loader.batch_size": 8,
        "loader.crop": [32, 32],
    }


def test_a_value_is_changed_in_the_trials_copy_of_the_parent_that_sets_it(load, trial, tmp_path):
    variants, values = load(MMENGINE), {"base_lr": 0.5, "stages.0.end": 2, "loader.batch_size": 4}
    expected = variants.settings("small") | values | {"optimizer.lr": 0.5, "optimizer.floor": 0.005}
    assert load({}, trial(variants, values)).settings("t") == expected
    snippet = variants.snippet("small", values, "best")
    assert "_base_ = ['./small.py']" in snippet
    assert load({"configs/net/best.py": snippet}).settings("best") == expected


def test_ml_collections(load, trial, tmp_path):
    variants = load(COLLECTIONS)
    assert variants.settings("wide") == {"optim.lr": 3e-4, "optim.betas": [0.9, 0.99], "model.width": 32}
    path = trial(variants, {"optim.lr": 0.1, "optim.betas": [0.5, 0.6], "model.width": 7})
    script = (
        f"import runpy; c = runpy.run_path({path!r})['get_config'](); print(c.optim.lr, c.optim.betas, c.model.width)"
    )
    assert subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True) == "0.1 (0.5, 0.6) 7\n"


def test_a_helper_that_is_called_twice_keeps_its_values_apart(load, trial):
    variants = load({"a.py": "def adam(lr=0.1):\n    return dict(lr=lr)\ngen = adam()\ndis = adam()\nbatch_size = 2"})
    seen = runpy.run_path(trial(variants, {"gen.lr": 0.2}))
    assert (seen["gen"], seen["dis"]) == ({"lr": 0.2}, {"lr": 0.1})


def test_classes(load, trial):
    text = """
        class Base:
            def __init__(self):
                self.lr = 0.1
                self.depth = 1

        class Exp(Base):
            def __init__(self):
                super().__init__()
                self.depth = 2
                self.here = __file__
        """
    variants = load({"a.py": text})
    made = runpy.run_path(trial(variants, {"lr": 0.3, "extra": 1}))["Exp"]()
    assert vars(made) == {"lr": 0.3, "depth": 2, "extra": 1, "here": str(variants.source("a"))}


@pytest.mark.parametrize(
    "text",
    [
        "a = [1]\n" + "a = [a, a]\n" * 40,
        "a = 'x'\n" + "a = a + a\n" * 60,
        "a = {}\na['a'] = a",
        "def f():\n    return f()\nx = f()",
        "for a in range(9999):\n    for b in range(9999):\n        c = 1",
        "a = " + "1 + " * 50_000 + "1",
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.slow
def test_a_small_file_cannot_take_long(load, text):
    with pytest.raises(SpecError, match="limit"):
        load({"a.py": text})


def test_a_config_that_only_evaluates_gives_no_values(load):
    files = {"c/a.py": "batch_size = 2", "c/b.py": "batch_size = 4", "c/e.py": "batch_size = 9\neval_only = True"}
    assert derive(load(files, "c")).space["batch_size"].choices == (2, 4)


def test_the_variant_to_paste_changes_a_parents_list_that_holds_code(load):
    files = {"a.py": "_base_ = 'p.py'\nlr = 1", "p.py": "stages = [dict(end=5, rule=make())]"}
    snippet = load(files).snippet("a", {"stages.0.end": 2}, "best")
    assert snippet.endswith("_base_.stages[0]['end'] = 2\n")
