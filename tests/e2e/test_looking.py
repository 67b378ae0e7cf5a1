import csv
import http.client
import io
import json
import os
import pty
import select
from contextlib import suppress
from urllib.parse import urlsplit

import optuna
import pytest

import sweeps
from tests.e2e.conftest import TRAINER, wait_for


def ask(url, path, method="GET"):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, "{}" if method != "GET" else None, {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_the_dashboard_shows_a_running_sweep_and_cannot_change_it(project):
    driver = project.start_and_hold()
    url = project.start("dashboard", "s", "--port", "0").stdout.readline().strip()
    assert url.startswith("http://127.0.0.1:")

    def trials():
        return json.loads(ask(url, "/api/studies/0")[1])["trials"]

    wait_for(lambda: trials()[-1]["intermediate_values"])
    running = trials()[-1]
    assert (running["state"], running["params"][0]["param_external_value"]) == ("Running", "2")
    assert running["intermediate_values"] == [{"step": 0, "value": 3.0}]
    log = f"/artifacts/0/{running['trial_id']}/{running['artifacts'][0]['artifact_id']}"
    assert ask(url, log) == (200, "epoch 1 loss 3.0000 val_acc 0.70\n")

    status, reason = ask(url, "/api/studies/0", "DELETE")
    assert (status, "read-only" in reason) == (403, True)
    project.release()
    assert driver.wait(100) == 0
    wait_for(lambda: [t["state"] for t in trials()] == ["Complete"] * 4)


def test_a_terminal_gets_a_live_table(project):
    ours, theirs = pty.openpty()
    (project.folder / "hold").touch()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    driver = project.start("run", "s.yaml", stderr=theirs, env=environment)
    os.close(theirs)
    screen = bytearray()

    def shows(*texts):
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
        return all(text in screen for text in texts)

    wait_for(lambda: shows(b"epoch 1", b"3/4 trials", b" left"))
    project.release()
    wait_for(lambda: shows(b"[4/4]"))
    assert driver.wait(100) == 0
    os.close(ours)


def test_users_text_stays_text(project, cli):
    texts = ["=1+1", "[bold]a b[/bold]"]
    project.write("import sys; print('loss:', len(sys.argv))", space={"x": texts})
    shown = cli("run", "s.yaml")
    assert "\x1b" not in shown.stderr
    assert texts[1] in shown.stderr
    assert texts[1] in cli("trials", "s").stdout
    rows = list(csv.DictReader(io.StringIO(cli("trials", "s", "--csv").stdout)))
    assert {row["x"]: row["value"] for row in rows} == {"'=1+1": "3.0", texts[1]: "3.0"}
    assert cli("logs", "s", 0).stdout == "loss: 3\n"
    assert "finished" in cli("status").stdout
    assert "0 to 1" in cli("logs", "s", 7, status=2).stderr
    assert "Did you mean 's'" in cli("best", "ss", status=2).stderr


def test_the_python_api_takes_a_dict_and_any_optuna_sampler(tmp_path, monkeypatch):
    class Lowest(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            return distribution.low

    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TRAINER)
    spec = {
        "name": "api",
        "command": ["python", "train.py", "${x}"],
        "space": {"x": {"low": 0.5, "high": 1.5}},
        "objective": {"metric": "val_acc", "goal": "maximize"},
    }
    assert len(sweeps.run(spec, trials=5, dry_run=True)) == 5
    assert not (tmp_path / "results").exists()

    result = sweeps.run(spec, trials=2, sampler=Lowest, pruner=optuna.pruners.NopPruner)
    assert type(result.study) is optuna.Study
    assert (result.study.best_params, result.study.best_value) == ({"x": 0.5}, 0.85)
    assert list(result.trials()["outcome"]) == ["complete"] * 2
    assert len(result.curves()) == 2 * 3 * 2
    assert sweeps.load("api").best()["value"].tolist() == [0.85]
    with pytest.raises(sweeps.SpecError, match="goal"):
        sweeps.run({**spec, "objective": {"metric": "loss"}}, trials=1)
