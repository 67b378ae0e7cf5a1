"""What to try next, and what to stop."""

from sweeps.search.schedulers.standard import Search

__all__ = ["Search"]
