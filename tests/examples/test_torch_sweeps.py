import contextlib
import threading

import optuna
import psutil
import pytest

import sweeps
from tests.examples.conftest import shrunk, variant

torch = pytest.importorskip("torch")

TINY = {"digits_samples": 512, "lr_warmup_epochs": 0}
ENDLESS = 1_000_000


def trial_processes(results):
    """The live processes whose command names this results folder, each with its rank (None for torchrun)."""
    found = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(str(results) in word for word in process.cmdline()):
                found[process] = process.environ().get("RANK")
    return found


@contextlib.contextmanager
def watching(results):
    """Yields a list that gains a snapshot of the trials' processes five times a second."""
    snapshots, done = [], threading.Event()

    def watch():
        while not done.wait(0.2):
            snapshots.append(trial_processes(results))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield snapshots
    finally:
        done.set()
        thread.join()


def test_two_torchrun_trials_run_at_once_and_the_pruned_one_leaves_no_process(examples, tmp_path, runner):
    results = tmp_path / "results"

    class StopsTheEndless(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return len(trial.intermediate_values) > 5

    space = {**TINY, "processes": 2, "batch_size": 16, "lr": 0.03, "max_epochs": [4, ENDLESS]}
    spec = shrunk(examples / "resnet_per_gpu.yaml", space, derive=[], compare=[], sampler="grid")
    spec |= {"resources": {"gpus": 0, "cpus": 0.5}}
    with watching(results) as snapshots:
        result = sweeps.run(spec, results=results, parallel=2, pruner=StopsTheEndless)

    trials = {trial.user_attrs["outcome"]: trial for trial in result.study.trials}
    assert {outcome: trial.params["max_epochs"] for outcome, trial in trials.items()} == {
        "complete": 4,
        "pruned": ENDLESS,
    }
    assert ["0", "0", "1", "1"] in [sorted(filter(None, snapshot.values())) for snapshot in snapshots]
    assert trial_processes(results) == {}

    complete = trials["complete"]
    folder = result.folder / "trials" / f"{complete.number:04d}"
    assert len(complete.intermediate_values) == 4
    assert "'global_batch': 32, 'peak_lr': 0.06" in (folder / "output.txt").read_text()
    assert complete.value > 0.5
    assert complete.value == pytest.approx(accuracy_in_one_process(runner, folder / "checkpoint.pt"), abs=1e-4)


def accuracy_in_one_process(runner, checkpoint):
    module = runner("train_resnet")
    settings = module.Settings(**variant("resnet.yaml", "bs128", **TINY))
    trainer = module.Trainer(settings, module.load_task(settings), module.Ranks(torch.device("cpu")), 0)
    trainer.model.load_state_dict(torch.load(checkpoint)["model"])
    return trainer.evaluate()[1]


def test_the_global_batch_sweep_runs_with_whatever_devices_there_are(examples, tmp_path):
    spec = shrunk(examples / "resnet.yaml", {"digits_samples": 2048, "max_epochs": 3, "batch_size": [128, 256]})
    result = sweeps.run(spec, trials=2, results=tmp_path / "results")

    assert sorted(trial.params["batch_size"] for trial in result.study.trials) == [128, 256]
    assert all(trial.value > 0.3 for trial in result.study.trials)
    assert len(list(result.folder.glob("trials/*/checkpoint.pt"))) == 2
