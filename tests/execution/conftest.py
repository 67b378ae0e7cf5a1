import contextlib
import os

import pytest

from sweeps.execution import open_executor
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
    with environment(**cluster.env), open_executor(cluster.address, **options) as executor:
        yield Trials(executor, folder)


@pytest.fixture(scope="package")
def embedded():
    unset = dict.fromkeys(["OMP_NUM_THREADS", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"])
    with contextlib.ExitStack() as stack:
        with environment(FROM_THE_SHELL="a b", CUDA_VISIBLE_DEVICES="", **unset):
            executor = stack.enter_context(open_executor(parallel=2))
            executor.shell_env = dict(os.environ)
        yield executor


@pytest.fixture
def trials(embedded, tmp_path):
    return Trials(embedded, tmp_path)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.add_node()
        yield cluster
