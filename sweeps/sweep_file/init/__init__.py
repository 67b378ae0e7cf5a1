"""`sweep init`: a first sweep file, from a command, its configs and an old log."""

from sweeps.sweep_file.init.draft import draft_sweep_file

__all__ = ["draft_sweep_file"]
