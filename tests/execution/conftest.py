import contextlib
import importlib
import json
import os
import sys
from pathlib import Path

import pytest

from sweeps.execution import gpus
from sweeps.execution.ray_backend.backend import open_ray_backend
from tests.clusters import Cluster
from tests.execution.trials import Trials


@contextlib.contextmanager
def environment(**variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.delenv(name, raising=False) if value is None else patch.setenv(name, value)
        yield


@contextlib.contextmanager
def joined(cluster, folder, **options):
    with environment(**cluster.env), open_ray_backend(cluster.address, **options) as backend:
        yield Trials(backend, folder)


@pytest.fixture(scope="package")
def embedded():
    unset = dict.fromkeys(["OMP_NUM_THREADS", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"])
    with contextlib.ExitStack() as stack:
        with environment(FROM_THE_SHELL="a b", CUDA_VISIBLE_DEVICES="", **unset):
            backend = stack.enter_context(open_ray_backend(parallel=2))
            backend.shell_env = dict(os.environ)
        yield backend


@pytest.fixture
def trials(embedded, tmp_path):
    return Trials(embedded, tmp_path)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.add_node()
        yield cluster


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """`cards({...}, {...})` sets what NVML says, here and in child processes. The cards are GPU-a, GPU-b and so on."""
    path, drivers = tmp_path / "cards.json", Path(__file__).with_name("drivers")

    def set_cards(*fields):
        listed = [{"uuid": f"GPU-{letter}000", **card} for letter, card in zip("abcdefgh", fields, strict=False)]
        path.with_suffix(".new").write_text(json.dumps(listed))
        path.with_suffix(".new").replace(path)

    set_cards()
    for name in [name for name in os.environ if name.endswith("_VISIBLE_DEVICES") or name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FAKE_CARDS", str(path))
    monkeypatch.setenv("SWEEP_GPU_LEASES", str(tmp_path / "leases"))
    monkeypatch.setenv("PYTHONPATH", str(drivers), prepend=os.pathsep)
    for name in ("pynvml", "amdsmi"):
        monkeypatch.setitem(sys.modules, name, importlib.import_module(f"tests.execution.drivers.{name}"))
    monkeypatch.setattr(gpus, "nvml", lambda: sys.modules["pynvml"])
    return set_cards
