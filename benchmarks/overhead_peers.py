"""The peers of overhead.py, each as its own process: `overhead_peers.py optuna|tune TRIALS SAMPLER`."""

import os
import subprocess
import sys
import tempfile

from instant import SLOTS


def losses(x: float, folder: str) -> list[float]:
    done = subprocess.run(["sh", "train.sh", str(x)], cwd=folder, capture_output=True, text=True, check=True)
    return [float(line.split()[-1]) for line in done.stdout.splitlines()]


def make_sampler(kind: str):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.samplers.RandomSampler() if kind == "random" else optuna.samplers.TPESampler()


def plain_optuna(trials: int, sampler: str) -> None:
    import optuna
    from optuna.storages.journal import JournalFileBackend

    def objective(trial: optuna.Trial) -> float:
        for step, loss in enumerate(losses(trial.suggest_float("x", 0.1, 1.0), ".")):
            trial.report(loss, step)
        return loss

    storage = optuna.storages.JournalStorage(JournalFileBackend(os.path.abspath("journal.log")))
    optuna.create_study(storage=storage, sampler=make_sampler(sampler)).optimize(objective, trials, n_jobs=SLOTS)


def ray_tune(trials: int, sampler: str) -> None:
    """At its best: actors reused, loggers off. It also starts without the API server, which would call out."""
    from sweeps.execution.ray_backend.compat import prepare_environment

    prepare_environment()
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    import ray
    from ray import tune
    from ray._private.node import Node
    from ray.tune.search.optuna import OptunaSearch

    Node.start_api_server = lambda *args, **kwargs: None
    folder = os.getcwd()

    def trainable(config: dict) -> None:
        done = subprocess.run(["sh", "train.sh", str(config["x"])], cwd=folder, capture_output=True, text=True)
        for line in done.stdout.splitlines():
            tune.report({"loss": float(line.split()[-1])})

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        ray.init("local", num_cpus=SLOTS, include_dashboard=False, log_to_driver=False, _temp_dir=scratch)
        search = OptunaSearch(sampler=make_sampler(sampler))
        config = tune.TuneConfig(
            "min", "loss", search, num_samples=trials, reuse_actors=True, max_concurrent_trials=SLOTS
        )
        results = tune.Tuner(
            trainable,
            param_space={"x": tune.uniform(0.1, 1.0)},
            tune_config=config,
            run_config=tune.RunConfig(storage_path=os.path.abspath("tune"), verbose=0),
        ).fit()
        ray.shutdown()
    if results.num_errors or len(results) != trials:
        raise RuntimeError(f"{results.num_errors} of Tune's {len(results)} trials failed")


if __name__ == "__main__":
    {"optuna": plain_optuna, "tune": ray_tune}[sys.argv[1]](int(sys.argv[2]), sys.argv[3])
