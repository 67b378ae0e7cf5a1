"""What the trainer sees, and what becomes of what it prints."""

import json
import os
import resource
import sys
from pathlib import Path

import pytest

from sweeps.core.debug import DEBUG_LOG, start_debug_log
from sweeps.core.events import Progress, is_kept
from sweeps.core.job import LATE_VALUES, VARIABLE, Pattern
from sweeps.core.objective import Objective
from sweeps.execution.worker import environment, wire
from sweeps.execution.worker.run import run_here
from sweeps.metrics import read_observations
from tests.clusters import wait_until
from tests.worker.conftest import output_of, python, shell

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


def test_the_trainer_gets_the_users_shell(trials, tmp_path, monkeypatch):
    for name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    job = trials.submit(python(SURROUNDINGS), env={"EXTRA": "1"})
    trials.finished(job)
    seen = json.loads(output_of(job))
    assert_as_from_the_shell(seen, tmp_path)
    changed = {name for name, _ in seen["env"].items() ^ dict(os.environ).items()} - {"LC_CTYPE", "PYTEST_CURRENT_TEST"}
    ours = {"PYTHONUNBUFFERED", "PYTHONPYCACHEPREFIX", "SWEEP_PROCESS_MARK", "PWD"}
    assert changed == ours | {"EXTRA"}


def test_another_machine_keeps_its_own_paths_and_gets_the_users_settings():
    shell_env = {"PATH": "/laptop", "DATA": "cifar", "CUDA_VISIBLE_DEVICES": "3", "NCCL_SOCKET_IFNAME": "ib0"}
    worker = {"PATH": "/node", "DATA": "old", "NCCL_DEBUG": "1", "RAY_JOB_ID": "1", "OMP_NUM_THREADS": "1"}
    expected = {"PATH": "/node", "DATA": "cifar", "NCCL_DEBUG": "1", "NCCL_SOCKET_IFNAME": "ib0"}
    assert environment.inherited(shell_env, worker) == expected
    assert environment.inherited(shell_env, {"NCCL_SOCKET_IFNAME": "eth1"})["NCCL_SOCKET_IFNAME"] == "eth1"


SLURM = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
RAY_JOB = {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}", "RAY_ADDRESS": "a", "OMP_NUM_THREADS": "1"}


@pytest.mark.parametrize(
    ("program", "given", "expected"),
    [
        ("python", SLURM, {"SLURM_JOB_ID": "1", "SLURM_NTASKS": None, "SLURM_PROCID": None}),
        ("srun", SLURM, SLURM),
        ("python", RAY_JOB, {"RAY_ADDRESS": None, "OMP_NUM_THREADS": "4"}),
        ("python", RAY_JOB | {"RAY_JOB_CONFIG_JSON_ENV_VAR": '{"OMP_NUM_THREADS": "1"}'}, {"OMP_NUM_THREADS": "1"}),
        ("python", {"OMP_NUM_THREADS": "1", "RANK": "8"}, {"OMP_NUM_THREADS": "1", "RANK": "8"}),
        ("python", {"TORCHELASTIC_RUN_ID": "a", "RANK": "0"}, {"RANK": None}),
        ("python", {"ROCR_VISIBLE_DEVICES": "4,5"}, {"ROCR_VISIBLE_DEVICES": "4,5", "HIP_VISIBLE_DEVICES": "1"}),
        ("python", {"HOME": "/dev/null"}, {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": None}),
    ],
)
def test_the_trainer_gets_its_own_environment_and_not_its_launchers(trials, program, given, expected):
    env = environment.for_trainer(given, trials.job((program,)), 4, ["1"])
    assert {name: env.get(name) for name in expected} == expected


def test_bytecode_is_cached_but_not_among_the_users_files(trials, tmp_path, monkeypatch):
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "model.py").write_text("print(__cached__)")
    trials.finished(job := trials.submit(python("import model")))
    assert Path(output_of(job).strip()).exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.py", "trials"]


def test_the_debug_log_is_written_but_not_passed_on(trials, tmp_path, monkeypatch):
    monkeypatch.setenv(DEBUG_LOG, str(tmp_path / "debug.log"))
    try:
        trials.finished(job := trials.submit(shell("env")))
    finally:
        monkeypatch.delenv(DEBUG_LOG)
        start_debug_log("tests")
    assert DEBUG_LOG not in output_of(job)
    assert all(process in (tmp_path / "debug.log").read_text() for process in (" worker[", " supervisor["))


def test_output_is_read_in_the_jobs_encoding(trials):
    finished = trials.run(
        python("import os; os.write(1, 'KeyError: 损失\\n'.encode('gbk')); os._exit(1)"), encoding="gbk"
    )
    assert "损失" in finished.cause and "损失" in finished.tail


def test_a_variable_reaches_the_trainer_and_is_stored_by_name(trials, tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3t-value")
    token, folder = VARIABLE.format("API_KEY"), tmp_path / "trials" / "a"
    script = f"echo key={token}; cp -p {folder}/c.yaml seen; exit 1"
    job = trials.submit(shell(script), files={"c.yaml": f"key: {token}"}, folder=str(folder))
    stored = [trials.finished(job), trials.started(job), *(path.read_text() for path in folder.iterdir())]
    assert "s3cr3t" not in str(stored) and (folder / "c.yaml").read_text() == "key: ${envvar:API_KEY}"
    assert ((tmp_path / "seen").read_text(), (tmp_path / "seen").stat().st_mode & 0o777) == ("key: s3cr3t-value", 0o600)


def test_a_rendered_script_can_be_the_command(trials, tmp_path):
    files = {"run.sh": "#!/bin/sh\necho loss: 0.5"}
    assert trials.run((f"{tmp_path}/trials/a/run.sh",), files=files, folder=f"{tmp_path}/trials/a").value == 0.5


def test_jobs_and_events_survive_json(trials):
    job = trials.submit(shell("echo loss: 0.5; echo loss: inf # \udcff"), patterns=(Pattern("(?P<a>x)"),), stop_at=9)
    trials.finished(job)
    for message in (job, *trials.events[job.number]):
        assert wire.from_json(wire.to_json(message)) == message
    for bad in (wire.to_json(job)[:-1], wire.to_json(job).replace('"version": 1', '"version": 2'), "[]"):
        with pytest.raises(ValueError):
            wire.from_json(bad)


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


@pytest.mark.slow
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

    def stall(event):
        if isinstance(event, Progress):
            (tmp_path / "go").touch()
            wait_until((tmp_path / "done").exists)

    assert run_here(trials.job(python(source)), stall).value == 0.1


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
