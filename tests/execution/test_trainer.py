"""What the trainer sees, and what becomes of what it prints."""

import json
import os
import resource
import signal
import sys
from pathlib import Path

import psutil

from sweeps.core.events import is_kept
from sweeps.core.job import LATE_VALUES, Pattern
from sweeps.core.objective import Objective
from sweeps.execution.worker import environment
from sweeps.metrics import read_observations
from tests.clusters import wait_until
from tests.execution.trials import output_of, python, shell

SURROUNDINGS = """
    import json, os, resource, signal, sys
    json.dump({
        "env": dict(os.environ), "cwd": os.getcwd(), "stdin": sys.stdin.read(), "nice": os.nice(0),
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])), "session": os.getsid(0),
        "interruptible": signal.getsignal(signal.SIGINT) is signal.default_int_handler,
        "files": resource.getrlimit(resource.RLIMIT_NOFILE)[0], "descriptors": len(os.listdir("/dev/fd")),
    }, sys.stdout)
"""


def assert_as_from_the_shell(seen, folder):
    assert (seen["cwd"], seen["stdin"], seen["nice"]) == (str(folder), "", os.nice(0))
    assert seen["blocked"] == [] and seen["interruptible"]
    assert seen["session"] != os.getsid(0)
    assert seen["files"] == resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    assert seen["descriptors"] == 4  # with the one that lists them


def test_the_trainer_gets_the_users_shell(trials, tmp_path):
    job = trials.submit(python(SURROUNDINGS), env={"EXTRA": "1"})
    trials.finished(job)
    seen = json.loads(output_of(job))
    assert_as_from_the_shell(seen, tmp_path)
    changed = {name for name, _ in seen["env"].items() ^ trials.backend.shell_env.items()} - {"LC_CTYPE"}
    ours = {"OMP_NUM_THREADS", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "SWEEP_PROCESS_MARK", "PWD"}
    assert changed == ours | {"EXTRA"}


def test_another_machine_keeps_its_own_paths_and_gets_the_users_settings():
    shell_env = {"PATH": "/laptop", "DATA": "cifar", "CUDA_VISIBLE_DEVICES": "3", "SSH_AUTH_SOCK": "/s"}
    worker = {"PATH": "/node", "DATA": "old", "NCCL_DEBUG": "1", "RAY_JOB_ID": "1", "OMP_NUM_THREADS": "1"}
    inherited = environment.inherited(shell_env, worker, same_machine=False)
    assert inherited == {"PATH": "/node", "DATA": "cifar", "NCCL_DEBUG": "1"}


def test_nothing_is_left_among_the_users_files(trials, tmp_path):
    (tmp_path / "model.py").write_text("print('loss: 0.5')")
    assert trials.run(python("import model")).outcome == "complete"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.py", "trials"]


def test_late_values_reach_the_command_the_environment_and_the_files(trials):
    port, interpreter = LATE_VALUES["port"], LATE_VALUES["python"]
    source = "import os, socket, sys; socket.create_server(('127.0.0.1', int(sys.argv[1]))); print(os.environ['P'])"
    fields = {"env": {"P": port}, "files": {"conf/a.yaml": f"port: {port}\nrank: {LATE_VALUES['node_rank']}\r\n"}}
    job = trials.submit((interpreter, "-c", source, port), **fields)
    assert trials.finished(job).exit_code == 0
    command = trials.started(job).command
    assert command[0] == sys.executable and output_of(job) == f"{command[-1]}\n"
    assert Path(job.folder, "conf/a.yaml").read_bytes() == f"port: {command[-1]}\nrank: 0\r\n".encode()


def test_a_reserved_port_goes_to_nobody_else(monkeypatch):
    with environment.reserved_port() as first, environment.reserved_port() as spare:
        pass
    monkeypatch.setattr(environment.random.SystemRandom, "sample", lambda *_: [first, spare])
    with environment.reserved_port() as one, environment.reserved_port() as other:
        assert (one, other) == (first, spare)


def test_a_trainer_that_never_flushes_is_seen_line_by_line(trials, tmp_path):
    source = """
        import os, time
        for epoch in (1, 2, 3):
            print(f"epoch {epoch} loss: 0.{epoch}")
            while not os.path.exists(f"seen{epoch}"):
                time.sleep(0.01)
    """
    job = trials.submit(python(source))
    for epoch in (1, 2, 3):
        trials.until(lambda epoch=epoch: len(trials.points(job)) == epoch)
        assert output_of(job).count("\n") == epoch
        (tmp_path / f"seen{epoch}").touch()
    assert trials.finished(job).value == 0.3


def test_a_reader_that_has_stopped_does_not_hold_the_trainer_up(trials, tmp_path):
    source = """
        import os, time
        print("loss: 0.9")
        while not os.path.exists("go"):
            time.sleep(0.01)
        for _ in range(20000):
            print("some words " * 40)
        print("loss: 0.1")
        open("done", "w")
    """
    job = trials.submit(python(source))
    trials.until(lambda: trials.points(job))
    workers = [child for child in psutil.Process().children(recursive=True) if child.name().startswith("ray::run_")]
    assert len(workers) == 1
    workers[0].send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        wait_until((tmp_path / "done").exists)
    finally:
        workers[0].send_signal(signal.SIGCONT)
    assert trials.finished(job).value == 0.1


def test_the_two_streams_do_not_cut_into_each_others_lines(trials):
    job = trials.submit(shell("printf 'loss: 0.5'; sleep 0.02; echo '7 warnings' >&2; sleep 0.02; echo 5"))
    assert trials.finished(job).value == 0.55


def test_a_long_series_is_thinned_in_events_and_whole_on_disk(trials):
    lines = 30_001
    source = f"print(''.join(f'step {{i}} loss: {{abs(i - 20001)}}.5\\n' for i in range({lines})), end='')"
    job = trials.submit(python(source), objective=Objective("loss", "minimize", "best"))
    assert trials.finished(job).value == 0.5
    positions = [point.position for point in trials.points(job)]
    assert positions[:512] == list(range(512)) and positions[-1] == lines - 1
    assert 20001 not in positions and len(positions) < 1000
    assert output_of(job).count("\n") == lines
    assert len(list(read_observations(Path(job.folder, "sweep-metrics.jsonl")))) == lines


def test_a_million_points_thin_to_about_a_thousand():
    assert 1000 < sum(map(is_kept, range(1_000_000))) < 1300


def test_a_trainer_that_clears_its_folder_loses_no_log(trials, tmp_path):
    folder = tmp_path / "trials" / "cleared"
    job = trials.submit(shell(f"echo loss: 0.9; rm -r {folder}; mkdir {folder}; echo loss: 0.2"), folder=str(folder))
    assert trials.finished(job).value == 0.2
    assert output_of(job) == "loss: 0.9\nloss: 0.2\n"


def test_metric_files_are_found_in_a_workdir_that_looks_like_a_glob(trials, tmp_path):
    (workdir := tmp_path / "run[1]").mkdir()
    assert trials.run(shell("echo loss: 0.25 > a.log"), workdir=str(workdir), metric_files=("*.log",)).value == 0.25


def test_patterns_reach_the_reader(trials):
    assert trials.run(shell("echo '<<0.25>>'"), patterns=(Pattern(r"<<(?P<loss>[\d.]+)>>"),)).value == 0.25
