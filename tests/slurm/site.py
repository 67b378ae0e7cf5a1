"""The real Slurm that `.ci/slurm` starts."""

import os
import subprocess

import pytest

real_slurm = [
    pytest.mark.slow,
    pytest.mark.slurm,
    pytest.mark.skipif("SWEEP_TEST_SLURM" not in os.environ, reason="run .ci/slurm"),
]


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()


def queued(*filters, field="%i"):
    return slurm("squeue", "--noheader", f"--format={field}", *filters).split()
