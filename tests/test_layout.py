"""The rules of the layout that import-linter cannot hold."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HEAVY = {
    "ray",
    "optuna",
    "optuna_dashboard",
    "pandas",
    "numpy",
    "scipy",
    "sklearn",
    "plotly",
    "pydantic",
    "rich",
    "typer",
}


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def test_each_class_name_has_one_meaning():
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "sweeps").rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class ([A-Z]\w+)", source, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_example_trainers_do_not_know_sweep():
    assert [found for found in imports(ROOT / "runners") if found[1].split(".")[0] == "sweeps"] == []


@pytest.mark.parametrize("words", [["--help"], ["scrape", "small.log", "--json"]])
def test_quick_commands_import_nothing_heavy(tmp_path, words):
    (tmp_path / "small.log").write_text("epoch 1 loss 0.5\n")
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", *words]
    listing = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert {line.split("|")[-1].strip() for line in listing.splitlines()} & HEAVY == {"typer"}
