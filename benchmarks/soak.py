"""Throws faults of mixed kinds at a grid whose trials pause and resume.

Every cell must end exactly once with its own curve, and no process or GPU lease may be left. The runs take turns on the
embedded Ray and on a private node with make-believe GPUs. Filling the disk needs root, and is left out without it.
"""

import argparse
import contextlib
import fcntl
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from instant import SWEEP, prepare

import sweeps
from sweeps.core.trial import TrialRecord
from sweeps.store.reader import SweepFollower

EPOCHS = 8
TRAINER = f"""
if [ -e "bad$CUDA_VISIBLE_DEVICES" ]; then echo "CUDA error: uncorrectable ECC error" >&2; exit 1; fi
set -e
sleep 600 &
for epoch in $(seq $(($(cat "$2/saved" 2>/dev/null || echo 0) + 1)) {EPOCHS}); do
  sleep 0.1
  echo "epoch $epoch loss $(($1 * 7919 % 1009 + 100 * ({EPOCHS} - epoch)))"
  echo $epoch >"$2/saved.tmp"; mv "$2/saved.tmp" "$2/saved"
done
"""
WEIGHTS = {
    "worker": 20,
    "suspend": 20,
    "add": 12,
    "cancel": 12,
    "reload": 12,
    "controller": 3,
    "ray": 1.5,
    "disk": 1.5,
    "gpu": 4,
}


class Soak:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.results, self.chance = folder, folder / "results" / "instant", random.Random(seed)
        self.family: set[psutil.Process] = set()
        self.run: psutil.Popen | None = None
        self.node: psutil.Popen | None = None
        self.options: list[str] = []
        self.follower, self.added = SweepFollower(self.results), 100_000

    def records(self) -> list[TrialRecord]:
        return self.follower.read().records if (self.results / "sweep.yaml").exists() else []

    def running(self) -> list[TrialRecord]:
        return [record for record in self.records() if record.outcome is None and record.started_at]

    def processes(self) -> list[psutil.Process]:
        found = []
        for root in filter(None, (self.run, self.node)):
            with contextlib.suppress(psutil.Error):
                found += [root, *root.children(recursive=True)]
        self.family.update(found)
        return found

    def signal(self, part_of_name: str, how: Callable[[psutil.Process], None], most: int | None = None) -> bool:
        hit = 0
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if hit != most and part_of_name in " ".join(process.cmdline()[:1]):
                    how(process)
                    hit += 1
        return bool(hit)

    def wait_for(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 180
        while self.run.poll() is None and not condition():
            if time.monotonic() > deadline:
                sys.exit(f"nothing has happened for three minutes:\n{self.said()[-2000:]}")
            time.sleep(0.03)

    def said(self) -> str:
        return (self.folder / "said").read_text()

    def end_node(self) -> None:
        if self.node:
            self.processes()
            self.node.terminate()
            self.node.communicate()
        self.node, self.options = None, []

    def start(self) -> None:
        if self.run and "Traceback" in self.said():
            sys.exit(self.said()[-3000:])
        self.end_node()
        if self.chance.random() < 0.5:
            self.node = psutil.Popen(
                [*SWEEP, "node", "--gpus", "3", "--cpus", "3"],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            self.options = ["--address", self.node.stdout.readline().strip()]
        with (self.folder / "said").open("w") as said:
            command = [*SWEEP, "run", "instant.yaml", "--parallel", "3", *self.options]
            self.run = psutil.Popen(command, cwd=self.folder, stdout=said, stderr=said)
        self.wait_for(lambda: "started" in self.said() or "goes on" in self.said())

    def fault(self, kind: str) -> bool:
        """False if it could not be dealt just now."""
        if self.run is None or self.run.poll() is not None:
            self.start()
        time.sleep(self.chance.uniform(0, 0.3))
        self.processes()
        try:
            return getattr(self, kind)() is not False
        except (sweeps.SpecError, psutil.NoSuchProcess):  # the trial or the run ended first
            return False

    def controller(self) -> None:
        self.run.kill()
        self.run.wait()

    def worker(self) -> bool:
        self.wait_for(self.running)
        return self.signal("ray::run", psutil.Process.kill, most=1)

    def ray(self) -> bool:
        known = len(self.records())
        is_hit = self.signal("raylet", psutil.Process.kill)
        if self.node:
            self.run.terminate()  # nothing would bring the node back
            self.run.wait()
        self.wait_for(lambda: len(self.records()) > known)
        return is_hit

    def suspend(self) -> None:
        self.signal("", psutil.Process.suspend)
        time.sleep(0.2)
        self.signal("", psutil.Process.resume)

    def disk(self) -> bool:
        if not (filler := self.folder / "results" / "filler").parent.is_mount():
            return False
        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        self.wait_for(lambda: False)
        filler.unlink()
        return True

    def gpu(self) -> bool:
        if not self.node or "set aside" in self.said():
            return False
        (bad := self.folder / f"bad{self.chance.randrange(3)}").touch()
        self.wait_for(lambda: "set aside" in self.said())
        bad.unlink()
        return True

    def add(self) -> None:
        self.added += 1
        sweeps.add(self.results, x=self.added)

    def cancel(self) -> bool:
        running = self.running()
        return bool(running and sweeps.stop(self.results, self.chance.choice(running).number))

    def reload(self) -> None:
        sweeps.reload(self.results, parallel=self.chance.choice([3, 4]))

    def finish(self) -> None:
        self.processes()
        self.run.terminate()
        self.run.wait()
        self.end_node()
        trials = str(sum(record.costs_budget for record in self.records()) + 10)
        command = [*SWEEP, "run", "instant.yaml", "--parallel", "4", "--trials", trials]
        subprocess.run(command, cwd=self.folder, capture_output=True, check=True)

    def survivors(self) -> list[psutil.Process]:
        inside = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.folder)]
        _, alive = psutil.wait_procs([*self.family, *inside], timeout=10)
        return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def is_its_own(record: TrialRecord) -> bool:
    own = [record.params["x"] * 7919 % 1009 + 100 * (EPOCHS - epoch) for epoch in range(1, EPOCHS + 1)]
    curve = [point.value for point in record.curve]
    if record.outcome == "complete":
        return curve == own and record.value == own[-1]
    return record.outcome in ("pruned", "cancelled") and curve == own[: len(curve)]


def is_held(lease: Path) -> bool:
    with lease.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextlib.contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "soak", folder]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def soak(folder: Path, faults: int, seed: int) -> bool:
    keys = {"command": "bash train.sh ${x} ${sweep.trial_dir}", "space": {"x": {"low": 1, "high": 20_000}}}
    prepare(folder, **keys, sampler="grid", pruner="auto", resume={"checkpoint": "saved"}, retries=1000, resources={})
    (folder / "train.sh").write_text(TRAINER)
    os.environ |= {"RAY_AUTH_TOKEN": os.urandom(16).hex(), "SWEEP_GPU_LEASES": str(folder / "leases")}
    bench, dealt = Soak(folder, seed), Counter()
    while dealt.total() < faults:
        [kind] = bench.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        dealt[kind] += bench.fault(kind)
        print(dealt.total(), end="\r", file=sys.stderr)
    bench.finish()

    records = bench.records()
    ended = [record for record in records if record.costs_budget]
    once = Counter(record.params["x"] for record in ended)
    wrong = [record for record in ended if once[record.params["x"]] > 1 or not is_its_own(record)]
    cells, left = {record.params["x"] for record in records}, bench.survivors()
    pauses = sum(record.pauses for record in records)
    leases = sum(is_held(path) for path in folder.glob("leases/*"))
    print(f"faults: {dict(dealt)}\ntrials: {dict(Counter(record.outcome for record in records))}")
    print(
        f"{len(once) - len(wrong)} of {len(cells)} cells ended once with their own curve, after {pauses} resumed pauses"
    )
    print(f"{len(left)} processes and {leases} leases are left")
    for record in wrong[:10]:
        print(record.number, record.params, record.outcome, record.cause, [point.value for point in record.curve])
    return len(once) == len(cells) and not (wrong or left or leases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, small_disk(Path(scratch, "results")):
        sys.exit(0 if soak(Path(scratch).resolve(), options.faults, options.seed) else 1)
