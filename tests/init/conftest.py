from pathlib import Path

import pytest

from sweeps.sweep_file.init import Trainer, draft
from sweeps.sweep_file.load import load_spec


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


@pytest.fixture
def drafted(project):
    def drafted(command, files=(), variants=(), log=None):
        project(dict(files) | ({"old.log": log} if log else {}))
        return draft(Trainer([command], variants, None, Path("old.log") if log else None))

    return drafted


def loaded(plan):
    """By way of its text, as a user's would be. A first file has no cause for a warning."""
    Path("sweep.yaml").write_text(plan.text(Path()))
    found = load_spec("sweep.yaml")
    assert found.warnings == []
    return found
