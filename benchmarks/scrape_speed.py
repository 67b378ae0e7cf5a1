"""How fast `sweep scrape` reads, how its time and memory grow, and how soon it starts.

python benchmarks/scrape_speed.py [--lines 1000000]

Times are CPU seconds of the whole process, so a busy machine changes them little.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from sweeps import scrape

SWEEP = [sys.executable, "-m", "sweeps"]
SHAPES = {
    "plain": lambda step, a, b: f"step {step} loss {a:.4f} acc {b:.4f}",
    "logger": lambda step, a, b: (
        f"2031-05-06 07:{step // 60 % 60:02d}:{step % 60:02d},{step % 1000:03d} - INFO - "
        f"epoch: {step // 1000}, batch: {step % 1000}, loss: {a:.5f}, acc: {b:.4f}, lr: {a / 100:.2e}"
    ),
    "wide": lambda step, a, b: (
        f"step {step} | loss {a:.4f} | acc {b:.4f} | f1 {a * b:.4f} | lr {a / 100:.2e} | grad_norm {a * 9:.2f} | "
        f"time {b:.3f}"
    ),
    "json": lambda step, a, b: json.dumps({"step": step, "loss": a, "acc": b}),
}


def measure(command):
    """CPU seconds and peak megabytes."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def write_log(path, shape, lines):
    rng = random.Random(0)
    with open(path, "w") as log:
        log.writelines(SHAPES[shape](step, rng.random(), rng.random()) + "\n" for step in range(lines))


def scrape_log(path, shape, lines):
    write_log(path, shape, lines)
    return measure([*SWEEP, "scrape", str(path), "--json"])


def compare_generated_text(path, lines):
    """In this process, so that starting up hides nothing. The words are random, and one in twenty is a number."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(20_000)]
    words += [*["the", "of", "and", "a", "to", "in", "is", "that"] * 600, *map(str, range(1200))]

    def seconds(line):
        path.write_text("".join(line(step) + "\n" for step in range(lines)))
        assert len(scrape(path).series[0].values) >= lines // 100
        return min(timeit.repeat(lambda: scrape(path), "gc.enable()", time.process_time, repeat=2, number=1))

    def text():
        return " ".join(rng.choices(words, k=14))

    ordinary = {
        shape: seconds(lambda step, line=SHAPES[shape]: line(step, rng.random(), rng.random()))
        for shape in ("plain", "logger")
    }
    for name, line in {
        "generated text": lambda step: text() if step % 100 else f"step {step} loss 0.5",
        "text after a metric": lambda step: f"step {step} loss {rng.random():.4f} sample: {text()}",
        "the same with no label": lambda step: f"step {step} loss {rng.random():.4f} {text()}",
    }.items():
        spent = seconds(line)
        print(
            f"{name}: "
            + ", ".join(f"{spent / base:.1f} times as long as {shape} lines" for shape, base in ordinary.items())
        )


def check_all_is_read(path, shape):
    write_log(path, shape, 2000)
    found = json.loads(subprocess.check_output([*SWEEP, "scrape", str(path), "--json", "--metric", "loss"]))
    if len(found["series"][0]["values"]) != 2000:
        sys.exit(f"the {shape} log was not read in full")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=1_000_000)
    lines = parser.parse_args().lines
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        print(f"{'shape':8}{'lines/s':>10}{'peak MB':>9}  time for {lines:,} lines over time for a tenth")
        for shape in SHAPES:
            check_all_is_read(path, shape)
            tenth, _ = scrape_log(path, shape, lines // 10)
            seconds, megabytes = scrape_log(path, shape, lines)
            print(f"{shape:8}{lines / seconds:10,.0f}{megabytes:9.0f}  {seconds / tenth:.1f}")
        compare_generated_text(path, lines // 10)
        write_log(path, "logger", 50)
        start = min(measure([*SWEEP, "scrape", str(path)])[0] for _ in range(3))
        imports = min(measure([sys.executable, "-c", "import ray, optuna, pandas"])[0] for _ in range(3))
        print(
            f"a small log: {start:.2f} s, {start / imports:.2f} of importing ray, optuna and pandas ({imports:.2f} s)"
        )


if __name__ == "__main__":
    main()
