import importlib
import shutil
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.fixture
def runner(monkeypatch):
    """Imports a module of runners/, which is a folder of scripts and no package."""
    monkeypatch.syspath_prepend(ROOT / "runners")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("CIFAR100_DIR", raising=False)
    return importlib.import_module


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A copy of the examples, laid out as in the wheel. The test fails if anything is written there."""
    monkeypatch.delenv("CIFAR100_DIR", raising=False)
    copy = tmp_path / "examples"
    for folder in ("runners", "search_spaces"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    before = {path: path.stat().st_mtime_ns for path in copy.rglob("*")}
    yield copy / "search_spaces"
    assert {path: path.stat().st_mtime_ns for path in copy.rglob("*")} == before


def variant(file, name, **changes):
    return yaml.safe_load((ROOT / "search_spaces/configs" / file).read_text())[name] | changes


def shrunk(path, space, **keys):
    """A bundled sweep as a dict, with these entries added to its space and these keys replaced."""
    written = yaml.safe_load(path.read_text())
    return written | {"name": path.stem, "workdir": str(path.parent), "space": written.get("space", {}) | space} | keys
