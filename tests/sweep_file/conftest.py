from pathlib import Path

import pytest

from sweeps.jobs.build import make_job
from sweeps.sweep_file.load import load_spec

PLAIN = {
    "command": "python train.py ${args}",
    "space": "{lr: [0.1, 0.2]}",
    "objective": "{metric: loss, goal: minimize}",
}

SECTIONS = """\
common: &common
  lr: 0.05
  batch_size: 32
  epochs: 9
  note: ${kept}
  model: {width: 8}
small:
  <<: *common
medium:
  <<: *common
  lr: 0.1
  batch_size: 128
large:
  <<: *common
  lr: 0.2
  batch_size: 512
"""


@pytest.fixture
def write(tmp_path):
    """Writes a sweep file: a plain one, with these keys' YAML in place of its own. None leaves a key out."""

    def write(**keys):
        path = tmp_path / "trial.yaml"
        path.write_text("".join(f"{key}: {text}\n" for key, text in {**PLAIN, **keys}.items() if text is not None))
        return path

    return write


@pytest.fixture
def load(write):
    return lambda **keys: load_spec(write(**keys))


@pytest.fixture
def load_with_variants(load, tmp_path):
    (tmp_path / "configs.yaml").write_text(SECTIONS)
    keys = {
        "command": "python train.py ${sweep.config} ${sweep.variant}",
        "variants": "configs.yaml",
        "space": None,
        "budget": "{trials: 30}",
    }
    return lambda **more: load(**{**keys, **more})


def job_for(loaded, has_gpus=False, **params):
    return make_job(loaded, 7, params, 42, Path("/results/0007"), "only-7", has_gpus)
