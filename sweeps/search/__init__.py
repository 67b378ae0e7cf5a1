"""What to try next, and what to stop."""

from sweeps.search.search import Search

__all__ = ["Search"]
