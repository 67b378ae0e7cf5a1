"""What a trainer gets from its surroundings: the user's environment, its GPUs, its threads and its port."""

import contextlib
import os
import random
import re
import resource
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sweeps.core.job import Job

# These describe a machine or a login, so on another machine the node's own values apply.
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|HOST|HOSTNAME|OLDPWD|DISPLAY|TMP|TEMP|TMPDIR|VIRTUAL_ENV|PYTHONHOME|KRB5CCNAME"
    r"|CUDA_HOME|CUDA_PATH|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|\w+_SOCKET_IFNAME"
    r"|(?:LD|DYLD|SSH|XDG|DBUS|CONDA|SLURM|SLURMD|PMI|PMIX|OMPI|KUBERNETES|NVIDIA)_\w+"
)
_ADDED_BY_RAY = re.compile(r"RAY_\w+|OMP_NUM_THREADS|SPT_NOENV|PYTHONBREAKPOINT|PYTHONPATH")
_PORTS = range(20000, 32768)  # above Ray's workers, below the ports that the kernel hands out


@dataclass(frozen=True)
class Shell:
    """What a command would have inherited from the user's shell."""

    env: Mapping[str, str]
    python: str
    niceness: int
    open_files: int

    @classmethod
    def of_this_process(cls) -> "Shell":
        return cls(dict(os.environ), sys.executable, os.nice(0), resource.getrlimit(resource.RLIMIT_NOFILE)[0])

    def on_another_machine(self) -> "Shell":
        """Call it there: the user's settings, with that machine's own paths."""
        return replace(self, env=inherited(self.env, os.environ, False), python=sys.executable)


def inherited(shell: Mapping[str, str], worker: Mapping[str, str], same_machine: bool) -> dict[str, str]:
    if same_machine:
        return dict(shell)
    return {
        **{name: value for name, value in worker.items() if not _ADDED_BY_RAY.fullmatch(name)},
        **{name: value for name, value in shell.items() if not _OF_THE_MACHINE.fullmatch(name)},
    }


def for_trainer(
    base: Mapping[str, str], job: Job, threads: int | None, devices: Sequence[str] | None
) -> dict[str, str]:
    """`devices` is None on a node without GPUs, where there are none to hand out or hide."""
    env = {"PYTHONDONTWRITEBYTECODE": "1", **base, "PWD": job.workdir}
    if threads:
        env.setdefault("OMP_NUM_THREADS", str(threads))
    env["PYTHONUNBUFFERED"] = "1"
    if devices is not None:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        if "HIP_VISIBLE_DEVICES" in os.environ:
            env["HIP_VISIBLE_DEVICES"] = ",".join(devices)
    return {**env, **job.env}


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
