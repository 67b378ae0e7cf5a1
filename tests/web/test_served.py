"""`sweep dashboard`: the live report, and the Optuna dashboard beside it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sweeps.result import findings_of
from sweeps.store import open_sweep
from tests.e2e.conftest import wait_for
from tests.web.replayed import loss_of, replay, running, train
from tests.web.test_saved import MARKUP, column

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_updates_keep_the_readers_place(page, dashboard):
    with running(dashboard.results / "live", trials=8, slots=2) as released:
        page.goto(dashboard.report("live"))
        expect(page.locator("#running-4")).to_contain_text("replay GPU")
        expect(page.locator("#running-4")).to_contain_text("epoch 6")
        expect(page.locator(".stats")).to_contain_text("left")
        page.click("#table th >> text=trial")
        page.uncheck("[data-tick='4']")
        page.select_option("#metric", "acc")
        figure = page.locator("#figure-curves")
        figure.evaluate("node => node.scrollIntoView()")
        figure.evaluate("node => Plotly.relayout(node, {'xaxis.range': [2, 3]})")
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#row-1 .value'))")
        selected, top = page.evaluate("String(getSelection())"), figure.bounding_box()["y"]

        released.update([3, 4])
        expect(page.locator("#done")).to_have_text("5")
        expect(page.locator("#recommendation")).to_contain_text("5 complete")
        expect(figure.locator(".legend")).not_to_contain_text("running")
        assert figure.evaluate("node => node.layout.xaxis.range") == [2, 3]
        assert selected and page.evaluate("String(getSelection())") == selected
        assert figure.bounding_box()["y"] == pytest.approx(top, abs=3)
        assert [text.split()[0] for text in column(page, "trial")] == list("0123456")
        assert not page.is_checked("[data-tick='4']") and page.input_value("#metric") == "acc"


def test_the_buttons_add_cancel_and_drain(page, dashboard):
    folder = dashboard.results / "steered"
    with running(folder, trials=8) as released:
        page.goto(dashboard.report("steered", key=False))
        expect(page.locator("#locked")).to_be_visible()
        expect(page.locator("#add")).to_be_disabled()
        page.goto(f"http://{dashboard.host}/report/#token={dashboard.token}")
        page.click("text=steered")
        page.click("#add")
        assert dashboard.token not in page.url
        page.get_by_label("lr", exact=True).fill(MARKUP)
        page.click("text=Queue it")
        expect(page.locator("#adding .refusal")).to_contain_text("lr must be a number, not '</script><img")
        assert "409" in page.errors.pop()
        page.get_by_label("lr", exact=True).fill("0.0123")
        page.click("text=Queue it")
        expect(page.locator("#toast")).to_contain_text("lr=0.0123")

        page.click("#running-3")
        expect(page.locator("#log")).to_contain_text("epoch 6")
        with (folder / "trials/0003/output.txt").open("a") as log:
            log.write(MARKUP)
        expect(page.locator("#log")).to_contain_text(MARKUP)
        page.click("text=Cancel this trial")
        page.click("text=Yes, cancel it")
        expect(page.locator("#row-4")).to_contain_text("0.0123")

        page.click("#stop")
        page.click("#drain")
        expect(page.locator(".state")).to_have_text("stopping")
        released.add(4)
        expect(page.locator(".state")).to_have_text("stopped")
    assert [one.outcome for one in open_sweep(folder).records[3:]] == ["cancelled", "complete"]
    assert page.locator("img, b").count() == 0


def test_only_the_owner_can_press_the_buttons(dashboard):
    folder, path, key = dashboard.results / "guarded", "/report/guarded/add", {"X_Sweep_Token": dashboard.token}
    replay(folder)
    for served in ("/report/guarded/", "/report/guarded/changes", "/report/guarded/report.html", "/report/"):
        status, text = dashboard.ask(served)
        assert status == 200 and dashboard.token not in text
    for headers in (
        {},
        {"X_Sweep_Token": "guessed\xe9"},
        {**key, "Origin": "http://127.0.0.1:1"},
        {**key, "Origin": "null"},
        {**key, "Host": "other.invalid"},
        {**key, "Host": "localhost.other.invalid", "Origin": "http://localhost.other.invalid"},
    ):
        assert dashboard.ask(path, {"lr": 0.1}, **headers)[0] == 403
    assert dashboard.ask("/api/studies", Host="other.invalid")[0] == 403
    assert (
        dashboard.ask(path, ["lr"], **key)[0] == dashboard.ask("/report/guarded/stop", {"trial": "x"}, **key)[0] == 409
    )
    assert dashboard.ask("/report/guarded/logs/99")[0] == dashboard.ask("/report/missing/")[0] == 404
    assert not list(folder.glob("requests/*"))
    tunnelled = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert dashboard.ask(path, {"lr": 0.1}, **key, **tunnelled)[0] == 200
    assert len(list(folder.glob("requests/*.json"))) == 1


def test_both_pages_follow_a_kill_an_edit_and_a_fresh_start(page, dashboard):
    folder = dashboard.results / "followed"

    def states():
        return [trial["state"] for trial in dashboard.study("followed")["trials"]]

    command = [sys.executable, "-m", "tests.web.replayed", str(folder)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as controller:
        assert controller.stdout.readline() == b"held\n"
        page.goto(dashboard.report("followed"))
        expect(page.locator(".state")).to_have_text("running")
        assert states()[-1] == "Running"
        controller.kill()
    expect(page.locator(".state")).to_have_text("stopped")
    expect(page.locator("#row-3")).to_contain_text("interrupted")
    wait_for(lambda: states()[-1] == "Fail")

    space = {"lr": {"low": 1e-4, "high": 1, "log": True}, "size": [512]}
    replay(folder, trials=7, space=space)
    expect(page.locator("#row-7")).to_contain_text("512")
    wait_for(lambda: len(states()) == 8)

    shutil.rmtree(folder)
    expect(page.locator("#trouble")).to_contain_text("out of date")
    assert "followed" not in dashboard.ask("/api/studies")[1]
    replay(folder, lambda job: train(job, 77), trials=2)
    expect(page.locator("#table tbody tr")).to_have_count(2)
    expect(page.locator(".result dd")).to_have_text("77")
    assert [trial["values"] for trial in dashboard.study("followed")["trials"]] == [[77], [77]]
    page.errors[:] = [error for error in page.errors if "409" not in error]  # while the folder was gone


def test_the_two_pages_agree(dashboard):
    def lucky(job):
        return train(job, 0.01 if job.number == 38 else loss_of(job), says="using made-up-password\n")

    stored = replay(dashboard.results / "agreed", lucky, 40, repeats=3, env={"DB_PASSWORD": "made-up-password"})
    findings, study = findings_of(stored), dashboard.study("agreed")
    assert stored.records[38].kind == "repeat"
    assert [trial["number"] for trial in study["best_trials"]] == [findings.chosen.trial]
    (shares,) = dashboard.study("agreed", "/param_importances")["param_importances"]
    assert shares and [(one["name"], one["importance"]) for one in shares] == list(findings.importance.items())
    trial = study["trials"][0]
    log = dashboard.ask(f"/artifacts/{trial['study_id']}/{trial['trial_id']}/{trial['artifacts'][0]['artifact_id']}")
    assert log[1].endswith("using ***\n")
    assert json.loads(dashboard.ask("/report/agreed/logs/0")[1])["text"] == log[1]


def test_optunas_plots_have_numbers_in_order_and_a_link_back(page, dashboard):
    space = {"size": [16, 32, 64, 128], "lr": [0, 50, 100]}
    folder = dashboard.results / "ordered"
    stored = replay(folder, lambda job: train(job, job.number + 1), 12, space=space, sampler="grid")
    assert stored.study.trials[0].distributions["size"].choices == (16, 32, 64, 128)
    page.goto(dashboard.report("ordered"))
    page.click("text=Optuna dashboard")
    page.wait_for_url(f"**/dashboard/studies/{dashboard.study_id('ordered')}")
    page.goto(f"{page.url}/analytics")
    for plot in ("#graph-contour", "#graph-rank"):
        expect(page.locator(f"{plot} .point")).to_have_count(12)  # with those at 0
        assert page.locator(plot).evaluate("({layout}) => [layout.xaxis.type, layout.yaxis.type]") == ["linear", "log"]
    assert "Objective 0" not in page.inner_text("body")
    page.click("text=Live report")
    expect(page.locator("h1")).to_have_text("ordered")


def test_a_study_of_the_first_release_is_shown(dashboard):
    shutil.copytree(ROOT / "tests/stored/v1/results/kept", dashboard.results / "kept")
    study, stored = dashboard.study("kept"), open_sweep(dashboard.results / "kept")
    assert study["objective_names"] == [stored.sweep.objective.metric]
    shown = [{one["name"]: one["param_external_value"] for one in trial["params"]} for trial in study["trials"]]
    assert shown == [{key: str(value) for key, value in trial.params.items()} for trial in stored.study.trials]
    assert "Recommendation" in dashboard.ask("/report/kept/")[1]
    assert dashboard.printed.endswith("/dashboard/studies/0")
