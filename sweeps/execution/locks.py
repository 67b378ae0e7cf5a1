"""Locks that last exactly as long as a trial's processes, so that a successor can wait for them to be gone.

They are a courtesy with a time limit: some file systems have no locks.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from sweeps.core.job import GRACE, LONGEST_ABANDONED_GRACE

_PATIENCE = LONGEST_ABANDONED_GRACE + 2 * GRACE


def lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
        except OSError:
            break
    return None


@contextlib.contextmanager
def occupying(trials_folder: str, kind: int = fcntl.LOCK_SH) -> Iterator[int]:
    """The lock lasts while any copy of the descriptor is open."""
    descriptor = os.open(trials_folder, os.O_RDONLY)
    try:
        lock(descriptor, kind)
        yield descriptor
    finally:
        os.close(descriptor)


def wait_until_vacant(trials_folder: str) -> None:
    with contextlib.suppress(OSError), occupying(trials_folder, fcntl.LOCK_EX):
        pass
