"""What the commands and the Python functions share. It is handed its display."""

from sweeps.api.options import Factory, Options, Source, prepare
from sweeps.api.planning import estimate, plan, planned_trials
from sweeps.api.running import execute

__all__ = ["Factory", "Options", "Source", "estimate", "execute", "plan", "planned_trials", "prepare"]
