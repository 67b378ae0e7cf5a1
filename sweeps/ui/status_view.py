"""What `sweep status` shows."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sweeps.analysis.best import best_per_group
from sweeps.controller.budget import BudgetTracker
from sweeps.search import Search
from sweeps.store import StoredSweep
from sweeps.ui import trial_text
from sweeps.ui.terminal import console, duration, printable, show, table

RECENT_FAILURES = 3


def summary(stored: StoredSweep) -> dict[str, Any]:
    ended = [record for record in stored.records if record.outcome is not None]
    running = [record for record in stored.records if record.outcome is None]
    done = [record for record in ended if record.costs_budget]
    planned = Search(stored.sweep, ended).planned()
    left = None
    if stored.running:
        unstarted = None if planned is None else max(0, planned - len(done) - len(running))
        left = trial_text.seconds_left(unstarted, running, done, BudgetTracker(stored.sweep.budget, ended).seconds_left)
    return {
        "name": stored.name,
        "state": "running" if stored.running else "finished" if stored.ending == "finished" else "stopped",
        "metric": stored.series or stored.sweep.objective.metric,
        "done": len(done),
        "planned": planned,
        "outcomes": Counter(record.outcome or "running" for record in stored.records),
        "seconds_left": left if left is None else math.ceil(left),
    }


def print_all(sweeps: Iterable[StoredSweep], results: Path) -> None:
    facts = [summary(stored) for stored in sweeps]
    rows = [(each["name"], each["state"], _fraction(each), trial_text.counts(each["outcomes"])) for each in facts]
    console().print(table(["sweep", "state", "trials", "outcomes"], rows) if rows else f"No sweeps in {results}.")


def print_one(stored: StoredSweep) -> None:
    facts, out = summary(stored), console()
    left = "" if facts["seconds_left"] is None else f", about {duration(facts['seconds_left'])} left"
    out.print(f"{stored.name}: {facts['state']}, {_fraction(facts)} trials{left}")
    out.print(trial_text.counts(facts["outcomes"]) or "No trial has started.")
    if running := [record for record in stored.records if record.outcome is None]:
        typical = BudgetTracker(stored.sweep.budget, stored.records).typical_seconds()
        out.print("\nRunning", trial_text.running_table(running, facts["metric"], typical), sep="\n")
    if winners := best_per_group(stored.sweep, stored.records):
        rows = [(best.trial, trial_text.described(best.record), show(best.value)) for best in winners]
        out.print("\nBest", table(["trial", "settings", facts["metric"]], rows), sep="\n")
    failed = [record for record in stored.records if record.outcome not in (None, "complete", "pruned", "interrupted")]
    if failed:
        out.print(f"\nLatest failures (`sweep logs {stored.name} TRIAL` has the whole log)")
    for record in failed[-RECENT_FAILURES:]:
        lines = [f"trial {record.number} {record.outcome}: {trial_text.described(record)}", *trial_text.failure(record)]
        out.print(printable("\n".join(lines)), soft_wrap=True)


def _fraction(facts: dict[str, Any]) -> str:
    return str(facts["done"]) if facts["planned"] is None else f"{facts['done']}/{facts['planned']}"
