"""`sweep report`, `sweep best` and the page, on stored sweeps."""

import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
import yaml

import sweeps
from sweeps.analysis.doubts import Doubt
from sweeps.core.objective import Objective
from sweeps.history.importing import add_runs, read_runs
from sweeps.history.opening import open_writer
from sweeps.result import findings_of
from sweeps.result.frames import curves_frame
from sweeps.store import StoredSweep, open_sweep
from sweeps.sweep_file.load import load_spec
from sweeps.ui.commands.best import best
from sweeps.ui.report import print_summary, write_html
from sweeps.ui.report.printed import print_full
from sweeps.ui.trials_view import print_csv, print_table
from tests.analysis.planted import LR, Trials, make_sweep, ridge

MARKUP = '</script><img src=x onerror="document.title=1"><b>[red]bold</b>'


def store(tmp_path, sweep, records):
    with open_writer(tmp_path / "results" / sweep.name, sweep) as writer:
        for record in records:
            writer.begin(record)
            writer.finish(record)
    return open_sweep(sweep.name, tmp_path / "results")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data


def test_the_report_has_every_part_in_each_form(cli, tmp_path):
    sweep, records = ridge({32: 0.02, 64: 0.04, 128: 0.08, 256: 0.16})
    records[1].baseline = "mine"
    records.add({"batch_size": 32, "lr": 9.0}, None, cause="the loss is NaN")
    stored = store(tmp_path, sweep, records)

    report = json.loads(cli("report", "planted", "--json").stdout)
    assert report["best"] == json.loads(cli("best", "planted", "--json").stdout)
    assert report["lr_scaling"]["exponent"] == pytest.approx(1, abs=0.05)
    assert report["effects"]["batch_size"]["verdict"] == "inconclusive"
    page = Page((stored.folder / "report.html").read_text(encoding="utf-8"))
    assert page.links == []
    for text in (cli("report", "planted").stdout, page.text):
        for part in ("mine (lr=", "includes linear", "time to target", "importance", "the loss is NaN", "GPU hours"):
            assert part in text


@pytest.mark.parametrize("failures", [0, 3])
def test_without_a_result_there_is_a_report_but_no_best(cli, tmp_path, failures):
    records = Trials()
    for _ in range(failures):
        records.add({"lr": 1.0}, None)
    stored = store(tmp_path, make_sweep(lr=LR), records)
    report = json.loads(cli("report", "planted", "--json").stdout)
    assert (report["best"], report["lr_scaling"], report["effects"]) == ([], None, {})
    assert report["warnings"] and (stored.folder / "report.html").exists()
    assert "no result" in cli("best", "planted", status=1).stderr


def test_a_running_sweep_says_so(cli, tmp_path):
    records = Trials()
    records.add({"lr": 0.1}, 0.5)
    with open_writer(tmp_path / "results" / "planted", make_sweep(lr=LR)) as writer:
        writer.begin(records[0])
        writer.finish(records[0])
        writer.begin(records.add({"lr": 0.2}, None, outcome=None))
        text = cli("report", "planted").stdout
    assert "1 running" in text and "still running" in text


def with_markup(tmp_path):
    sweep, records = ridge({32: 0.02, 64: 0.04})
    for record in records:
        record.params = {MARKUP: f"{MARKUP}{record.params['batch_size']}", "lr": record.params["lr"]}
    records[0].baseline = records[0].cause = MARKUP
    sweep = make_sweep([MARKUP], lr=LR, **{MARKUP: [f"{MARKUP}32", f"{MARKUP}64"]})
    return StoredSweep(tmp_path, sweep, records)


def test_markup_stays_text(tmp_path, capsys):
    stored = with_markup(tmp_path)
    print_summary(stored)
    assert f"{MARKUP}32" in capsys.readouterr().out
    page = Page(write_html(stored).read_text(encoding="utf-8"))
    assert f"{MARKUP}32" in page.text and not {"img", "b"} & set(page.tags)


def test_the_summary_of_a_plain_sweep_loads_nothing_heavy():
    script = """
import sys, types
from sweeps.ui.report import print_summary
from tests.analysis.planted import LR, Trials, make_sweep
records = Trials()
records.add({"x": 0.1}, 0.5)
records.add({"x": 0.2}, 0.4)
print_summary(types.SimpleNamespace(sweep=make_sweep(x=LR), records=records, ending="finished"))
assert not {"scipy", "pandas", "plotly", "sklearn"} & set(sys.modules)
"""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert "Use x=0.1" in subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root)


TRAINER = """
import os, sys, yaml
config = yaml.safe_load(open(sys.argv[1]))[sys.argv[2]]
print("score:", config["lr"] * config["depth"] * float(os.environ["GAIN"]), sys.argv[3])
"""


@pytest.fixture
def project(tmp_path):
    """A sweep whose winner has lr 0.2, and whose results have since moved."""
    (tmp_path / "train.py").write_text(TRAINER)
    (tmp_path / "nets.yaml").write_text("base: &base\n  lr: 0.1\n  depth: 3\nfast:\n  <<: *base\n  lr: 0.2\n")
    (tmp_path / "fast.log").write_text("epoch 1 score: 0.9\nepoch 2 score: 1.2\n")
    sweep = {
        "command": ["${sweep.python}", "train.py", "${sweep.config}", "${sweep.variant}", "it's; $HOME"],
        "variants": "nets.yaml",
        "base": "base",
        "env": {"GAIN": "2"},
        "objective": {"metric": "score", "goal": "maximize"},
        "budget": {"trials": 4},
    }
    (tmp_path / "nets-sweep.yaml").write_text(json.dumps(sweep))
    loaded = load_spec(tmp_path / "nets-sweep.yaml")
    with open_writer(tmp_path / "old" / "nets-sweep", loaded.sweep) as writer:
        add_runs(loaded, writer, read_runs(loaded, [tmp_path / "fast.log"]))
    (tmp_path / "old").rename(tmp_path / "new place")
    return tmp_path


def test_best_prints_a_variant_that_pastes_and_a_command_that_runs(cli, project):
    text = cli("best", "nets-sweep", "--results", "new place").stdout
    snippet = re.search(r"^best:\n(  .*\n)+", text, re.MULTILINE)[0]
    assert yaml.safe_load((project / "nets.yaml").read_text() + snippet)["best"] == {"lr": 0.2, "depth": 3}
    command = re.search(r"^cd .*", text, re.MULTILINE)[0]
    _, value, word = subprocess.check_output(["sh", "-c", command], text=True).split(maxsplit=2)
    assert (float(value), word) == (pytest.approx(1.2), "it's; $HOME\n")


def test_best_copes_with_configs_that_changed_or_went(cli, project):
    configs = project / "nets.yaml"
    configs.write_text(configs.read_text().replace("depth: 3", "depth: 5"))
    assert "has changed since the sweep ran (depth)" in cli("best", "nets-sweep", "--results", "new place").stdout
    configs.unlink()
    text = cli("best", "nets-sweep", "--results", "new place").stdout
    assert "cannot be read" in text and "lr: 0.2" in text and "GAIN=2" in text


def test_curves_have_a_row_an_observation(project):
    frame = curves_frame(open_sweep("nets-sweep", project / "new place"))
    assert frame[["trial", "series", "epoch", "value"]].values.tolist() == [[0, "score", 1, 0.9], [0, "score", 2, 1.2]]


def test_predict_prints_what_python_returns(cli, tmp_path):
    store(tmp_path, *ridge({32: 0.02, 64: 0.04, 128: 0.08}))
    found = json.loads(cli("predict", "planted", "batch_size=512", "--json").stdout)
    assert found == sweeps.predict("planted", batch_size=512, results=tmp_path / "results")
    assert found["params"]["lr"]["value"] == pytest.approx(0.32, rel=0.1)
    assert "KEY=VALUE" in cli("predict", "planted", "512", status=2).stderr


def test_a_run_that_does_not_state_its_time_is_not_the_quickest_in_the_study(tmp_path):
    records = Trials()
    records.add({"lr": 0.1}, 0.5, kind="imported")
    records.add({"lr": 0.2}, 0.6, seconds=3)
    sweep = make_sweep(lr=LR).model_copy(update={"other_objectives": (Objective("seconds"),)})
    assert [trial.number for trial in store(tmp_path, sweep, records).study.best_trials] == [1]


def test_doubts_stand_above_the_winner(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sweeps.analysis.findings.find_doubts", lambda *_: [Doubt("planted", "Look out.", (1,))])
    stored = store(tmp_path, *ridge({32: 0.02, 64: 0.04}))
    results = tmp_path / "results"
    for show in (
        lambda: print_summary(stored),
        lambda: best("planted", results),
        lambda: print_full(findings_of(stored)),
    ):
        show()
        text = capsys.readouterr().out
        assert text.index("Look out.") < text.index("Recommendation") < text.index("Best settings")
    report = findings_of(stored).to_json()
    assert report["doubts"] == [{"kind": "planted", "message": "Look out.", "trials": [1]}]
    assert report["warnings"][0] == "Look out."
    with pytest.warns(UserWarning, match="Look out"):
        sweeps.load("planted", results).best()


def test_control_characters_reach_no_terminal_or_csv(tmp_path, capsys):
    value, records = "a\x1b]0;title\x07\r\x9bb", Trials()
    records.add({"x": value, "y": [value]}, 0.5, command=["train", value], cause=value, metrics={value: 1.0})
    stored = store(tmp_path, make_sweep(["x"], x=[value, "b"], y=[[value], []]), records)
    for show in (print_summary, print_table, print_csv, lambda _: best("planted", tmp_path / "results")):
        show(stored)
        text = "".join(capsys.readouterr())
        assert "title" in text and not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
