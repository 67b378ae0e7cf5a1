"""`sweep init`: a first sweep file, from what can be known of a trainer."""

from sweeps.sweep_file.init.draft import Draft, draft
from sweeps.sweep_file.init.trainer import Trainer

__all__ = ["Draft", "Trainer", "draft"]
