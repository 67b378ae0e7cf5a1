"""The results folder: study, lock, format version, migration."""

from sweeps.store.reader import StoredSweep, open_sweep
from sweeps.store.writer import Writer

__all__ = ["StoredSweep", "Writer", "open_sweep"]
