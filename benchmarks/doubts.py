"""How often a broken sweep gets the right doubt, and how often a sound one gets any.

Each sweep is real but for Ray: the controller, the search, the worker, and a tiny trainer as a subprocess.
"""

import argparse
import json
import queue
import random
import shutil
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

from sweeps.analysis.doubts import find_doubts
from sweeps.controller.loop import Controller
from sweeps.controller.status import Callback
from sweeps.execution.backend import Backend
from sweeps.execution.worker.run import run_here
from sweeps.history.opening import open_writer
from sweeps.sweep_file.load import load_spec

STYLES = {
    "tuned": ["plain", "keras", "lightning", "dicts", "steps", "logging"],
    "fresh": ["json", "prose", "pipes", "iters"],
}
# What is planted, and the kinds of doubt that name it.
EARLY = {
    "ignored": {"same_curve"},
    "overridden": {"logged_value"},
    "old checkpoint": {"starts_midway"},
    "shared file": {"shared_file"},
    "cut short": {"short_run"},
    "placeholder": {"constant_objective", "namesake"},
    "scored first": {"namesake"},
    "frozen": {"impossible_value"},
    "equal steps": {"unequal_work"},
    "edited": {"changed_code"},
    "one value": {"no_effect"},
    "no files": {"no_effect"},
}
AT_THE_END = {
    "one ignored": {"same_curve"},
    "swamped": {"noise"},
    "overfits": {"other_reading"},
    "folds": {"other_reading"},
    "narrow range": {"unbracketed"},
}
SOUND = [
    *("plain", "plateau", "two digits", "early stopping", "noise", "matters little", "diverges", "pruned", "resumes"),
    *(
        "seeds",
        "repeats",
        "cache",
        "own folder outside",
        "scaled rate",
        "batch sizes",
        "rare evaluation",
        "user at work",
    ),
]


class LocalBackend(Backend):
    """A thread for each job."""

    has_gpus = False

    def __init__(self, slots):
        self._slots, self._stops, self._events = slots, {}, queue.SimpleQueue()

    def expect(self, needs):
        pass

    def set_parallel(self, parallel):
        self._slots = parallel

    def has_room(self):
        return len(self._stops) < self._slots

    def submit(self, job):
        def run():
            self._events.put(run_here(job, self._events.put, lambda: self._stops.get(job.number)))

        self._stops[job.number] = None
        threading.Thread(target=run).start()

    def stop(self, number, reason):
        self._stops[number] = reason

    def events(self, timeout):
        try:
            event = self._events.get(timeout=timeout)
        except queue.Empty:
            return []
        if hasattr(event, "outcome"):
            del self._stops[event.number]
        return [event]


def plant(trait, draw, styles):
    """The trainer's recipe, and the sweep file."""
    recipe = {
        "trait": trait,
        "roll": draw.randrange(10_000),
        "seed": draw.randrange(10_000),
        "style": draw.choice([s for s in styles if trait != "equal steps" or s in ("steps", "iters")]),
        "model": "sgd"
        if trait in ("plain", "ignored", "cache", "shared file", "seeds") and draw.random() < 0.5
        else "",
        "metric": draw.choice(["loss", "acc"]),
        "epochs": draw.choice([40, 60] if trait == "early stopping" else [12, 20, 32]),
        "digits": 2 if trait in ("two digits", "plateau") else draw.choice([3, 4, 4, 6]),
        "noise": {"swamped": 0.5, "noise": 0.02, "plateau": 0}.get(trait, draw.choice([0, 0.002, 0.005])),
        "best_lr": 10 ** draw.uniform(-2.4, -1.6) * (300 if trait == "narrow range" else 1),
        "wd_effect": 0.0005 if trait == "matters little" else 0.03,
        "logs_settings": trait in ("overridden", "scaled rate") or draw.random() < 0.5,
    }
    if trait == "batch sizes" and recipe["style"] in ("steps", "iters"):
        recipe["style"] = styles[0]
    sampler = "grid" if trait == "one ignored" else draw.choice(["auto", "auto", "qmc", "grid"])
    rates = [1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0]
    space = {"lr": rates if sampler == "grid" else {"low": 1e-4, "high": 1.0, "log": True}}
    keys = {"sampler": {"kind": sampler, "seed": draw.randrange(1000)}, "budget": {"trials": 12}}
    if trait in ("one ignored", "matters little"):
        space["wd"] = [1e-6, 1e-4, 1e-2]
    if trait in ("equal steps", "batch sizes"):
        space["batch_size"], keys["compare"] = [16, 128], ["batch_size"]
    if len(space) > 1 or trait in ("seeds", "repeats"):
        keys["budget"] = {"trials": 21}
    keys |= {
        "pruned": {"pruner": "median"},
        "resumes": {"pruner": "auto", "resume": True},
        "one value": {"pruner": "auto"},
        "no files": {"disk": {"keep_best": 1}},
        "seeds": {"seeds": 2},
        "repeats": {"repeats": 2},
    }.get(trait, {})
    recipe["noise"] = recipe["noise"] or 0.005 * (trait in ("seeds", "repeats"))
    words = ["-SE", "train.py", "${args}", "--trial=${sweep.trial}", "--out=${sweep.trial_dir}", "--seed=${sweep.seed}"]
    objective = {"metric": f"val_{recipe['metric']}", "goal": "minimize" if recipe["metric"] == "loss" else "maximize"}
    return recipe, {"name": "s", "command": [sys.executable, *words], "space": space, "objective": objective, **keys}


class Watcher(Callback):
    """Notes after how many trials each kind of doubt first stood. It also plays the user."""

    def __init__(self, writer, workdir, recipe):
        self.writer, self.workdir, self.recipe = writer, workdir, recipe
        self.ended, self.first, self.messages = 0, {}, {}

    def review(self, finished):
        for doubt in find_doubts(self.writer.sweep, self.writer.records, finished):
            self.first.setdefault(doubt.kind, self.ended)
            self.messages.setdefault(doubt.kind, doubt.message)

    def trial_started(self, record):
        if self.recipe["trait"] == "user at work":
            (self.workdir / "notes.md").write_text(f"trial {record.number} runs")
            (self.workdir / f"plot{record.number % 5 // 4}.png").touch() if record.number in (1, 6) else None

    def trial_finished(self, record, *_):
        self.ended += 1
        if self.recipe["trait"] == "edited" and self.ended == 1:
            with open(self.workdir / ["train.py", "model.py", "net.yaml"][self.recipe["roll"] % 3], "a") as file:
                file.write("WIDTH: int = 2\n")
        self.review(finished=False)


def run_sweep(trait, draw, styles):
    recipe, spec = plant(trait, draw, styles)
    with tempfile.TemporaryDirectory() as scratch:
        workdir = Path(scratch, "project")
        workdir.mkdir()
        shutil.copy(Path(__file__).with_name("doubts_trainer.py"), workdir / "train.py")
        with open(workdir / "train.py", "a") as file:
            file.write("import model\n")
        (workdir / "model.py").write_text("CONFIG = 'net.yaml'\n")
        (workdir / "net.yaml").write_text("depth: 2\n")
        (workdir / "recipe.json").write_text(json.dumps(recipe))
        loaded = load_spec(spec | {"workdir": str(workdir)})
        with open_writer(workdir / "results" / "s", loaded.sweep, False) as writer:
            watcher = Watcher(writer, workdir, recipe)
            Controller(loaded, writer, LocalBackend(draw.choice([1, 1, 2])), callback=watcher).run()
            watcher.review(finished=True)
    return watcher


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="sweeps of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--styles", choices=list(STYLES), default="tuned")
    parser.add_argument("--only", nargs="+", metavar="KIND")
    options = parser.parse_args()
    good, runs = Counter(), Counter()
    for trait in options.only or [*EARLY, *AT_THE_END, *SOUND]:
        for number in range(options.rounds):
            seen = run_sweep(trait, random.Random(f"{options.seed} {trait} {number}"), STYLES[options.styles])
            when = min(
                (seen.first[kind] for kind in (EARLY | AT_THE_END).get(trait, ()) if kind in seen.first), default=0
            )
            is_right = not seen.first if trait in SOUND else 0 < when <= (4 if trait in EARLY else seen.ended)
            good[trait] += is_right
            runs[trait] += 1
            if not is_right:
                print(f"  wrong: {trait} {number} {seen.first} {seen.recipe} {seen.messages}", file=sys.stderr)
        print(f"{trait:20}{good[trait]:3} of {runs[trait]}", flush=True)
    for title, traits in (("broken, with the right doubt in time", [*EARLY, *AT_THE_END]), ("sound, with none", SOUND)):
        right, total = (sum(counts[trait] for trait in traits) for counts in (good, runs))
        print(f"{title}: {right} of {total} ({right / max(total, 1):.1%})")


if __name__ == "__main__":
    main()
