"""The results folder: its journal, lock, requests and format version."""

from sweeps.store.reader import StoredSweep, open_sweep
from sweeps.store.writer import Writer

__all__ = ["StoredSweep", "Writer", "open_sweep"]
