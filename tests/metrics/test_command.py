"""`sweep scrape`."""

import json
import subprocess
import sys

LOG = "lr: 0.1\nepoch 1 train acc 0.5 val acc 0.75\nepoch 2 train acc nan val acc 0.25\n"


def test_json_from_stdin(cli):
    assert json.loads(cli("scrape", "-", "--json", stdin=LOG).stdout) == {
        "outcome": "ok",
        "config": {"lr": 0.1},
        "series": [
            {"name": "train/acc", "values": [0.5, "nan"], "epochs": [1, 2], "steps": None, "unit": None},
            {"name": "valid/acc", "values": [0.75, 0.25], "epochs": [1, 2], "steps": None, "unit": None},
        ],
    }


def test_the_table_shows_count_last_best_trend_and_a_line(cli):
    row = cli("scrape", "-", stdin=LOG).stdout.splitlines()[2]
    assert " ".join(row.split()) == "valid/acc 2 0.25 0.75 (max) █▁ epoch 1 train acc 0.5 val acc 0.75"


def test_a_sweep_file_scores_the_log(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "command: python a.py ${x}\nspace: {x: [1, 2]}\nobjective: {metric: val_acc, goal: maximize, aggregate: best}\n"
    )
    assert "score: 0.75 (best of valid/acc)" in cli("scrape", "-", "--sweep", "s.yaml", stdin=LOG).stdout


def test_a_sweep_s_metric_files_are_said_to_be_left_out(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "command: python a.py ${x}\nspace: {x: [1, 2]}\nobjective: {metric: val_acc, goal: maximize}\n"
        "metrics: {files: [m.csv]}\n"
    )
    assert "also reads metrics.files (m.csv)" in cli("scrape", "-", "--sweep", "s.yaml", stdin=LOG).stderr


def test_an_ambiguous_or_unknown_metric_lists_the_candidates(cli):
    for metric, complaint in (("acc", "several series"), ("valid/acx", "Did you mean 'valid/acc'")):
        error = cli("scrape", "-", "--metric", metric, stdin=LOG, status=2).stderr
        assert complaint in error and "train/acc" in error and "valid/acc" in error


def test_the_reader_imports_nothing_heavy():
    code = "import sys, sweeps.metrics; print({'ray', 'optuna', 'pandas', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
