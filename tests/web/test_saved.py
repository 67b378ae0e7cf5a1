"""report.html, read as text and driven in a browser."""

import json
import math
import re

import pytest
from playwright.sync_api import expect

from sweeps.core.events import Finished, Point
from sweeps.result import findings_of
from sweeps.store import StoredSweep, open_sweep
from sweeps.ui.report import plots, write_html
from sweeps.ui.web import final_report
from sweeps.ui.web.trials import SAVED_ROWS, TrialViews
from tests.analysis.planted import LR, Trials, make_sweep
from tests.web.replayed import replay, running, train, write_log

MARKUP = '</script><img src=x onerror="document.title=1"><b>bold</b>{{ 7 * 7 }}'
CAUSES = ["KeyError: 'lr'", "ValueError: bad shape", "OSError: no such data set"]


def data_of(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def column(page, name):
    heads = page.locator("#table th").all_text_contents()
    return page.locator(f"#table td:nth-child({heads.index(name) + 1})").all_text_contents()


def crashing(job):
    if job.number in range(4, 40) and job.number % 2:
        write_log(job, f"\x1b[31mloading 1%\rloading 100%\x1b[0m\n{CAUSES[job.number % 3]}\n")
        yield Finished(job.number, "crashed", 1, cause=CAUSES[job.number % 3])
    yield from train(job, 1e9 if job.number == 2 else None)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    stored = replay(tmp_path_factory.mktemp("saved") / "mixed", crashing, trials=40)
    return stored, write_html(stored).as_uri()


@pytest.mark.slow
def test_the_table_sorts_and_filters(page, mixed):
    stored, address = mixed
    page.goto(address)
    best = findings_of(stored).chosen
    expect(page.locator("#recommendation")).to_contain_text(f"(trial {best.trial})")
    expect(page.locator("#updated")).to_contain_text(re.compile(r"Saved .*20\d\d"))
    assert column(page, "trial")[0] == f"{best.trial} ★"
    page.click("#table th >> text=size")
    page.click("#table th >> text=size")
    assert column(page, "size")[0] == "128"
    page.fill("#filter", "size <= 32 crashed")
    wanted = {str(one.number) for one in stored.records if one.params["size"] <= 32 and one.outcome == "crashed"}
    assert wanted and set(column(page, "trial")) == wanted

    page.click("#unfilter")
    grip = page.locator(".grip").nth(1)
    grip.scroll_into_view_if_needed()
    box = grip.bounding_box()
    page.mouse.move(box["x"] + 14, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 14, box["y"] + 40)
    page.mouse.up()
    assert set(column(page, "size")) == {"128"}

    page.click("#paste-2 [data-copy]")
    assert f"echo {best.params['lr']}" in page.evaluate("navigator.clipboard.readText()")
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 380")


@pytest.mark.slow
def test_each_cause_has_its_trials_and_logs(page, mixed):
    stored, address = mixed
    page.goto(address)
    expect(page.locator("#failures details")).to_have_count(3)
    for cause in CAUSES:
        row = page.locator("#failures details", has_text=cause)
        row.locator("summary").click()
        row.locator("[data-cause]").click()
        numbers = [str(one.number) for one in stored.records if one.cause == cause]
        assert row.locator("[data-trial]").all_text_contents() == column(page, "trial") == numbers
        row.locator("[data-trial]").last.click()
        assert page.locator("#log").text_content() == f"loading 100%\n{cause}\n"
        expect(page.locator("#settings")).to_contain_text(str(stored.records[int(numbers[-1])].params["lr"]))
        page.keyboard.press("Escape")


@pytest.mark.slow
def test_curves_stay_legible_and_show_each_points_value(page, mixed):
    stored, address = mixed
    best = findings_of(stored).chosen.record
    page.goto(address)
    page.fill("#filter", "trial=2")
    page.check("[data-tick='2']")
    figure = page.locator("#figure-curves")
    figure.scroll_into_view_if_needed()
    expect(page.locator("#curves-note")).to_contain_text("off the scale, until you double-click: trial 2.")
    expect(figure.locator(".legendtext", has_text="trial 2")).not_to_have_count(0)
    assert figure.evaluate("node => node.layout.yaxis.range[1]") < 10
    figure.evaluate("node => Plotly.Fx.hover(node, [{curveNumber: 0, pointNumber: 1}])")
    expect(figure.locator(".hovertext")).to_have_text(f"trial {best.number}epoch 2loss {best.curve[1].value:.6g}")
    # plotly.js times a double click itself, and a busy machine is too slow for it.
    figure.evaluate("node => { node._context.doubleClickDelay = 60000; Plotly.Fx.unhover(node) }")
    figure.dblclick(position={"x": 420, "y": 100})  # between two epochs
    page.wait_for_function("document.getElementById('figure-curves').layout.yaxis.range[1] > 1e9", timeout=30_000)

    page.select_option("#metric", "acc")
    page.select_option("#unit", "step")
    assert figure.evaluate("node => [node.data[0].x[1], node.data[0].y[1]]") == [200, 0.2]


@pytest.mark.slow
def test_markup_stays_text(page, tmp_path):
    def script(job):
        if job.number == 3:
            write_log(job, MARKUP)
            yield Finished(job.number, "crashed", 1, cause=MARKUP)
        yield from train(job, says=MARKUP)

    space = {"lr": {"low": 1e-4, "high": 1, "log": True}, "size": [16], "text": [MARKUP, "plain"]}
    page.goto(write_html(replay(tmp_path / "s", script, 8, space=space, compare=["text"])).as_uri())
    for part in ("#best", "#table", "#failures summary", "#figure-history .legend", "#figure-curves .legend"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    page.click("#row-3 .link")
    expect(page.locator("#log")).to_have_text(MARKUP)
    assert (page.locator("img, b").count(), page.title()) == (0, "s: sweep report")


@pytest.mark.parametrize(("goal", "good", "bad"), [("maximize", 0.9, 0.1), ("minimize", 0.3, 1e12)])
def test_runs_that_blow_up_or_collapse_are_cropped_and_counted(goal, good, bad):
    records = Trials()
    for i in range(20):
        records.add({"lr": 0.01 * (i + 1)}, bad if i % 5 == 4 else good + i / 1000)
    figure = plots.response(findings_of(StoredSweep(None, make_sweep(goal=goal, lr=LR), records)))
    low, high = figure["yaxis"]["range"]
    assert good - 0.01 < low < good and good + 0.018 < high < good + 0.03
    assert "4 trials are worse" in figure["note"]
    assert figure["data"][0]["customdata"] == [4, 9, 14, 19] and low < figure["data"][0]["y"][0] < high
    assert figure["data"][-1]["marker"]["symbol"] == "circle-open"  # the winner is on top


@pytest.mark.slow
def test_several_objectives_have_a_front(page, tmp_path):
    goals = [{"metric": "loss", "goal": "minimize"}, {"metric": "seconds", "goal": "minimize"}]
    stored = replay(tmp_path / "s", trials=14, objective=goals)
    page.goto(write_html(stored).as_uri())
    expect(page.locator("#figure-front0 .xtitle")).to_have_text("seconds (minimize)")
    ringed = page.locator("#figure-front0").evaluate("node => node.data.at(-1).customdata")
    assert len(ringed) > 1 and ringed == [best.trial for best in findings_of(stored).best]


def test_a_long_curve_keeps_its_spikes_and_its_end(tmp_path):
    curve = [Point(i, {777: 50.0, 5000: -3.0}.get(i, 1 + math.sin(i) / 9), None, i) for i in range(20_001)]
    records = Trials()
    record = records.add({"lr": 0.1}, 1.0, curve=curve)
    (found,) = TrialViews(StoredSweep(tmp_path, make_sweep(lr=LR), records)).details(record, "acc", 200)["curves"]
    points = dict(zip(found["step"], found["value"], strict=True))
    assert (points[777], points[5000], max(points)) == (50, -3, 20_000) and 100 <= len(points) <= 201


@pytest.mark.slow
def test_the_file_does_not_grow_with_the_sweep(tmp_path):
    sizes = []
    for count in (2500, 10_000):
        records = Trials()
        for i in range(count):
            records.add({"lr": 0.1 + i / 1e6}, 0.5 + (i * 7919 % count) / 1e6)
        records.add({"lr": 9.0}, None, cause="the last one")
        path = write_html(StoredSweep(tmp_path, make_sweep(lr=LR), records))
        data = data_of(path)
        assert (len(data["rows"]), data["total"]) == (SAVED_ROWS, count + 1)
        assert {str(count), str(max(records[:-1], key=lambda one: one.value).number)} <= data["details"].keys()
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.01 * sizes[0]


def test_secrets_stay_out_of_the_file(tmp_path, monkeypatch):
    written, named, unknown = "made-up-literal-1", "made-up-variable-2", "made-up-printed-key-3"
    monkeypatch.setenv("MY_API_KEY", named)
    says = f"signed in with {written} and {named}\nHF_TOKEN={unknown}\nloss_per_token: 1.234567890123456e-05\n"

    def script(job):
        if job.number == 3:
            write_log(job, says)
            yield Finished(job.number, "crashed", 1, cause=says)
        yield from train(job, says=says)

    env = {"DB_PASSWORD": written, "WANDB_API_KEY": "${envvar:MY_API_KEY}"}
    text = write_html(replay(tmp_path / "s", script, env=env)).read_text(encoding="utf-8")
    assert "made-up" not in text and "signed in with *** and ***" in text and "1.234567890123456e-05" in text


def test_a_report_from_midway_becomes_the_final_one(tmp_path):
    folder = tmp_path / "s"
    with final_report(folder, pytest.fail):
        replay(folder, trials=1)
    assert not (folder / "report.html").exists()
    with pytest.raises(KeyboardInterrupt), final_report(folder, pytest.fail), running(folder):
        assert data_of(path := write_html(open_sweep(folder)))["state"] == "running"
        raise KeyboardInterrupt
    assert data_of(path)["state"] == "stopped"
    with final_report(folder, pytest.fail):
        best = findings_of(replay(folder, trials=9)).chosen
    assert (data_of(path)["state"], data_of(path)["findings"]["best"]) == ("finished", best.trial)
