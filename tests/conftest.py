import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A plain `python` in a test's command must be this environment's, and no test may join a developer's cluster.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.pop("RAY_ADDRESS", None)
# The make-believe GPUs of parallel test runs must not meet.
os.environ["SWEEP_GPU_LEASES"] = tempfile.mkdtemp(prefix="leases-")
atexit.register(shutil.rmtree, os.environ["SWEEP_GPU_LEASES"], ignore_errors=True)


@pytest.fixture
def cli(tmp_path):
    """Runs `sweep` in the test's folder and checks its exit status."""

    def run(*words, status=0, env=None, stdin=None, cwd=tmp_path):
        done = subprocess.run(
            [sys.executable, "-m", "sweeps", *map(str, words)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def pytest_collection_modifyitems(items):
    """Whatever starts the `sweep` program is left out of `make quick`."""
    for item in items:
        if "cli" in item.fixturenames or item.path.parent.name in ("e2e", "examples"):
            item.add_marker(pytest.mark.slow)
