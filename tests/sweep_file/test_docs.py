"""The examples in the docs, and the published schema."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from sweeps import api
from sweeps.configs.formats import read_document
from sweeps.jobs.placeholders import ALL_PARAMETERS, OWN
from sweeps.sweep_file.load import load_spec
from sweeps.sweep_file.schema import Spec, json_schema
from sweeps.ui.progress import open_progress

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("reference/sweep-file", "how-to/hydra", "start/from-wandb", "start/from-ray-tune", "start/from-optuna")
TRAINER = """
import sys
given = dict(word.lstrip("-").split("=") for word in sys.argv[1:])
print("epoch 1 val_loss:", float(given["lr"]))
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TRAINER)
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/base.yaml").write_text("lr: 0.1\nbatch_size: 64\nwarmup_epochs: 0\n")
    (tmp_path / "configs/big.yaml").write_text("_base_: base.yaml\nlr: 0.2\nbatch_size: 256\nwarmup_epochs: 2\n")
    return tmp_path


@pytest.mark.parametrize("text", [pytest.param(text, id=page) for page in PAGES for text in blocks(page, "yaml")])
@pytest.mark.slow
def test_each_sweep_file_plans_trials(project, text):
    (project / "example.yaml").write_text(text)
    loaded = load_spec("example.yaml")
    assert loaded.warnings == []
    with open_progress() as progress:
        assert len(api.plan(loaded, api.Options(), progress)) >= 3
    if not loaded.sweep.wandb:
        jsonschema.validate(read_document("example.yaml").data, json_schema())


@pytest.mark.slow
def test_the_python_examples(project):
    program = "\n".join(blocks("start/from-optuna", "python"))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "'optimizer':" in done.stdout
    assert done.stdout.splitlines()[-1] == "6"


def test_the_reference_has_every_key_and_placeholder():
    page = (DOCS / "reference/sweep-file.md").read_text()
    assert [key for key in Spec.model_fields if f"`{key}`" not in page] == []
    assert [name for name in (*OWN, *ALL_PARAMETERS) if f"`${{{name}}}`" not in page] == []


def test_the_committed_schema_is_current(cli):
    committed = json.loads((DOCS / "sweep.schema.json").read_text())
    assert json.loads(cli("schema").stdout) == committed, "run: sweep schema > docs/sweep.schema.json"


@pytest.mark.parametrize(
    "keys", [{"budgte": {}}, {"sampler": "tep"}, {"space": {"x": {"lo": 1}}}, {"budget": {"trials": 0}}, {"timeout": 5}]
)
def test_the_schema_refuses_faults(keys):
    validator = jsonschema.Draft202012Validator(json_schema())
    sound = {"command": ["run", 3], "objective": {"metric": "loss", "goal": "minimize"}, "pruner": "auto"}
    assert validator.is_valid(sound)
    assert not validator.is_valid(sound | keys)
