"""What a trainer gets from its surroundings: the user's environment, its GPUs, its threads and its port."""

import contextlib
import os
import random
import re
import resource
import shutil
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sweeps.core.debug import DEBUG_LOG
from sweeps.core.job import VARIABLE, VARIABLES, Job, with_variable_names
from sweeps.execution.worker import folders

# These describe a machine or a login, so on another machine the node's own values apply.
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|HOST|HOSTNAME|OLDPWD|DISPLAY|TMP|TEMP|TMPDIR|VIRTUAL_ENV|PYTHONHOME|KRB5CCNAME"
    r"|CUDA_HOME|CUDA_PATH|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|(?:LD|DYLD|SSH|XDG|DBUS|CONDA|SLURM|SLURMD|PMI|PMIX|OMPI|KUBERNETES|NVIDIA)_\w+"
)
_ADDED_BY_RAY = re.compile(r"RAY_\w+|OMP_NUM_THREADS|SWEEP_NODE_GPUS|SPT_NOENV|PYTHONBREAKPOINT|PYTHONPATH")
# A sign of a launcher -> what that launcher tells its own task. A trainer would take itself for that task.
_OF_A_LAUNCHER = {
    "SLURM_JOB_ID": r"SLURM_(NTASKS\w*|NPROCS|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|TASKS_PER_NODE|STEP\w*)|PMIX?_\w+",
    "OMPI_COMM_WORLD_SIZE": r"OMPI_COMM_WORLD_\w+|PMIX_\w+",
    "PMI_SIZE": r"PMI_\w+|MPI_LOCAL\w+",
    "TORCHELASTIC_RUN_ID": r"TORCHELASTIC_\w+|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)",
    "RAY_JOB_CONFIG_JSON_ENV_VAR": r"RAY_\w+",
}
_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH)(?![a-z])")
_PORTS = range(20000, 32768)  # above Ray's workers, below the ports that the kernel hands out


@dataclass(frozen=True)
class Shell:
    """What a command would have inherited from the user's shell."""

    env: Mapping[str, str]
    python: str
    niceness: int
    open_files: int
    users_env: Mapping[str, str] | None = None  # where `env` is that of another machine

    @classmethod
    def of_this_process(cls) -> "Shell":
        return cls(dict(os.environ), sys.executable, os.nice(0), resource.getrlimit(resource.RLIMIT_NOFILE)[0])

    def on_another_machine(self) -> "Shell":
        """Call it there: the user's settings, with that machine's own paths."""
        return replace(self, env=inherited(self.env, os.environ), python=sys.executable, users_env=self.env)


def variables_in(job: Job, shell: Shell) -> dict[str, str]:
    """The user's values of the variables that the job names."""
    names = {name for text in folders.texts_of(job) for name in VARIABLES.findall(text)}
    return {name: (shell.users_env or shell.env).get(name, "") for name in names}


def secrets_among(variables: Mapping[str, str]) -> tuple[tuple[bytes, bytes], ...]:
    """Each with what is shown in its place. A short value could be any word or number."""
    return tuple(
        (os.fsencode(value), with_variable_names(VARIABLE.format(name)).encode())
        for name, value in sorted(variables.items(), key=lambda item: -len(item[1]))
        if len(value) >= 8 and _SECRET_NAME.search(name)
    )


def inherited(shell: Mapping[str, str], worker: Mapping[str, str]) -> dict[str, str]:
    return {
        **{name: value for name, value in worker.items() if not _ADDED_BY_RAY.fullmatch(name)},
        **{name: value for name, value in shell.items() if not _OF_THE_MACHINE.fullmatch(name)},
        **{name: value for name, value in worker.items() if name.endswith("_SOCKET_IFNAME")},
    }


def for_trainer(
    shell: Mapping[str, str], job: Job, threads: int | None, devices: Sequence[str] | None
) -> dict[str, str]:
    """`devices` is None on a node without GPUs, where there are none to hand out or hide."""
    env = _without_launchers(shell, job) | {"PWD": job.workdir, "PYTHONUNBUFFERED": "1"}
    env.pop(DEBUG_LOG, None)
    if threads:
        env.setdefault("OMP_NUM_THREADS", str(threads))
    if not env.get("PYTHONDONTWRITEBYTECODE") and not env.get("PYTHONPYCACHEPREFIX"):
        cache = _bytecode_cache(env)
        env |= {"PYTHONPYCACHEPREFIX": cache} if cache else {"PYTHONDONTWRITEBYTECODE": "1"}
    if devices is not None:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        if {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"} & {*env, *os.environ}:  # HIP counts within ROCR's list
            env["HIP_VISIBLE_DEVICES"] = ",".join(devices)
    return {**env, **job.env}


def _without_launchers(shell: Mapping[str, str], job: Job) -> dict[str, str]:
    signs = shell.keys() & _OF_A_LAUNCHER
    if os.path.basename(job.command[0]) == "srun":  # it sizes its step by them
        signs.discard("SLURM_JOB_ID")
    theirs = re.compile("|".join(_OF_A_LAUNCHER[sign] for sign in signs))
    env = {name: value for name, value in shell.items() if not theirs.fullmatch(name)}
    # Ray's job runner has one thread, and passes that on as if the user had asked for it.
    ray_job = shell.get("RAY_JOB_CONFIG_JSON_ENV_VAR")
    if ray_job is not None and "OMP_NUM_THREADS" not in ray_job and env.get("OMP_NUM_THREADS") == "1":
        del env["OMP_NUM_THREADS"]
    return env


def _bytecode_cache(env: Mapping[str, str]) -> str | None:
    """Outside the user's folders, which are never written. None if there is no such place."""
    cache = os.path.join(env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", ""), ".cache"), "sweep", "bytecode")
    with contextlib.suppress(OSError):
        if os.path.isabs(cache):
            os.makedirs(cache, exist_ok=True)
            return cache if os.access(cache, os.W_OK) else None
    return None


def drop_bytecode(env: Mapping[str, str], folder: str) -> None:
    """Of the code in a trial's own folder, which no other trial would use."""
    if cache := env.get("PYTHONPYCACHEPREFIX"):
        for path in {folder, os.path.realpath(folder)}:
            if os.path.realpath(cached := cache + path) != os.path.realpath(path):
                shutil.rmtree(cached, ignore_errors=True)


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A free TCP port. Holding its UDP twin keeps every other trial on this machine, of any sweep, off it."""
    for port in random.SystemRandom().sample(_PORTS, 500):
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind(("127.0.0.1", port))
                with socket.socket() as probe:
                    probe.bind(("", port))
            except OSError:
                continue
            yield port
            return
    raise RuntimeError(f"no port between {_PORTS.start} and {_PORTS.stop} is free")
