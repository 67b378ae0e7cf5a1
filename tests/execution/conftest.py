import contextlib
import os

import pytest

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
