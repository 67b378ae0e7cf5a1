import os
import subprocess
import sys

from sweeps.jobs.build import locally
from sweeps.jobs.secrets import revealed
from tests.sweep_file.conftest import load, load_with_variants, write  # noqa: F401


def start(job):
    """Writes a job's files and runs its command, as a worker would."""
    for name, text in job.files.items():
        os.makedirs(os.path.dirname(path := os.path.join(job.folder, name)), exist_ok=True)
        with open(path, "w") as file:
            file.write(locally(text))
    env = {**os.environ, **job.env, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    words = [locally(revealed(word)) for word in job.command]
    done = subprocess.run(words, cwd=job.workdir, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
