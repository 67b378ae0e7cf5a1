"""How long after a trial's end the served page shows it, in a real browser. Needs Chromium on PATH."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from instant import SWEEP
from playwright.sync_api import Browser, sync_playwright

from sweeps.core.events import Event, Finished, Point, Progress
from sweeps.core.job import Job

sys.path.append(str(Path(__file__).parents[1]))
from tests.web.browser import launch
from tests.web.replayed import loss_of, replay

# For each part of the page, when it first showed each number of ended trials.
WATCH = """() => {
  window.seen = {progress: [], table: [], recommendation: []};
  const text = (id) => document.getElementById(id).textContent.replaceAll(",", "");
  const number = (id, pattern) => Number(text(id).match(pattern)?.[1]);
  const look = () => {
    seen.progress.push([number("done", /(\\d+)/), Date.now()]);
    seen.table.push([number("count", /of (\\d+)/), Date.now()]);
    seen.recommendation.push([number("recommendation", /(\\d+) complete/), Date.now()]);
  };
  new MutationObserver(look).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


def follow(browser: Browser, results: Path, trials: int, watched: int) -> dict[str, list[float]]:
    """One more trial ends each second. Returns the delays of each part of the page."""
    is_full, is_watching = threading.Event(), threading.Event()
    ends: dict[int, float] = {}

    def script(job: Job) -> Iterator[Event | float]:
        loss = loss_of(job)
        yield Progress(job.number, "loss", tuple(Point(i, loss + 1 / (i + 1), i + 1) for i in range(10)))
        if job.number >= trials:
            is_full.set()
            is_watching.wait()
            for _ in range(20):
                time.sleep(0.05)
                yield 0.05
            ends[job.number + 1] = time.time()
        yield Finished(job.number, "complete", 0, loss, ("loss",), {"loss": loss})

    controller = threading.Thread(target=replay, args=(results / "s", script, trials + watched), daemon=True)
    controller.start()
    is_full.wait()
    command = [*SWEEP, "dashboard", "s", "--port", "0", "--results", str(results)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address, page = server.stdout.readline().partition("/dashboard")[0], browser.new_page()
            began = time.monotonic()
            page.goto(f"{address}/report/s/", timeout=600_000)
            page.select_option("#outcome", "complete", timeout=600_000)
            page.wait_for_selector("#figure-speed .point, #figure-history .point", state="attached", timeout=600_000)
            print(f"{trials} trials: the page first opens in {time.monotonic() - began:.1f} s", flush=True)
            time.sleep(3)
            page.evaluate(WATCH)
            is_watching.set()
            controller.join()
            page.wait_for_function(f"seen.recommendation.at(-1)?.[0] === {trials + watched}", timeout=600_000)
            page.wait_for_function(f"seen.progress.at(-1)?.[0] === {trials + watched}", timeout=600_000)
            seen = page.evaluate("seen")
            page.close()
        finally:
            server.terminate()
    return {
        part: [next(at for shown, at in looks if shown >= count) / 1000 - ended for count, ended in ends.items()]
        for part, looks in seen.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--watched", type=int, default=20)
    options, medians = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = launch(playwright)
        for count in options.trials:
            for name, delays in follow(chromium, Path(scratch, str(count)), count, options.watched).items():
                median = statistics.median(delays)
                ratio = f"{median / medians.setdefault(name, median):.1f} times that on {options.trials[0]}"
                print(f"  {name}: median {median:.2f} s ({ratio}), at most {max(delays):.2f} s", flush=True)
