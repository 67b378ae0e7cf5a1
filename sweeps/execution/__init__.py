"""Trials as Ray tasks.

driver (executor, scheduler) -> gateway (the only process that talks to Ray) -> attempt (a Ray task)
-> supervisor (outlives its worker) -> the user's command
"""

from sweeps.execution.executor import open_executor
from sweeps.execution.messages import ClusterError

__all__ = ["ClusterError", "open_executor"]
